"""The progress bar, the log messages, and the scope of the message suppression."""

import logging
import warnings
from contextlib import nullcontext

import pytest
import pytorch_lightning as pl

from isarlab.lightning import AdnDeqModule, AdnModule, PointsDataModule
from isarlab.training.callbacks import ManageDistributedProcesses, StepProgressBar
from isarlab.training.trainer import make_trainer


@pytest.fixture
def data():
    return PointsDataModule(size=16, ratio=0.5, train_scenes=2, validation_scenes=1)


def test_the_progress_bar_counts_steps_across_epochs(data, tmp_path, capsys):
    callbacks = [StepProgressBar()]
    trainer = make_trainer(
        tmp_path, accelerator="cpu", max_steps=3, val_check_interval=1, callbacks=callbacks
    )
    trainer.fit(AdnModule(), data)
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert "3/3" in last_line and "loss=" in last_line and "val/psnr=" in last_line


def test_phases_and_validation_scores_are_logged(data, tmp_path, caplog):
    module = AdnDeqModule(
        {"name": "adndeq", "width": 4}, equilibrium={"denoiser_share": 0.25, "unrolled_share": 0.5}
    )
    trainer = make_trainer(tmp_path, accelerator="cpu", max_steps=4, val_check_interval=4)
    with caplog.at_level(logging.INFO, "isarlab.training"):
        trainer.fit(module, data)
    *phases, scores = [
        record.getMessage() for record in caplog.records if record.name.startswith("isarlab.")
    ]
    assert phases == [
        "step 1: training in the denoiser phase",
        "step 2: training in the unrolled phase",
        "step 4: training in the implicit phase",
    ]
    assert scores.startswith("step 4: ") and "val/psnr=" in scores


@pytest.mark.parametrize("should_fail", [False, True])
def test_lightnings_messages_are_suppressed_only_during_training(should_fail, data, tmp_path):
    logger, levels = logging.getLogger("pytorch_lightning"), []

    class RecordLogLevel(pl.Callback):
        def on_train_start(self, *_):
            levels.append(logger.level)
            if should_fail:
                raise RuntimeError("simulated failure")

    callbacks = [RecordLogLevel(), ManageDistributedProcesses()]
    trainer = make_trainer(tmp_path, accelerator="cpu", max_steps=1, callbacks=callbacks)
    expected = logger.level, list(warnings.filters)
    with pytest.raises(RuntimeError, match="simulated") if should_fail else nullcontext():
        trainer.fit(AdnModule(), data)
    assert levels == [logging.WARNING]
    assert (logger.level, warnings.filters) == expected
