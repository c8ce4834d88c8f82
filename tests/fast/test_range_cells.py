"""Skipping empty range cells, or splitting them into bands, must not degrade the image."""

import pytest
import torch

from isarlab import load_model, reconstruct
from isarlab.analysis.image_quality import compute_image_scores
from isarlab.data.build import build_data
from isarlab.fast import budgets


def make_batch(scenes="aircraft", **settings):
    return build_data(scenes, **settings).make_sample("test", 0)


@torch.no_grad()
@pytest.mark.parametrize("name", ["priornet", "adndeq"])
@pytest.mark.parametrize("snr_db", [20, 0])
def test_skipping_empty_range_cells_costs_under_a_quarter_db(name, snr_db):
    batch = make_batch(size=(384, 96), ratio=0.4, snr_db=snr_db)
    images = [
        load_model(name, skip_empty_cells=skip)(batch.echo, batch.operator).image
        for skip in (True, False)
    ]
    assert not torch.equal(*images)
    skipped, baseline = (
        compute_image_scores(image, batch.label)["complex_error_db"] for image in images
    )
    assert skipped < baseline + 0.25


def test_a_faint_lone_scatterer_far_from_the_target_is_not_skipped():
    batch = make_batch(size=128, ratio=1, snr_db=30)
    faint_amplitude = batch.label.abs().max() * 10 ** (-34 / 20)
    scatterer = torch.zeros_like(batch.label)
    scatterer[0, 4, 20] = faint_amplitude
    echo, mask = (batch.echo + batch.operator.forward(scatterer))[0], torch.rand(128) < 0.4
    assert abs(reconstruct(echo, mask, domain="frequency").image[4, 20]) > 0.7 * faint_amplitude


def test_a_strong_scatterer_does_not_hide_a_weak_diffuse_return(error_db):
    image = torch.zeros(256, 64, dtype=torch.complex64)
    image[200, 9], image[30:34] = 1000, torch.randn(4, 64, dtype=torch.complex64)
    profiles = torch.fft.ifft(torch.fft.ifftshift(image, dim=1), norm="ortho")
    assert error_db(reconstruct(profiles, domain="range").image[30:34], image[30:34]) < -15


@torch.no_grad()
def test_bands_do_not_raise_the_error_of_the_default_model(monkeypatch, error_db):
    batch, model = make_batch("points", size=(256, 64), ratio=0.5, on_grid=False), load_model()
    baseline = model(batch.echo, batch.operator).image
    monkeypatch.setattr(budgets, "RANGE_BAND_PIXELS", 1)
    banded = model(batch.echo, batch.operator).image
    assert not torch.equal(banded, baseline)
    assert error_db(banded, batch.label) < error_db(baseline, batch.label) + 0.1
