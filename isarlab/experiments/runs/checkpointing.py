"""The callback that writes `last.ckpt`, with a record of its run and of the training progress."""

import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from isarlab.experiments.launchers.signals import StopRequest
from isarlab.io.files import write_atomically
from isarlab.io.migrations import get_run_record
from isarlab.training.scoring import select_json_values

# The logged `train/` values whose last value goes into status.json.
_STATISTIC_NAMES = ("loss", "memory_mb", "processor_minutes")


class LastCheckpoint(pl.Callback):
    """Replaces the checkpoint atomically: periodically, on a stop signal and when training ends.

    Args:
        path: the checkpoint file.
        interval_steps: optimizer steps between checkpoints.
        stop_request: when it has a signal, training stops after the current step.
        record: stored under "isarlab", together with the `training` statistics, the `signal`
            and `stopped_early`.
        validates_last_step: whether to validate after the last step, whatever the interval.
    """

    def __init__(
        self,
        path: Path,
        interval_steps: int,
        stop_request: StopRequest,
        record: dict[str, Any],
        validates_last_step: bool,
    ) -> None:
        self.path = path
        self.interval_steps = interval_steps
        self.stop_request = stop_request
        self.record = record
        self.validates_last_step = validates_last_step
        self._statistics: dict[str, float] = {}
        self._signal_number = 0
        self._is_finished = False
        self._start_time = time.perf_counter()

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # Lightning has just installed its own SIGTERM handler, which exits without a checkpoint.
        self.stop_request.install_handlers()
        self._start_time = time.perf_counter() - self._statistics.get("seconds", 0)

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any, **__: Any
    ) -> None:
        # A checkpoint within an accumulated step would lose the gradients so far.
        if trainer.fit_loop._should_accumulate():
            return
        for name in _STATISTIC_NAMES:
            if (value := trainer.callback_metrics.get(f"train/{name}")) is not None:
                self._statistics[name] = float(value)
        self._signal_number = self.stop_request.signal_number
        if trainer.world_size > 1:
            local_signal = torch.tensor(self._signal_number, device=pl_module.device)
            self._signal_number = int(trainer.strategy.reduce(local_signal, reduce_op="max"))
        if self._signal_number:
            self._is_finished = trainer.should_stop
            trainer.should_stop, trainer.limit_val_batches = True, 0
            trainer.fit_loop.min_epochs = trainer.fit_loop.epoch_loop.min_steps = 0
        is_due = trainer.global_step % self.interval_steps == 0 and not trainer.should_stop
        if self._signal_number or is_due:
            self._save_checkpoint(trainer)
        if self.validates_last_step and trainer.global_step >= trainer.estimated_stepping_batches:
            # Lightning validates when `should_stop` is set, so the last weights can be the best.
            trainer.should_stop = True

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if not self._signal_number:
            self._is_finished = True
            self._save_checkpoint(trainer)

    def on_save_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        statistics = dict(self._statistics)
        if not statistics.get("unknown_seconds"):
            statistics["seconds"] = time.perf_counter() - self._start_time
        stopped_early = (
            self._is_finished and trainer.global_step < trainer.estimated_stepping_batches
        )
        # A user's module may have saved objects, which would make the checkpoint unreadable.
        checkpoint["hyper_parameters"] = select_json_values(
            {**pl_module.hparams, "model": getattr(pl_module.model, "built_from", None)}
        )
        checkpoint["training_finished"] = self._is_finished
        checkpoint["isarlab"] = self.record | {
            "training": statistics,
            "signal": self._signal_number,
            "stopped_early": stopped_early,
        }

    def on_load_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self._statistics = get_run_record(checkpoint)["training"]

    def _save_checkpoint(self, trainer: pl.Trainer) -> None:
        if not trainer.is_global_zero:
            # This writes nothing, but it is a collective operation.
            trainer.save_checkpoint(self.path, weights_only=False)
            return
        with write_atomically(self.path) as temporary_path:
            trainer.save_checkpoint(temporary_path, weights_only=False)
