"""The `trainer` section: each argument of `pl.Trainer` takes effect or raises InputError."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins import ClusterEnvironment, LayerSync, MixedPrecision
from pytorch_lightning.profilers import Profiler, PyTorchProfiler
from torch.multiprocessing.spawn import ProcessRaisedException

from isarlab.errors import (
    InputError,
    TrainingError,
    require_choice,
    require_flag,
    require_integer,
    require_keys,
    require_number,
)
from isarlab.experiments.config.components import instantiate_targets
from isarlab.training.trainer import require_precision

TESTING_ARGUMENTS = (
    "benchmark",
    "deterministic",
    "inference_mode",
    "limit_test_batches",
    "limit_val_batches",
    "precision",
)
"""These also apply to the final validation and the test."""
# Arguments that cannot affect a run, and the reasons.
_UNUSED_ARGUMENTS = {
    "default_root_dir": "hydra.run.dir sets the run's directory",
    "enable_autolog_hparams": "the logger always gets the whole config",
    "limit_predict_batches": "a run never calls predict",
    "model_registry": "weights stay in the run's directory, and logger=wandb uploads them",
}
# An argument, a value of it that a run cannot work with, and the reason.
_REJECTED_VALUES = (
    ("barebones", True, "a run needs its logger and callbacks"),
    ("enable_checkpointing", False, "a run's weights are read from checkpoints/last.ckpt"),
    ("limit_test_batches", 0, "a run ends with its test"),
)
_INTEGER_MINIMA = {
    "accumulate_grad_batches": 1,
    "check_val_every_n_epoch": 1,
    "log_every_n_steps": 0,
    "max_epochs": -1,
    "max_steps": -1,
    "min_epochs": 0,
    "min_steps": 0,
    "num_nodes": 1,
    "num_sanity_val_steps": -1,
    "reload_dataloaders_every_n_epochs": 0,
}
_NUMERIC_ARGUMENTS = (
    "gradient_clip_val",
    "limit_test_batches",
    "limit_train_batches",
    "limit_val_batches",
    "overfit_batches",
)
_BOOLEAN_ARGUMENTS = (
    "barebones",
    "benchmark",
    "detect_anomaly",
    "enable_checkpointing",
    "enable_model_summary",
    "enable_progress_bar",
    "inference_mode",
    "sync_batchnorm",
    "use_distributed_sampler",
)
_CHOICES = {
    "deterministic": (True, False, "warn"),
    "gradient_clip_algorithm": ("norm", "value"),
    "profiler": ("simple", "advanced", "pytorch"),
}
# Another precision plugin would cast the complex inputs, and a CheckpointIO would bypass the
# atomic write of last.ckpt.
_COMPONENT_TYPES: dict[str, tuple[type, ...]] = {
    "callbacks": (pl.Callback,),
    "logger": (Logger,),
    "plugins": (ClusterEnvironment, LayerSync, MixedPrecision),
}


def build_trainer_arguments(section: dict[str, Any]) -> dict[str, Any]:
    """Return validated keywords for `pl.Trainer`, with targets instantiated and nulls omitted.

    `callbacks` and `plugins` are lists, and `logger` is a list or False.
    """
    require_keys("trainer", section, inspect.signature(pl.Trainer).parameters)
    arguments = {
        key: instantiate_targets(value) for key, value in section.items() if value is not None
    }
    for key, value in arguments.items():
        _check_value(key, value)
    for key, reason in _UNUSED_ARGUMENTS.items():
        if key in arguments:
            raise InputError(f"trainer.{key} would do nothing: {reason}. Remove it")
    for key, value, reason in _REJECTED_VALUES:
        if arguments.get(key) == value:
            raise InputError(
                f"trainer.{key}={str(value).lower()} is not allowed: {reason}. Remove it"
            )
    if "gradient_clip_algorithm" in arguments and not arguments.get("gradient_clip_val"):
        raise InputError(
            "trainer.gradient_clip_algorithm would do nothing: it is for trainer.gradient_clip_val"
        )
    return arguments | {
        key: _list_components(key, arguments[key]) for key in _COMPONENT_TYPES if key in arguments
    }


def _check_value(key: str, value: Any) -> None:
    """Lightning checks few types, so a wrong one would fail in the middle of training."""
    name = f"trainer.{key}"
    if key in _INTEGER_MINIMA:
        require_integer(name, value, _INTEGER_MINIMA[key])
    elif key in _NUMERIC_ARGUMENTS:
        require_number(name, value)
    elif key in _BOOLEAN_ARGUMENTS:
        require_flag(name, value)
    elif key in _CHOICES and not (key == "profiler" and isinstance(value, Profiler)):
        require_choice(name, value, _CHOICES[key])
    elif key == "precision":
        require_precision(value)
    elif key == "fast_dev_run" and not isinstance(value, bool):
        require_integer(name, value, 0)
    elif key == "val_check_interval" and not isinstance(value, str | dict):
        require_number(name, value, exclude_minimum=True)
    elif key == "max_time" and not isinstance(value, str | dict):
        raise InputError(f"{name}={value} is not allowed: use DD:HH:MM:SS")


def _list_components(key: str, value: Any) -> Any:
    if key == "logger" and isinstance(value, bool):
        return [] if value else False
    components, types = value if isinstance(value, list) else [value], _COMPONENT_TYPES[key]
    for component in components:
        if not isinstance(component, types):
            raise InputError(
                f"trainer.{key} holds a {type(component).__name__}: expected the _target_ of a "
                f"{' or '.join(allowed.__name__ for allowed in types)}"
            )
    return components


def check_full_batch_arguments(arguments: dict[str, Any]) -> None:
    """Reject the Trainer `arguments` that alter the gradient, for `optimizer=lbfgs`."""
    for key, neutral_value in {"accumulate_grad_batches": 1, "gradient_clip_val": 0}.items():
        if arguments.get(key, neutral_value) != neutral_value:
            raise InputError(
                f"trainer.{key}={arguments[key]} is not allowed with optimizer=lbfgs, whose line "
                "search needs the exact gradient of one batch"
            )


def check_single_profiler(arguments: dict[str, Any]) -> None:
    """Reject torch's profiler under `training.measure_memory`: two at once crash the process."""
    profiler = arguments.get("profiler")
    if profiler == "pytorch" or isinstance(profiler, PyTorchProfiler):
        raise InputError(
            "trainer.profiler=pytorch is not allowed with training.measure_memory=true, which "
            "uses torch's profiler itself"
        )


