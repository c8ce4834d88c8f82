import pytest
import torch

from isarlab import load_model
from isarlab.data.build import build_data
from isarlab.fast.l1 import apply_unit_soft_threshold
from isarlab.models.classical.l1 import apply_soft_threshold
from isarlab.models.registry import MODELS


def test_the_unit_soft_threshold_equals_the_plain_one_in_any_memory_layout():
    values = torch.randn(2, 5, 7, dtype=torch.complex64).mT
    assert torch.equal(apply_unit_soft_threshold(values) == 0, values.abs() <= 1)
    torch.testing.assert_close(apply_unit_soft_threshold(values), apply_soft_threshold(values, 1))


@pytest.mark.parametrize(
    ("name", "settings"), [("fista", {}), ("admm", {}), ("admm", {"eta": 1.4})]
)
def test_blocks_take_the_plain_steps(name, settings):
    batch = build_data("points", size=(12, 20), ratio=0.5).make_batch("test", range(2))
    settings = settings | {"threshold": 1e-3, "max_steps": 13, "tolerance": 0}
    actual, expected = (
        model(batch.echo.cdouble(), batch.operator)
        for model in (load_model(name, **settings), MODELS[name](**settings))
    )
    torch.testing.assert_close(actual.image, expected.image)
    assert actual.steps.tolist() == expected.steps.tolist() == [13, 13]
