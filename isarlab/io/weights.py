"""Weights files: a state dict in safetensors, with the model's name and settings as metadata."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from isarlab.errors import InputError
from isarlab.factory import build_model
from isarlab.io.checkpoints import find_model_settings, get_model_tensors, read_checkpoint
from isarlab.io.files import write_atomically
from isarlab.io.migrations import (
    WEIGHTS_FORMAT_VERSION,
    get_run_record,
    migrate_model_settings,
    migrate_provenance,
    migrate_tensors,
)
from isarlab.models.registry import MODELS, is_trainable

SHIPPED_WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
DEFAULT_MODEL = "priornet"


@dataclass(frozen=True)
class Weights:
    """The content of a weights file.

    Attributes:
        name: the model's registered name.
        settings: its constructor keywords.
        tensors: its state dict.
        provenance: free-form JSON that describes the training data, the recipe and the scores.
    """

    name: str
    settings: dict[str, Any]
    tensors: dict[str, Tensor]
    provenance: dict[str, Any]

    def build_model(self, **settings: Any) -> nn.Module:
        """Return the trained model in eval mode. `settings` override the stored ones."""
        model = _build_with_forked_rng(self.name, self.settings | settings)
        try:
            model.load_state_dict(self.tensors)
        except RuntimeError:
            changes = ", ".join(f"{key}={value}" for key, value in settings.items())
            raise InputError(
                f"the weights do not fit {self.name} with {changes or 'the stored settings'}"
            ) from None
        return model.eval()

    def write_file(self, path: Path) -> None:
        """Write a safetensors file atomically."""
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        """Return the file's content. Raises InputError if a value cannot be serialized."""
        header = {
            "format_version": WEIGHTS_FORMAT_VERSION,
            "model": self.name,
            "settings": self.settings,
            "provenance": self.provenance,
        }
        try:
            # safetensors rejects tensors that share memory, so tied weights need copies.
            tensors = {
                key: value.detach().to("cpu", copy=True).resolve_conj().contiguous()
                for key, value in self.tensors.items()
            }
            return save(tensors, metadata={"isarlab": json.dumps(header)})
        except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"the model's state or settings cannot be stored: {error!r}") from None


def read_weights(source: str | Path) -> Weights:
    """Read a weights file or a `.ckpt` checkpoint, by its path or by a shipped model's name."""
    path = resolve_weights_path(source)
    if not path.is_file():
        shipped_names = ", ".join(sorted(_list_shipped_weights()))
        raise InputError(f"weights={source} is not allowed: give a weights file or {shipped_names}")
    stored = _read_checkpoint_weights(path) if path.suffix == ".ckpt" else _read_safetensors(path)
    return Weights(
        stored.name,
        migrate_model_settings(stored.name, stored.settings),
        stored.tensors,
        migrate_provenance(stored.provenance),
    )


def _read_checkpoint_weights(path: Path) -> Weights:
    checkpoint = read_checkpoint(path)
    name, settings = find_model_settings(checkpoint, path)
    provenance = get_run_record(checkpoint).get("provenance", {})
    return Weights(name, settings, get_model_tensors(checkpoint), provenance)


def _read_safetensors(path: Path) -> Weights:
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})["isarlab"])
            if (format_version := header["format_version"]) > WEIGHTS_FORMAT_VERSION:
                raise InputError(
                    f"{path} was written by a newer isarlab: its format_version is "
                    f"{format_version}, and this release reads up to {WEIGHTS_FORMAT_VERSION}"
                )
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (no dict)
        name = str(header["model"])
        tensors = migrate_tensors(name, tensors, format_version)
        return Weights(name, dict(header["settings"]), tensors, dict(header["provenance"] or {}))
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError):
        raise InputError(
            f"{path} is not an isarlab weights file, or is damaged: expected safetensors with "
            "`isarlab` metadata"
        ) from None


def load_model(source: str | Path = "default", **settings: Any) -> nn.Module:
    """Return a model that is ready to image, in eval mode on the CPU.

    Args:
        source: "default", the name of a shipped model or of one that needs no training, or the
            path of a weights file or a checkpoint.
        settings: constructor keywords, which override the stored or default ones.
    """
    name = str(source)
    if not find_shipped_weights(name) and name in MODELS:
        model = _build_with_forked_rng(name, settings)
        if is_trainable(model):
            raise InputError(f"model={name} needs training: give the path of its weights file")
        return model.eval()
    if not resolve_weights_path(name).is_file():
        names = ", ".join(["default", *sorted({*MODELS.list_names(), *_list_shipped_weights()})])
        raise InputError(f"model={name} is not allowed: give a weights file or {names}")
    return read_weights(name).build_model(**settings)


def resolve_weights_path(source: str | Path) -> Path:
    """Return the file of the shipped model `source`, or else `source` as a path."""
    return find_shipped_weights(str(source)) or Path(source).expanduser()


def find_shipped_weights(name: str) -> Path | None:
    """Return the file of a shipped model or of "default", and None for any other name."""
    return _list_shipped_weights().get(DEFAULT_MODEL if name == "default" else name)


@cache
def _list_shipped_weights() -> dict[str, Path]:
    return {path.stem: path for path in SHIPPED_WEIGHTS_DIRECTORY.glob("*.safetensors")}


def _build_with_forked_rng(name: str, settings: dict[str, Any]) -> nn.Module:
    """Initializing the layers would otherwise advance the caller's random state."""
    with torch.random.fork_rng(devices=[]):
        return build_model(name, **settings)
