"""What a job is called in messages, in W&B and as a directory.

A job's identity is the digest of its overrides, which excludes `name`. The readable part of its
names shows `name` or the model, and the values that its sweep varies.
"""

import re
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from isarlab.errors import InputError
from isarlab.experiments.config.overrides import OverrideKeys, get_override_key
from isarlab.io.runs import list_path_names, make_directory_name, make_file_name_text

# Keys and sections that do not affect a job's results, and so identify it only if they are swept.
_NON_IDENTIFYING_KEYS = ("hardware", "logger", "stale", "name", "test.cost_samples")
# Config groups through which `isarlab evaluate` passes a stored run's settings.
_INTERNAL_GROUPS = ("stored", "stored_model")
# Characters of `name` that a directory's name keeps.
_MAX_DIRECTORY_NAME_LENGTH = 40
# Characters of the overrides in the name of a job that has neither `name` nor a swept value.
_MAX_FIXED_OVERRIDES_LENGTH = 48
# A quoted or unquoted element of a value, with a path separator in it.
_PATH_PATTERN = re.compile(r"'[^']*[/\\][^']*'|[^\[\],']*[/\\][^\[\],']*")


def require_valid_name(name: object) -> None:
    """Require that the config's `name` is None, or one line of text. A number counts as text."""
    is_text = isinstance(name, str | int | float) and str(name).isprintable() and str(name).strip()
    if name is not None and not is_text:
        raise InputError(f"name={name!r} is not allowed: use one line of printable text, or null")


def make_job_name(config: DictConfig, hydra_config: Any) -> str:
    """Return the label for messages and W&B, as in "adn data.ratio=0.25 seed=0"."""
    name, labels = config.get("name"), _list_labels(config, hydra_config)
    return " ".join([str(name), *labels] if name else labels).removeprefix("model=")


def make_job_directory_name(*, _root_: DictConfig) -> str:
    """The digest depends on the job's overrides and not its index, so a larger sweep finds it."""
    labels = _list_labels(_root_, _root_.hydra)
    if _root_.get("name"):
        labels.insert(0, make_run_label(_root_=_root_))
    overrides = _select_identifying_overrides(_root_.hydra)
    return make_directory_name(overrides, Path(_root_.hydra.sweep.dir), labels=labels)


def make_run_label(*, _root_: DictConfig) -> str:
    """Return `name` as part of a directory's name, or else the model's."""
    text = make_file_name_text(str(_root_.get("name") or "")[:_MAX_DIRECTORY_NAME_LENGTH])
    return text or str(_root_.hydra.runtime.choices["model"])


def _select_identifying_overrides(hydra_config: Any) -> list[str]:
    """Return the overrides that distinguish a job within its sweep, even after the sweep grows."""
    swept_keys = OverrideKeys.from_hydra(hydra_config).swept
    return [
        override
        for override in hydra_config.overrides.task
        if (key := get_override_key(override)) in swept_keys
        or {key, key.partition(".")[0]}.isdisjoint(_NON_IDENTIFYING_KEYS)
    ]


def _list_labels(config: DictConfig, hydra_config: Any) -> list[str]:
    """Return "key=value" for the model and each swept key. `name` replaces a model that is not
    swept. A job with neither `name` nor a swept key gets its first overrides."""
    swept_keys = {key.lstrip("+") for key in OverrideKeys.from_hydra(hydra_config).swept}
    label_by_key = {
        key: _format_override(override)
        for override in _select_identifying_overrides(hydra_config)
        if (key := get_override_key(override)) not in ("model", "name", *_INTERNAL_GROUPS)
    }
    labels = [label for key, label in label_by_key.items() if key in swept_keys]
    if not (config.get("name") or swept_keys):
        for label in label_by_key.values():
            if len(" ".join([*labels, label])) <= _MAX_FIXED_OVERRIDES_LENGTH:
                labels.append(label)
    if "model" in swept_keys or not config.get("name"):
        labels.insert(0, f"model={hydra_config.runtime.choices['model']}")
    return labels


def _format_override(override: str) -> str:
    """Return `override` without its "+", and with each path reduced to one component."""
    key, separator, value = override.lstrip("+").partition("=")
    value = _PATH_PATTERN.sub(lambda path: list_path_names(path[0].strip("'"))[0], value)
    return key + separator + value
