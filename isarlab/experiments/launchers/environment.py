"""Environment variables, which are how a command passes state to its jobs and subprocesses."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_VISIBLE_GPUS_VARIABLE = "CUDA_VISIBLE_DEVICES"
_LAUNCH_GPUS_VARIABLE = "ISARLAB_GPUS_AT_LAUNCH"


@contextmanager
def override_environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set the variables for the duration of the block. None unsets a variable."""
    previous = {name: os.environ.get(name) for name in variables}
    _set_environment(variables)
    try:
        yield
    finally:
        _set_environment(previous)


def record_visible_gpus() -> None:
    """Record which GPUs the launching process sees, for `restore_visible_gpus`."""
    os.environ[_LAUNCH_GPUS_VARIABLE] = os.environ.get(_VISIBLE_GPUS_VARIABLE, "all")


def restore_visible_gpus(launcher: Any) -> None:
    """Give a job of submitit's local launcher the GPUs that the launching process saw.

    That launcher hides every GPU unless `launcher`, Hydra's launcher config, sets `gpus_per_node`.
    """
    if os.environ.get("SUBMITIT_EXECUTOR") == "local" and launcher.get("gpus_per_node") is None:
        gpus = os.environ.get(_LAUNCH_GPUS_VARIABLE, "all")
        _set_environment({_VISIBLE_GPUS_VARIABLE: None if gpus == "all" else gpus})


def _set_environment(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