def check_batch_fraction(key: str, arguments: dict[str, Any], batch_count: int) -> None:
    """Reject a fraction `arguments[key]` that selects none of `batch_count` batches.

    Lightning would detect it only after training.
    """
    if 0 < (fraction := arguments.get(key, 1)) < 1 / batch_count:
        raise InputError(f"trainer.{key}={fraction} selects none of the {batch_count} batches")


def describe_unused_monitors(arguments: dict[str, Any], callbacks: list[pl.Callback]) -> list[str]:
    """Return a note for each callback that monitors a validation score that is never computed."""
    if arguments.get("limit_val_batches") != 0:
        return []
    return [
        f"{type(callback).__name__} is not used: trainer.limit_val_batches=0 leaves no {monitor}"
        for callback in (*callbacks, *arguments.get("callbacks", []))
        if (monitor := getattr(callback, "monitor", None)) and str(monitor).startswith("val/")
    ]


@contextmanager
def translate_trainer_errors() -> Iterator[None]:
    """Convert Lightning's errors about its arguments to InputError.

    It rejects some arguments only once it has the data, which may be in a DDP subprocess.
    """
    try:
        yield
    except (MisconfigurationException, ValueError, ProcessRaisedException) as error:
        # A subprocess's error arrives as the text of its traceback.
        is_remote = isinstance(error, ProcessRaisedException)
        summary = str(error).splitlines()[-1] if is_remote else f"{type(error).__name__}: {error}"
        error_type, _, message = " ".join(summary.split()).partition(": ")
        if error_type.endswith("MisconfigurationException") or message.startswith(
            "`val_check_interval`"
        ):
            raise InputError(f"trainer: {message}") from None
        if is_remote and error_type.startswith("isarlab.errors."):
            raise TrainingError(message) from None
        raise
