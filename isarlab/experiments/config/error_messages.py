"""Errors of Hydra and the YAML parser, as one-line messages that list the allowed values."""

import difflib
import re
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf

from isarlab.experiments.config.file_source import CONFIG_DIRECTORY, enable_file_source
from isarlab.io.runs import flatten_config

# What replaces the keys that other projects use, by the last component of such a key.
_ADVICE_BY_NAMES = {
    ("lr", "learning_rate"): "use optimizer.lr",
    ("batch_size", "batchsize"): "use training.batch_size",
    ("num_workers", "workers"): "use hardware.workers",
    ("ckpt_path", "ckpt", "checkpoint", "resume", "resume_from_checkpoint"): (
        "use weights=FILE to start from a checkpoint, or hydra.run.dir=DIRECTORY to resume its run"
    ),
    ("debug", "fast_dev_run"): "use trainer.fast_dev_run=true, or a small training.steps",
    ("epochs", "max_epochs", "num_epochs"): "use training.steps or trainer.max_epochs",
    ("device", "gpu", "gpus", "accelerator"): "use hardware=cpu, hardware=cuda or hardware=ddp",
    ("output_dir", "save_dir", "log_dir"): "use hydra.run.dir, or hydra.sweep.dir for a sweep",
    ("run_name", "task_name", "experiment_name"): "use name",
    ("tags",): "use logger=wandb logger.tags=[TAG]",
}
_REJECTED_KEY_MESSAGE = re.compile(r"Could not override '([^']+)'")
_MISSING_VALUE_MESSAGE = re.compile(r"Error parsing override '([\w.]+)'\s+missing EQUAL")
_UNKNOWN_KEY_MESSAGE = re.compile(r"(\S+) is not a setting: (choose .*)")
# The `difflib` ratio from which a key counts as a misspelling of another.
_MIN_SIMILARITY = 0.8


def describe_config_error(error: Exception, arguments: list[str]) -> str:
    """Return the message for an `error` that was raised while composing `arguments`."""
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        advice = ": indent with spaces, not tabs" if _has_tab(Path(mark.name)) else ""
        return f"{mark.name}, line {mark.line + 1}, is not YAML ({error.problem}){advice}"
    if isinstance(error, UnicodeDecodeError):
        return "a config file is not UTF-8 text: save it with that encoding"
    if isinstance(error, MissingConfigException) and error.options:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        return f"{group}={choice} is not allowed: choose {', '.join(error.options)}"
    if match := _REJECTED_KEY_MESSAGE.match(str(error)):
        key, config = match[1], _compose_choices(arguments)
        choices = ", ".join(_list_sibling_keys(key, config))
        return add_key_advice(f"{key} is not a setting: choose {choices}", config)
    if match := _MISSING_VALUE_MESSAGE.match(str(error)):
        return f"{match[1]} is not allowed: {_find_advice(match[1]) or 'expected KEY=VALUE'}"
    return " ".join(str(error).split())


def add_key_advice(message: str, config: dict[str, Any]) -> str:
    """Return `message`, with the key that was probably meant if it rejects an unknown key."""
    if not (match := _UNKNOWN_KEY_MESSAGE.fullmatch(message)):
        return message
    key, choices = match.groups()
    if advice := _find_advice(key):
        return f"{key} is not a setting: {advice}"
    name = key.rpartition(".")[2]
    known_keys = [known for known, _ in flatten_config(config) if known != key]
    similar_keys = [known for known in known_keys if known.rpartition(".")[2] == name]
    similar_keys = similar_keys or difflib.get_close_matches(key, known_keys, 1, _MIN_SIMILARITY)
    if not similar_keys:
        return message
    return f"{key} is not a setting: did you mean {' or '.join(similar_keys)}? Otherwise {choices}"


def _find_advice(key: str) -> str | None:
    """Return None also if the advice is `key` itself, which this run's sections then lack."""
    name = key.rpartition(".")[2]
    advice = next((text for names, text in _ADVICE_BY_NAMES.items() if name in names), None)
    return None if advice == f"use {key}" else advice


def _has_tab(path: Path) -> bool:
    return path.is_file() and b"\t" in path.read_bytes()


def _compose_choices(arguments: list[str]) -> dict[str, Any]:
    """Return the unresolved config of the config groups that `arguments` choose."""
    groups = [path.name for path in CONFIG_DIRECTORY.iterdir() if path.is_dir()]
    choices = [entry.split(",")[0] for entry in arguments if entry.partition("=")[0] in groups]
    GlobalHydra.instance().clear()
    with enable_file_source(None), initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        try:
            config = compose("config", choices)
        except HydraException:  # A choice from the user's own config directory.
            config = compose("config")
    container: Any = OmegaConf.to_container(config)
    return container


def _list_sibling_keys(key: str, config: dict[str, Any]) -> list[str]:
    """Return the keys of the deepest section of `config` on the path to `key`."""
    section, prefix = config, ""
    for part in key.split(".")[:-1]:
        if not isinstance(section.get(part), dict):
            break
        section, prefix = section[part], f"{prefix}{part}."
    keys = [f"{prefix}{name}" for name in section if name != "_target_"]
    return keys if prefix else [*keys, "experiment"]
