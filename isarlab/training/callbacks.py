"""Callbacks for progress, seeding, validation images, peak memory and DDP's processes."""

import gc
import math
import sys
from contextlib import ExitStack
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch.distributed
from matplotlib.backends.backend_agg import FigureCanvasAgg
from pytorch_lightning.loggers import TensorBoardLogger, WandbLogger
from tqdm import tqdm

from isarlab.reporting.image_panels import draw_comparison_figure
from isarlab.solvers.random_state import seed_generators
from isarlab.training.memory import measure_peak_memory
from isarlab.training.scoring import TRAINING_STREAM
from isarlab.training.trainer import suppress_lightning_messages

_PROGRESS_METRICS = ("train/loss", "train/steps", "val/psnr", "val/complex_error_db")
# Shortest time between two updates of the progress bar, on a terminal and in a file or a pipe.
_TERMINAL_REFRESH_INTERVAL_S = 0.2
_FILE_REFRESH_INTERVAL_S = 10


class StepProgressBar(pl.Callback):
    """Shows one progress bar for all the optimizer steps of a run, on standard error.

    Lightning's bars restart in every epoch, so they do not show a run's remaining time. An L-BFGS
    epoch is a single step.
    """

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        is_terminal = sys.stderr.isatty()
        self.bar = tqdm(
            desc="training",
            total=trainer.estimated_stepping_batches,
            initial=trainer.global_step,
            unit="step",
            disable=not trainer.is_global_zero,
            mininterval=_TERMINAL_REFRESH_INTERVAL_S if is_terminal else _FILE_REFRESH_INTERVAL_S,
        )

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any, **__: Any
    ) -> None:
        logged = trainer.callback_metrics
        metrics = {
            name.removeprefix("train/"): float(logged[name])
            for name in _PROGRESS_METRICS
            if name in logged
        }
        if (step_limit := getattr(pl_module, "step_limit", math.inf)) < math.inf:
            self.bar.total = round(min(step_limit, trainer.estimated_stepping_batches))
        self.bar.set_postfix(metrics, refresh=False)
        self.bar.update(trainer.global_step - self.bar.n)

    def teardown(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if hasattr(self, "bar"):
            self.bar.close()


class SeedBatches(pl.Callback):
    """Seeds the global generators before each training batch, from `seed`, the batch's index and
    the process's rank. A resumed run then draws the dropout masks of an uninterrupted one."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any, **__: Any
    ) -> None:
        batch_index = trainer.fit_loop.total_batch_idx
        seed_generators(
            pl_module.device, self.seed, TRAINING_STREAM, batch_index, trainer.global_rank
        )


class LogValidationImages(pl.Callback):
    """Logs a figure of the first validation sample to W&B and TensorBoard after each validation."""

    def on_validation_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        loggers = [
            logger
            for logger in trainer.loggers
            if isinstance(logger, WandbLogger | TensorBoardLogger)
        ]
        examples = getattr(pl_module, "examples", {})
        if not (loggers and trainer.is_global_zero and 0 in examples) or trainer.sanity_checking:
            return
        figure = draw_comparison_figure(examples[0], f"step {trainer.global_step}", oversample=None)
        canvas, step = FigureCanvasAgg(figure), trainer.global_step - 1
        canvas.draw()
        pixels = np.asarray(canvas.buffer_rgba())[..., :3].copy()
        for logger in loggers:
            if isinstance(logger, WandbLogger):
                logger.log_image("val/images", [pixels], step)
            else:
                logger.experiment.add_image("val/images", pixels, step, dataformats="HWC")


class MeasureMemory(pl.Callback):
    """Logs each step's peak tensor memory as `train/memory_mb`. The measurement slows training."""

    def on_train_batch_start(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any, **__: Any
    ) -> None:
        self._measurement = ExitStack()
        self._peak = self._measurement.enter_context(measure_peak_memory(pl_module.device))

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any, **__: Any
    ) -> None:
        self._measurement.close()
        pl_module.log("train/memory_mb", self._peak.megabytes)


class ManageDistributedProcesses(pl.Callback):
    """Suppresses Lightning's messages in each process while it trains, since a spawned process does
    not inherit its parent's filters. Afterwards it destroys DDP's process group, whose threads can
    abort a process if they still run at interpreter shutdown."""

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        self._suppression = ExitStack()
        self._suppression.enter_context(suppress_lightning_messages())

    def on_exception(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, exception: BaseException
    ) -> None:
        if hasattr(self, "_suppression"):
            self._suppression.close()

    def teardown(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        self._suppression.close()
        if trainer.world_size > 1:
            torch.distributed.destroy_process_group()
            gc.collect()
