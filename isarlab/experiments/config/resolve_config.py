"""Conversion of the config that Hydra composed to the config that runs.

The result has the settings of the weights file, and lacks those that the run would not use.
An unused setting that the command line overrides is an error.
"""

import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import nn

from isarlab.data.samples import read_fixed_mask
from isarlab.errors import InputError, require_choice, require_integer, require_keys
from isarlab.experiments.config.components import find_data_class, is_scene_data_module
from isarlab.experiments.config.overrides import OverrideKeys
from isarlab.experiments.config.trainer_arguments import TESTING_ARGUMENTS
from isarlab.experiments.config.training_class import find_training_class
from isarlab.experiments.config.unused_settings import (
    UnusedSetting,
    find_unused_test_settings,
    find_unused_training_settings,
)
from isarlab.factory import build_model
from isarlab.io.runs import LOADER_SETTINGS, flatten_config, merge_loader_settings
from isarlab.io.weights import Weights, read_weights
from isarlab.models.registry import is_trainable
from isarlab.solvers.random_state import seed_generators
from isarlab.training.locality import choose_strip_cells

_TRAINING_SECTIONS = ("training", "optimizer", "scheduler", "callbacks")
_SECTIONS = ("model", "data", "test", "hardware", "logger", "trainer", *_TRAINING_SECTIONS)
_TOP_LEVEL_KEYS = (*_SECTIONS, "name", "seed", "autofocus", "weights", "plugins", "scale", "stale")
# The range that `torch.manual_seed` accepts.
_MIN_SEED = -(2**63)
_MAX_SEED = 2**64 - 1


@dataclass(frozen=True)
class ResolvedConfig:
    """A config that is ready to run, with its model.

    Attributes:
        config: the settings that take effect.
        model: initialized from `seed`, or loaded from `weights`.
        weights: the starting weights, if there are any.
        training_class: of the LightningModule that trains `model`; None if the run only tests.
        notes: messages about overrides that this run ignores without an error.
    """

    config: dict[str, Any]
    model: nn.Module
    weights: Weights | None
    training_class: type[pl.LightningModule] | None
    notes: list[str]


def resolve_config(
    composed: dict[str, Any], override_keys: OverrideKeys, parent_weights: Path | None = None
) -> ResolvedConfig:
    """Validate a copy of `composed`, seed the global generators and build the model.

    With `parent_weights`, the model gets the weights in that file and is only tested.
    """
    config = copy.deepcopy(composed)
    _check_structure(config)
    if config["training"].get("_target_") is None:
        config["training"].pop("_target_", None)
    has_training_data = getattr(find_data_class(config["data"]), "can_train", True)
    # A user's model may initialize itself from NumPy's or Python's generator.
    seed_generators(torch.device("cpu"), config["seed"])
    torch.manual_seed(config["seed"])
    model, weights = _build_initial_model(config, override_keys, parent_weights, has_training_data)
    _apply_trainer_limits(config, override_keys)
    requests_training = is_trainable(model) and config["training"].get("steps") != 0
    needs_training = requests_training and has_training_data and not parent_weights

    training_class = None
    unused = list(find_unused_test_settings(config, model, override_keys))
    if needs_training:
        training_class = find_training_class(config, model)
        unused += find_unused_training_settings(config, model, training_class, override_keys)
    elif requests_training and not has_training_data:
        reason = f"data={config['data'].get('name')} is only tested on; data=recordings trains"
        unused += [UnusedSetting(section, reason, ("data",)) for section in _TRAINING_SECTIONS]
    notes = _remove_unused_settings(config, unused, override_keys)
    if not needs_training and not parent_weights:
        keys = sorted(filter(_is_training_key, override_keys.explicit))
        only_disables_training = keys == ["training.steps"] and not composed["training"]["steps"]
        if keys and not is_trainable(model) and not only_disables_training:
            notes.append(f"{', '.join(keys)}: not used, as this model has nothing to learn")
        config |= {"training": {"steps": 0}, "optimizer": {}, "scheduler": {}, "callbacks": {}}
    if "strip_cells" in (training := config["training"]):
        training["strip_cells"] = choose_strip_cells(model, training["strip_cells"])
    _set_effective_ratio(config["data"])
    config = _resolve_loader_settings(config, override_keys)
    return ResolvedConfig(config, model, weights, training_class, notes)


def _check_structure(config: dict[str, Any]) -> None:
    """Validate the top-level keys, and add any missing section as an empty one."""
    for group in ("experiment", "variant"):
        if isinstance(config.get(group), dict):
            raise InputError(
                f"the {group}'s config file needs the line `# @package _global_` above its first "
                "setting"
            )
    require_keys("", config, _TOP_LEVEL_KEYS)
    for section in _SECTIONS:
        if not isinstance(config.setdefault(section, {}), dict):
            raise InputError(f"{section} is a section: set one of its keys")
    require_integer("seed", config["seed"], minimum=_MIN_SEED, maximum=_MAX_SEED)
    require_choice("stale", config["stale"], ("refuse", "redo", "keep"))


