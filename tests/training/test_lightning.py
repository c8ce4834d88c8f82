"""The LightningModules and DataModules under a user's Trainer."""

import subprocess
import sys

import pytest
import pytorch_lightning as pl
import torch

import isarlab
from isarlab.lightning import (
    AdnDeqModule,
    AdnModule,
    AircraftDataModule,
    ImagingModule,
    PinModule,
    PointsDataModule,
    PriorNetModule,
)
from isarlab.models.registry import MODELS
from isarlab.training.recipes import get_module_class

SMALL = {"size": 24, "train_scenes": 7, "validation_scenes": 2, "test_scenes": 5}


def make_trainer(**options):
    return pl.Trainer(accelerator="cpu", enable_progress_bar=False, **options)


@pytest.mark.parametrize(
    ("make_module", "steps"),
    [
        (AdnDeqModule, 3),
        (AdnModule, 1),
        (PriorNetModule, 2),
        (PinModule, 2),
        (lambda: ImagingModule(isarlab.build_model("admmnet", stages=2), batch_size=1, lr=0.01), 7),
        (lambda: ImagingModule(isarlab.load_model("adn"), optimizer=torch.optim.AdamW), 2),
    ],
)
def test_fit_counts_epochs_and_writes_a_loadable_checkpoint(make_module, steps):
    module, data, trainer = (
        make_module(),
        AircraftDataModule(ratio=0.5, **SMALL),
        make_trainer(max_epochs=2),
    )
    before = torch.nn.utils.parameters_to_vector(module.parameters()).clone()
    trainer.fit(module, data)
    assert trainer.global_step == 2 * steps
    assert not torch.equal(before, torch.nn.utils.parameters_to_vector(module.parameters()))

    path = trainer.checkpoint_callback.best_model_path
    restored = type(module).load_from_checkpoint(path)
    assert restored.batching == module.batching
    images = torch.cat(make_trainer().predict(restored, data))
    batch = data.make_batch("test", range(4))
    with torch.no_grad():
        torch.testing.assert_close(
            isarlab.load_model(path)(batch.echo, batch.operator).image, images[:4]
        )
    (scores,) = make_trainer().test(module, data, verbose=False)
    assert scores["test/psnr"] == pytest.approx(sum(module.scores["psnr"]) / 5)


def test_the_data_modules_batch_size_overrides_the_modules():
    trainer = make_trainer(max_epochs=1)
    trainer.fit(ImagingModule("admmnet"), PointsDataModule(batch_size=2, **SMALL))
    assert trainer.global_step == 4


@pytest.mark.parametrize("resume_step", [2, 3, 4, 6])
@pytest.mark.parametrize("workers", [0, 1])
def test_resuming_within_or_between_epochs_is_exact(resume_step, workers):
    def fit_module(checkpoint_path=None):
        pl.seed_everything(0, verbose=False)
        module = ImagingModule({"name": "admmnet", "stages": 1}, batch_size=3)
        checkpointer = pl.callbacks.ModelCheckpoint(
            "checkpoints", "{step}", every_n_train_steps=1, save_top_k=-1
        )
        data = PointsDataModule(workers=workers, **SMALL)
        make_trainer(max_epochs=3, callbacks=checkpointer).fit(
            module, data, ckpt_path=checkpoint_path
        )
        return module.state_dict()

    uninterrupted = fit_module()
    torch.testing.assert_close(
        fit_module(f"checkpoints/step={resume_step}.ckpt"), uninterrupted, atol=0, rtol=0
    )


def test_an_unregistered_model_trains_and_must_be_passed_on_loading():
    class Gain(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = torch.nn.Parameter(torch.ones(()))

        def forward(self, echo, operator):
            return isarlab.Estimate(self.gain * operator.adjoint(echo))

    def compute_loss(estimate, batch):
        return (estimate.image - 2 * batch.operator.project(batch.label)).abs().mean(dim=(1, 2))

    trainer = make_trainer(max_epochs=20, limit_val_batches=0)
    trainer.fit(ImagingModule(Gain(), compute_loss, lr=0.1), PointsDataModule(**SMALL))
    path = trainer.checkpoint_callback.best_model_path
    assert ImagingModule.load_from_checkpoint(
        path, model=Gain()
    ).model.gain.item() == pytest.approx(2, abs=0.15)
    with pytest.raises(isarlab.InputError, match="names no model"):
        isarlab.load_model(path)


@pytest.mark.parametrize("name", ["adn", "admmnet", "dnadmmnet", "priornet"])
def test_in_training_the_stages_end_with_the_image(name):
    batch, model = (
        PointsDataModule(**SMALL).make_sample("test", 0),
        isarlab.build_model(name, stages=3),
    )
    estimate = model(batch.echo, batch.operator)
    assert len(estimate.stages) == 3 + (name == "adn")
    torch.testing.assert_close(estimate.stages[-1], estimate.image)
    assert not model.eval()(batch.echo, batch.operator).stages


@pytest.mark.slow
def test_lightnings_ddp_works_and_the_warning_filters_are_unchanged(tmp_path):
    (tmp_path / "script.py").write_text(f"""
import logging, warnings
import numpy, pytorch_lightning as pl, isarlab
from isarlab.lightning import AdnDeqModule, AircraftDataModule
module = AdnDeqModule({{"name": "adndeq", "width": 4}}, equilibrium={{"denoiser_share": 0.2}})
trainer = pl.Trainer(max_epochs=2, accelerator="cpu", devices=2, strategy="ddp")
trainer.fit(module, AircraftDataModule(**{SMALL}))
assert trainer.global_step == 6
if trainer.is_global_zero:
    import torch.distributed
    torch.distributed.destroy_process_group()
    state = list(warnings.filters), logging.getLogger("pytorch_lightning").level
    isarlab.finetune
    assert state == (warnings.filters, logging.getLogger("pytorch_lightning").level)
""")
    subprocess.run([sys.executable, "script.py"], check=True, timeout=200)


@pytest.mark.parametrize(
    "name", ["adn", "adndeq", "admmnet", "dnadmmnet", "pin", "priornet", "unet"]
)
def test_mixed_precision_trains(name):
    trainer = make_trainer(max_steps=2, precision="bf16-mixed", num_sanity_val_steps=0)
    trainer.fit(get_module_class(MODELS[name])(name), AircraftDataModule(**SMALL))
    assert trainer.callback_metrics["train/gradient_norm"].isfinite()
