"""Tiling must not change the result."""

import pytest
import torch

from isarlab import build_model, load_model, reconstruct
from isarlab.data.build import build_data
from isarlab.fast import budgets
from isarlab.fast.tiles import apply_in_tiles
from tests.scenes import simulate_moving_points


@pytest.mark.parametrize("tile_shape", [(5, 7), (4, 100), (100, 100)])
@pytest.mark.parametrize("overwrite_input", [False, True])
def test_a_local_function_is_unchanged_by_tiling(tile_shape, overwrite_input):
    def smooth_image(image, row_gains):
        return [torch.nn.functional.avg_pool2d(image * row_gains, 5, stride=1, padding=2)]

    image, row_gains = torch.randn(2, 3, 19, 23), torch.rand(19, 1)
    expected = smooth_image(image, row_gains)
    buffers = {0: image} if overwrite_input else None
    actual = apply_in_tiles(smooth_image, [image, row_gains], tile_shape, 2, 1, buffers)
    torch.testing.assert_close(actual, expected)


@torch.no_grad()
def test_tiling_does_not_change_the_default_model(monkeypatch, error_db):
    data = build_data("aircraft", size=(384, 256), pattern="both", ratio=0.5)
    batch, model = data.make_sample("test", 0), load_model(precision="float32")
    expected = model(batch.echo, batch.operator).image
    monkeypatch.setattr(budgets, "PRIOR_TILE", budgets.Budget(1, 1))
    assert error_db(model(batch.echo, batch.operator).image, expected) < -60


@torch.no_grad()
def test_tiling_does_not_change_a_baseline(monkeypatch, error_db):
    batch, model = build_data("points", size=160).make_sample("test", 0), build_model("unet")
    expected = model(batch.echo, batch.operator).image
    monkeypatch.setattr(budgets, "BASELINE_TILE", budgets.Budget(64**2, 64**2))
    assert error_db(model(batch.echo, batch.operator).image, expected) < -50


def test_tiling_does_not_change_admmnet(monkeypatch, error_db):
    echo, settings = simulate_moving_points(96, 0), {"domain": "frequency", "model": "admmnet"}
    expected = reconstruct(echo, **settings).image
    monkeypatch.setattr(budgets, "FILTER_TILE", budgets.Budget(900, 900))
    assert error_db(reconstruct(echo, **settings).image, expected) < -80
