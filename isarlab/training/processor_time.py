"""A limit on processor time, for comparing models whose steps differ in cost."""

import logging
import time
from typing import Any

import pytorch_lightning as pl

from isarlab.errors import InputError, require_number
from isarlab.training.supervised import ImagingModule

_LOGGER = logging.getLogger(__name__)


class ProcessorTime(pl.Callback):
    """Stops training after `minutes` of this process's processor time, summed over its threads.

    The learning-rate schedule and the phases become fractions of that time. Generating samples
    counts, and validation does not. The Trainer's limit on the steps still applies.
    """

    def __init__(self, minutes: float = 20) -> None:
        require_number("minutes", minutes, exclude_minimum=True)
        self.limit_s = 60 * minutes
        self.elapsed_s = 0.0
        self._step_start_s = 0.0

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if not isinstance(pl_module, ImagingModule) or trainer.world_size > 1:
            raise InputError(
                "processor_time needs one process and a first-order optimizer, but the run has "
                f"world_size={trainer.world_size} and trains by {type(pl_module).__name__}"
            )
        self._step_start_s = time.process_time()
        self._update_step_limit(trainer, pl_module)

    def on_validation_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._step_start_s = time.process_time()

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any, **__: Any
    ) -> None:
        assert isinstance(pl_module, ImagingModule)
        now_s = time.process_time()
        self.elapsed_s += now_s - self._step_start_s
        self._step_start_s = now_s
        self._update_step_limit(trainer, pl_module)
        pl_module.log("train/processor_minutes", self.elapsed_s / 60)
        if self.elapsed_s >= self.limit_s:
            message = "step %d: stopping at the limit of %g minutes of processor time"
            _LOGGER.info(message, trainer.global_step, self.limit_s / 60)
            trainer.should_stop = True

    def _update_step_limit(self, trainer: pl.Trainer, module: ImagingModule) -> None:
        """Extrapolate the step count to the time limit, at the mean rate so far."""
        if self.elapsed_s and trainer.global_step:
            module.step_limit = trainer.global_step * max(self.limit_s / self.elapsed_s, 1)

    def state_dict(self) -> dict[str, Any]:
        return {"spent": self.elapsed_s}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.elapsed_s = state_dict["spent"]
