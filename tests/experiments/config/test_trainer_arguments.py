"""Each argument of `pl.Trainer` takes effect, or is rejected with a one-line error."""

import inspect
import logging
import re
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
import yaml

from isarlab import InputError
from isarlab.experiments.config.trainer_arguments import (
    build_trainer_arguments,
    describe_unused_monitors,
)
from isarlab.experiments.launchers.hardware import Hardware
from isarlab.io.runs import RunDirectory, find_runs
from isarlab.lightning import ImagingModule, PointsDataModule

# Arguments that can share one run.
COMBINED = {
    "accelerator": "cpu",
    "accumulate_grad_batches": 2,
    "benchmark": "false",
    "callbacks": "{_target_:pytorch_lightning.callbacks.LearningRateMonitor}",
    "check_val_every_n_epoch": 1,
    "detect_anomaly": "true",
    "deterministic": "false",
    "devices": 1,
    "enable_checkpointing": "true",
    "enable_model_summary": "true",
    "enable_progress_bar": "false",
    "gradient_clip_algorithm": "value",
    "gradient_clip_val": 0.1,
    "inference_mode": "true",
    "limit_test_batches": 1,
    "limit_train_batches": 2,
    "limit_val_batches": 1,
    "log_every_n_steps": 1,
    "logger": "{_target_:pytorch_lightning.loggers.CSVLogger,save_dir:own_log}",
    "max_epochs": 2,
    "max_time": "00:01:00:00",
    "min_epochs": 1,
    "min_steps": 1,
    "num_nodes": 1,
    "num_sanity_val_steps": 1,
    "plugins": "{_target_:pytorch_lightning.plugins.environments.LightningEnvironment}",
    "precision": "32-true",
    "profiler": "simple",
    "reload_dataloaders_every_n_epochs": 1,
    "strategy": "auto",
    "use_distributed_sampler": "false",
    "val_check_interval": 1.0,
}
REJECTED = [
    "accumulate_grad_batches=0",
    "barebones=true",
    "callbacks=timer",
    "default_root_dir=elsewhere",
    "devices=0",
    "devices=[0,1]",
    "enable_autolog_hparams=false",
    "enable_checkpointing=false",
    "fast_dev_run=-1",
    "gradient_clip_algorithm=value",
    "limit_predict_batches=1",
    "limit_test_batches=0",
    "log_every_n_steps=often",
    "max_steps=1.5",
    "max_time=5",
    "model_registry=name",
    "overfit_batches=-1",
    "plugins={_target_: pytorch_lightning.plugins.DoublePrecision}",
    "precision=64-true",
    "precision=bf16-true",
    "profiler=xla",
    "strategy=fsdp",
    "sync_batchnorm=true",
]
SMALL_MODEL = ["model=admmnet", "model.stages=1"]


def test_these_cases_cover_every_argument():
    covered = {*COMBINED, *(argument.partition("=")[0] for argument in REJECTED)}
    assert covered == set(inspect.signature(pl.Trainer).parameters)


def test_arguments_take_effect(train, caplog, monkeypatch, tmp_path):
    monkeypatch.setattr(logging.getLogger("pytorch_lightning"), "handlers", [caplog.handler])
    arguments = [f"trainer.{key}={value}" for key, value in COMBINED.items()]
    run = RunDirectory(train(*SMALL_MODEL, "data.test_scenes=5", *arguments)[0])
    assert run.read_status()["training"]["steps"] == 2
    assert len(run.read_scores()["psnr"]) == 4
    assert "lr-Adam" in next(tmp_path.glob("own_log/*/*/metrics.csv")).read_text()
    assert "FIT Profiler Report" in caplog.text


@pytest.mark.parametrize("argument", REJECTED)
def test_ineffective_argument_is_rejected_by_name(argument):
    key, _, value = argument.partition("=")
    with pytest.raises(InputError, match=rf"^trainer\.{key}\b.*\Z"):
        Hardware("cpu").extract_trainer_arguments(
            build_trainer_arguments({key: yaml.safe_load(value)})
        )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model=adn trainer.gradient_clip_val=1", "not allowed with optimizer=lbfgs"),
        ("trainer.profiler=pytorch training.measure_memory=true", "torch's profiler itself"),
        ("trainer.limit_test_batches=0.1", "selects none of the 1 batches"),
        ("trainer.limit_train_batches=0.1", "Please increase the `limit_train_batches`"),
        ("trainer.val_check_interval=9 trainer.check_val_every_n_epoch=1", "less than or equal"),
    ],
)
def test_conflicting_argument_is_a_one_line_error(overrides, message, train):
    with pytest.raises(SystemExit, match=rf"^error: trainer.*{re.escape(message)}.*\Z"):
        train(*overrides.split())


def test_overfit_batches_repeats_the_same_samples_under_a_users_trainer():
    module, echoes = ImagingModule({"name": "admmnet", "stages": 1}), []
    module.on_train_batch_start = lambda batch, _: echoes.append(batch.echo)
    options = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False}
    data = PointsDataModule(size=16)
    pl.Trainer(overfit_batches=2, max_epochs=2, **options).fit(module, data)
    assert torch.equal(torch.stack(echoes[:2]), torch.stack(echoes[2:]))
    assert not torch.equal(*echoes[:2])
    with pytest.raises(InputError, match="precision=64-true is not allowed"):
        pl.Trainer(precision="64-true", **options).test(module, data)


def test_autofocus_runs_under_mixed_precision(train):
    command = "model=sbl", "autofocus=true", "data.size=16", "data.test_scenes=1"
    _, metrics = train(*command, "data.ratio=0.75", "trainer.precision=bf16-mixed")
    assert metrics["complex_error_db"] < 0


def test_stored_run_accepts_arguments_that_earlier_releases_ignored(train, cli):
    ignored = {"default_root_dir": "x", "enable_checkpointing": False, "limit_test_batches": 0}
    arguments = [f"trainer.{key}={value}" for key, value in ignored.items()]
    with pytest.raises(SystemExit, match=r"default_root_dir would do nothing.*Remove it"):
        train(*SMALL_MODEL, *arguments)

    run = RunDirectory(train(*SMALL_MODEL, "training.steps=1")[0])
    run.write_config(run.read_config() | {"trainer": ignored})
    cli("evaluate", run.path, "hardware=cpu", "hydra.sweep.dir=evaluated")
    assert find_runs(Path("evaluated"))[0].read_metrics()["psnr"] == run.read_metrics()["psnr"]
    train(*SMALL_MODEL, "training.steps=2", *arguments)
    assert run.read_status()["training"]["steps"] == 2


def test_run_resumes_without_the_previous_hardware_arguments(train):
    run = RunDirectory(train(*SMALL_MODEL, "training.steps=1")[0])
    run.write_config(run.read_config() | {"trainer": {"devices": 2, "sync_batchnorm": True}})
    train(*SMALL_MODEL, "training.steps=2")
    assert run.read_status()["training"]["steps"] == 2


def test_monitor_without_validation_gets_a_note():
    callbacks = [pl.callbacks.ModelCheckpoint(monitor="val/psnr"), pl.callbacks.ModelCheckpoint()]
    assert describe_unused_monitors({"limit_val_batches": 1}, callbacks) == []
    assert describe_unused_monitors({"limit_val_batches": 0}, callbacks) == [
        "ModelCheckpoint is not used: trainer.limit_val_batches=0 leaves no val/psnr"
    ]
