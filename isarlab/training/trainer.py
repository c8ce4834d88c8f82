"""The defaults with which isarlab's commands run Lightning's Trainer, and its log levels."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from lightning_fabric.plugins.environments import LightningEnvironment

from isarlab.errors import InputError

_LOG_LEVELS = {
    "pytorch_lightning": logging.WARNING,
    "lightning_fabric": logging.WARNING,
    # These two log only the reports that `profiler` and `enable_model_summary` request.
    "pytorch_lightning.profilers.profiler": logging.INFO,
    "pytorch_lightning.callbacks.model_summary": logging.INFO,
}
_PRECISIONS = ("32-true", "16-mixed", "bf16-mixed", "32", "16", "bf16")


def require_precision(precision: object) -> None:
    """Raise `InputError` unless the Trainer's `precision` keeps the weights in float32."""
    if str(precision) not in _PRECISIONS:
        raise InputError(
            f"trainer.precision={precision} is not allowed, because echoes and images are "
            "complex64: choose 32-true, 16-mixed, bf16-mixed"
        )


def make_trainer(root_directory: Path, **options: Any) -> pl.Trainer:
    """Return a one-device Trainer that counts in steps, with no logger, checkpoint or progress bar.

    Args:
        root_directory: the Trainer's `default_root_dir`. It must belong to the run, because under
            Slurm, Lightning loads any `hpc_ckpt_*` file in it.
        options: keywords of `pl.Trainer`, which override these defaults.
    """
    defaults: dict[str, Any] = {
        "default_root_dir": root_directory,
        "devices": 1,
        # This keeps Lightning from taking a process count from a job scheduler's variables.
        "plugins": [LightningEnvironment()],
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "inference_mode": False,
        "check_val_every_n_epoch": None,
        "num_sanity_val_steps": 0,
    }
    return pl.Trainer(**defaults | options)


@contextmanager
def suppress_lightning_messages() -> Iterator[None]:
    """Hide Lightning's `warnings` and informational log records, and restore both on exit.

    Its advice on workers, loggers and resuming does not apply to isarlab's loaders.
    """
    previous_levels = {name: logging.getLogger(name).level for name in _LOG_LEVELS}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"pytorch_lightning\.|lightning_fabric\.")
            _set_log_levels(_LOG_LEVELS)
            yield
    finally:
        _set_log_levels(previous_levels)


def _set_log_levels(levels: dict[str, int]) -> None:
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
