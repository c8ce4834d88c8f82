"""ADnDEQ with a denoiser that draws random numbers."""

# ruff: noqa: NPY002 (users' code may draw from NumPy's global generator)
import random

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from torch.nn import functional

from isarlab import build_model
from isarlab.errors import TrainingError
from isarlab.lightning import AdnDeqModule, PointsDataModule
from isarlab.solvers.anderson import Anderson
from isarlab.solvers.implicit import attach_gradient_rule, attach_implicit_gradient

MASKS = {
    "dropout": lambda shape: functional.dropout(torch.ones(shape), 0.3) * 0.7,
    "numpy": lambda shape: torch.from_numpy(np.random.rand(*shape) > 0.3),
    "python": lambda shape: random.random(),
}


class MaskedGain(torch.nn.Module):
    def __init__(self, draw_mask):
        super().__init__()
        self.gain, self.draw_mask = torch.nn.Parameter(torch.tensor(0.5)), draw_mask

    def forward(self, image):
        return self.gain * self.draw_mask(image.shape) * image


def create_model(draw_mask, **settings):
    model = build_model("adndeq", width=4, **settings)
    model.denoiser = MaskedGain(draw_mask)
    return model


def train_model(model):
    trainer = pl.Trainer(
        accelerator="cpu",
        max_steps=3,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        limit_val_batches=0,
    )
    module = AdnDeqModule(model, equilibrium={"unrolled_share": 0.4})
    trainer.fit(module, PointsDataModule(size=16, ratio=0.5))
    return trainer.callback_metrics


@pytest.mark.parametrize("source", MASKS)
def test_training_converges_forward_and_backward(source):
    metrics = train_model(create_model(MASKS[source]))
    assert metrics["train/converged"] == metrics["train/backward_converged"] == 1


def test_each_solve_has_a_new_mask_and_the_gradient_of_that_mask():
    model = create_model(MASKS["dropout"], tolerance=1e-6, max_steps=200)
    batch = PointsDataModule(size=16, ratio=0.5).make_sample("test", 0)

    def compute_energy(gain):
        model.denoiser.gain.data.fill_(gain)
        torch.manual_seed(0)
        return model(batch.echo, batch.operator).image.abs().square().sum()

    expected = (compute_energy(0.51) - compute_energy(0.49)).item() / 0.02
    compute_energy(0.5).backward()
    assert model.denoiser.gain.grad.item() == pytest.approx(expected, rel=0.01)
    first, second = (model(batch.echo, batch.operator).image for _ in range(2))
    assert (first - second).norm() > 0.1 * first.norm()


def test_the_adjoint_solve_converges_when_the_backward_pass_is_random():
    def apply_stage(state):
        return attach_gradient_rule(
            state / 2, lambda gradient: gradient * torch.rand(gradient.shape)
        )

    solutions = []
    solver = Anderson(tolerance=1e-4)
    attach_implicit_gradient(
        apply_stage, torch.zeros(1, 20), solver, report=solutions.append
    ).sum().backward()
    assert solutions[0].converged.all()


def test_randomness_that_cannot_be_replayed_is_rejected():
    generator = torch.Generator().manual_seed(0)
    with pytest.raises(TrainingError, match=r"model\.denoiser's output varies by \d+%"):
        train_model(create_model(lambda shape: torch.rand(shape, generator=generator)))
