"""L-BFGS with a model that draws random numbers."""

import pytest
import pytorch_lightning as pl
import torch

from isarlab import Estimate
from isarlab.errors import TrainingError
from isarlab.lightning import AdnModule, PointsDataModule


class MaskedGain(torch.nn.Module):
    def __init__(self, generator=None):
        super().__init__()
        self.gain, self.generator, self.masks = torch.nn.Parameter(torch.ones(())), generator, []

    def forward(self, echo, operator):
        self.masks.append(torch.rand(echo.shape, generator=self.generator) > 0.3)
        return Estimate(self.gain * self.masks[-1] * operator.adjoint(echo))


def train_model(model, data):
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = pl.Trainer(accelerator="cpu", max_steps=10, limit_val_batches=0, **options)
    trainer.fit(AdnModule(model, loss="mse", tolerance=0, scenes=1), data)


def test_training_reaches_the_least_squares_gain_of_one_mask():
    model, data = MaskedGain(), PointsDataModule(size=24, ratio=0.5)
    train_model(model, data)
    assert all(torch.equal(mask, model.masks[0]) for mask in model.masks)
    batch = data.make_sample("train", 0)
    image = model.masks[0] * batch.operator.adjoint(batch.echo)
    expected = (image.conj() * batch.label).sum().real / image.abs().square().sum()
    assert model.gain.item() == pytest.approx(expected.item(), rel=1e-3)


def test_randomness_that_cannot_be_replayed_is_rejected():
    model = MaskedGain(torch.Generator().manual_seed(0))
    with pytest.raises(TrainingError, match="optimizer=lbfgs needs a fixed objective"):
        train_model(model, PointsDataModule(size=24, ratio=0.5))
