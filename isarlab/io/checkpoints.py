"""Lightning checkpoints, read without importing Lightning and without running pickled code."""

import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from isarlab.errors import InputError
from isarlab.io.runs import RunDirectory


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Return a checkpoint's dict, with its tensors on the CPU.

    Raises InputError if the file is damaged, or holds anything but tensors and plain values.
    """
    try:
        # torch writes a CRC for each tensor, but does not verify it when loading.
        with zipfile.ZipFile(path) as archive:
            damaged_member = archive.testzip()
        if damaged_member is None:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            return dict(checkpoint, state_dict=dict(checkpoint["state_dict"]))
    except Exception as error:  # torch.load does not document which exceptions it raises.
        raise InputError(
            f"{path} is damaged, or is not a checkpoint of tensors and plain values "
            f"({type(error).__name__}): move it away"
        ) from error
    raise InputError(f"{path} is damaged: the CRC check of {damaged_member} failed. Move it away")


def get_model_tensors(checkpoint: dict[str, Any]) -> dict[str, Tensor]:
    """Return the state dict of the LightningModule's `model` attribute."""
    tensors = checkpoint["state_dict"].items()
    return {key.removeprefix("model."): value for key, value in tensors if key.startswith("model.")}


def find_model_settings(checkpoint: dict[str, Any], path: Path) -> tuple[str, dict[str, Any]]:
    """Return the registered name and constructor keywords of the model in the file `path`."""
    settings = checkpoint.get("hyper_parameters", {}).get("model")
    run = RunDirectory(path.resolve().parent.parent)
    if settings is None and path.resolve() == run.checkpoint and run.config.exists():
        # Run format 1 stores them only in the run's config.
        settings = run.read_config().get("model")
    if not isinstance(settings, dict) or "name" not in settings:
        raise InputError(f"{path} names no model: register its class before training it")
    settings = dict(settings)
    return str(settings.pop("name")), settings