def _build_initial_model(
    config: dict[str, Any],
    override_keys: OverrideKeys,
    parent_weights: Path | None,
    has_training_data: bool,
) -> tuple[nn.Module, Weights | None]:
    """Return the model and its starting weights, whose settings are copied into `config`."""
    settings = dict(config["model"])
    name, source = settings.pop("name", None), parent_weights or config["weights"]
    if source is None:
        model = build_model(name, **settings)
        if has_training_data or not is_trainable(model):
            return model, None
        # With data that is only for testing, a trainable model gets its shipped weights.
        source = config["weights"] = name
    weights = read_weights(str(source))
    if weights.name != name:
        raise InputError(f"weights={source} are for another model: add model={weights.name}")
    keys = {key.split(".")[1] for key in override_keys.explicit if key.startswith("model.")}
    overrides = {key: value for key, value in settings.items() if key in keys}
    if not parent_weights:
        config["model"] = {"name": name, **weights.settings, **overrides}
    if "data.split_seed" not in override_keys.explicit:
        _copy_split_seed(weights.provenance.get("data", {}), config["data"])
    if name == "priornet" and has_training_data and _has_added_network(weights, overrides):
        # A network that is added to a trained priornet starts untrained.
        initial_tensors = build_model(name, **weights.settings | overrides).state_dict()
        weights = replace(weights, tensors=initial_tensors | weights.tensors)
    return weights.build_model(**overrides), weights


def _copy_split_seed(training_data: dict[str, Any], data: dict[str, Any]) -> None:
    """Make `data` use the split that the weights were trained on, if it is of the same kind."""
    if "split_seed" in data and training_data.get("name") == data.get("name"):
        data["split_seed"] = training_data.get("split_seed", data["split_seed"])


def _has_added_network(weights: Weights, overrides: dict[str, Any]) -> bool:
    return any(overrides.get(key) and not weights.settings[key] for key in ("gap_stages", "finish"))


def _apply_trainer_limits(config: dict[str, Any], override_keys: OverrideKeys) -> None:
    """`trainer.max_steps` or `trainer.max_epochs` replaces the default `training.steps`."""
    trainer, training = config["trainer"], config["training"]
    has_explicit_steps = "training.steps" in override_keys.explicit
    if trainer.get("max_steps") not in (None, -1):
        require_integer("trainer.max_steps", trainer["max_steps"], minimum=0)
        if has_explicit_steps:
            raise InputError("give training.steps or trainer.max_steps, not both")
        training["steps"] = trainer.pop("max_steps")
    elif trainer.get("max_epochs") not in (None, -1) and not has_explicit_steps:
        training["steps"] = None if training.get("steps") else 0


def _remove_unused_settings(
    config: dict[str, Any], unused: list[UnusedSetting], override_keys: OverrideKeys
) -> list[str]:
    """Remove the settings in place. One that the command line overrides raises InputError, unless
    other jobs of the sweep may use it: then the returned list has a note about it."""
    notes = []
    for key, reason, controlling_keys in unused:
        matches = [name for name in override_keys.explicit if f"{name}.".startswith(f"{key}.")]
        if matches:
            if override_keys.swept.isdisjoint(controlling_keys):
                raise InputError(f"{min(matches)} would do nothing: {reason}")
            notes.append(f"{min(matches)} is not used: {reason}")
        _remove_key(config, key)
    return notes


def _remove_key(config: dict[str, Any], key: str) -> None:
    *sections, name = key.split(".")
    for section in sections:
        config = config.get(section, {})
    if name in _TRAINING_SECTIONS:
        config[name] = {}
    else:
        config.pop(name, None)


def _is_training_key(key: str) -> bool:
    section, _, name = key.partition(".")
    if section == "trainer":
        used_in_testing = (*TESTING_ARGUMENTS, "accelerator", "devices", "profiler")
        return name.partition(".")[0] not in used_in_testing
    return section in _TRAINING_SECTIONS or key == "data.batch_size"


def _set_effective_ratio(data: dict[str, Any]) -> None:
    """Reports label a condition by `data.ratio`, so it is set even where a mask determines it."""
    if data.get("mask"):
        data["ratio"] = round(float(read_fixed_mask(data["mask"]).mean()), 3) or 0.001
    elif data.get("pattern") == "complete":
        data["ratio"] = 1


def _resolve_loader_settings(config: dict[str, Any], override_keys: OverrideKeys) -> dict[str, Any]:
    """Return `config` with one batch size and one worker count: those that take effect."""
    data, merged = config["data"], merge_loader_settings(config)
    is_scene_data = is_scene_data_module(find_data_class(data))
    requested, effective = dict(flatten_config(config)), dict(flatten_config(merged))
    for name, keys in LOADER_SETTINGS.items():
        if is_scene_data and data.get(name) is not None:
            require_integer(f"data.{name}", data[name], minimum=0 if name == "workers" else 1)
        for key in override_keys.explicit.intersection(keys):
            if requested.get(key) != effective.get(key):
                raise InputError(
                    f"{key}={requested[key]} conflicts with data.{name}={data[name]}: set only one"
                )
    # Any other DataModule gets its settings only from its own section.
    return merged if is_scene_data else merged | {"data": data}
