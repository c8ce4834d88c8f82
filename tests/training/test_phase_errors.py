"""Training under `data.train_phase_error`."""

import pytest
import torch

import isarlab
from isarlab.data.build import build_data
from isarlab.data.loaders import Batching
from isarlab.lightning import AdnDeqModule, ImagingModule, PriorNetModule
from isarlab.training.trainer import make_trainer

SMALL_DATA = {"size": 24, "train_scenes": 2, "validation_scenes": 1, "test_scenes": 1}


def test_phase_errors_change_only_the_pulse_phases_of_training_and_validation():
    clean = build_data("aircraft", **SMALL_DATA)
    defocused = build_data("aircraft", train_phase_error=1, **SMALL_DATA)
    assert torch.equal(defocused.make_sample("test", 0).echo, clean.make_sample("test", 0).echo)
    for split in ("train", "validation"):
        actual, expected = defocused.make_sample(split, 0), clean.make_sample(split, 0)
        assert torch.equal(actual.label, expected.label) and actual.operator.phase is None
        ratio = (actual.echo / expected.echo)[0, :, actual.operator.mask[0, 0]]
        torch.testing.assert_close(ratio, ratio[:1].sgn().expand_as(ratio))
        assert 0.3 < ratio.angle().abs().max() <= 1


def test_strips_have_phase_errors():
    data = build_data("points", train_phase_error=3, snr_db=200, density=0.2, **SMALL_DATA)
    data.batching = Batching(strip_cells=8)
    strip = data.make_sample("train", 0).strip
    focused_echo = strip.operator.forward(strip.label)
    torch.testing.assert_close(strip.echo.abs(), focused_echo.abs())
    assert (strip.echo - focused_echo).norm() > 0.5 * focused_echo.norm()


def test_a_negative_phase_error_is_rejected():
    with pytest.raises(isarlab.InputError, match=r"data\.train_phase_error=-1"):
        build_data("aircraft", train_phase_error=-1)


class ShiftedAdjoint(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, echo, operator):
        return isarlab.Estimate(1j * self.gain * operator.adjoint(echo).roll(3, dims=2))


@pytest.mark.parametrize("train_phase_error", [0, 1e-3])
def test_the_loss_and_validation_are_aligned_but_not_the_test(tmp_path, train_phase_error):
    data = build_data("points", ratio=1, snr_db=60, train_phase_error=train_phase_error, size=24)
    module, trainer = ImagingModule(ShiftedAdjoint()), make_trainer(tmp_path, max_steps=1)
    trainer.fit(module, data)
    assert (trainer.callback_metrics["train/loss"] < 0.01) == bool(train_phase_error)
    (validation,) = trainer.validate(module, data, verbose=False)
    assert (validation["val/complex_error_db"] < -40) == bool(train_phase_error)
    assert trainer.test(module, data, verbose=False)[0]["test/complex_error_db"] > 0


@pytest.mark.parametrize("module_class", [AdnDeqModule, PriorNetModule])
def test_the_built_in_recipes_have_finite_gradients(tmp_path, module_class):
    name = "adndeq" if module_class is AdnDeqModule else "priornet"
    trainer = make_trainer(tmp_path, max_steps=1, limit_val_batches=0)
    module = module_class({"name": name, "width": 8}, batch_size=1)
    trainer.fit(module, build_data("aircraft", train_phase_error=1, **SMALL_DATA))
    assert 0 < trainer.callback_metrics["train/gradient_norm"] < torch.inf
