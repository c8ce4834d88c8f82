"""Overrides that repeat a stored run's test, for `isarlab evaluate` and `isarlab export`.

Only plain settings are read from a stored file: never its `plugins` or a `_target_`.
"""

import json
import re
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore

from isarlab.data.build import DATA_MODULES
from isarlab.errors import InputError
from isarlab.experiments.config.components import has_code_reference
from isarlab.experiments.config.file_source import CONFIG_DIRECTORY
from isarlab.experiments.config.overrides import (
    get_override_key,
    make_name_override,
    parse_config_directory,
    quote_value,
)
from isarlab.io.files import hash_files
from isarlab.io.migrations import drop_ignored_trainer_arguments
from isarlab.io.runs import RunDirectory, make_directory_name
from isarlab.io.weights import read_weights, resolve_weights_path

# For each section, the keys whose stored values a repeated test uses.
_REPEATED_KEYS = {
    "test": ("align", "radar_measures", "samples"),
    "trainer": ("precision", "limit_test_batches"),
}


def make_evaluation_overrides(source: str, arguments: list[str]) -> tuple[str, ...]:
    """Return the overrides that test `source` without training.

    `source` is a run's directory, a weights file or a shipped model's name. The user's own
    `arguments` take precedence over stored settings.
    """
    if not Path(source).is_dir():
        weights = read_weights(source)
        model_override = _make_model_override(weights.name, weights.settings, arguments)
        return model_override, f"weights={quote_value(source)}", "training.steps=0"
    run = RunDirectory(Path(source))
    config, status = run.read_config(), run.read_status()
    settings = dict(config["model"])
    name, weights_source = settings.pop("name"), _find_tested_weights(run, config, status)
    overrides = [
        _make_model_override(name, settings, arguments),
        *make_data_overrides(run, arguments),
        "training.steps=0",
        *([make_name_override(str(config["name"]))] if config.get("name") else []),
    ]
    if weights_source is None:
        option = _make_option_name(source)
        _store_node("stored_model", option, {"model": settings}, source)
        return *overrides, f"+stored_model={option}"
    # Only an override takes precedence over a weights file's settings, so each setting that the
    # run changed needs one.
    weights_settings = read_weights(weights_source).settings
    explicit_keys = set(map(get_override_key, arguments))
    for key, value in settings.items():
        if weights_settings.get(key, value) != value and f"model.{key}" not in explicit_keys:
            text = quote_value(value) if isinstance(value, str) else json.dumps(value)
            overrides.append(f"++model.{_validate_stored_name(key)}={text}")
    return *overrides, f"weights={quote_value(weights_source)}"


def make_data_overrides(run: RunDirectory, arguments: list[str]) -> tuple[str, ...]:
    """Return overrides for the run's seed, its test settings, and its data unless `arguments`
    choose other data."""
    config, paths = run.read_config(), run.read_status().get("origin", {}).get("paths", {})
    data, has_data_override = dict(config["data"]), "data" in map(get_override_key, arguments)
    name, target = data.pop("name", None), data.pop("_target_", "isarlab.")
    is_built_in = name in DATA_MODULES and str(target).startswith("isarlab.")
    if not (is_built_in or has_data_override):
        raise InputError(
            f"{run.path} used data of your own: name it again, as in -cd DIRECTORY data=NAME"
        )
    if data.get("seed") == config["seed"]:
        del data["seed"]
    for key in ("root", "path", "mask"):
        if (path := paths.get(f"data.{key}")) and Path(path).exists():
            data[key] = path
    config = drop_ignored_trainer_arguments(config)
    node: dict[str, Any] = {key: config[key] for key in ("seed", "autofocus") if key in config}
    for section, keys in _REPEATED_KEYS.items():
        settings = config.get(section, {})
        node[section] = {key: value for key, value in settings.items() if key in keys}
    # A user's DataModule is always named again, and then gets its stored settings.
    node["data"] = {} if is_built_in and has_data_override else data
    option = _make_option_name(str(run.path))
    _store_node("stored", option, node, str(run.path))
    return (f"+stored={option}",) if has_data_override else (f"data={name}", f"+stored={option}")


def _find_tested_weights(
    run: RunDirectory, config: dict[str, Any], status: dict[str, Any]
) -> str | None:
    """Return the path or shipped name of the weights that `run` tested, if it used any."""
    parent = RunDirectory(run.path.resolve().parent.parent)
    if run.path.resolve().parent.name == "tests" and parent.weights.exists():
        return str(parent.weights)
    if run.weights.exists():
        return str(run.weights)
    if run.checkpoint.exists() or status.get("training") or status["status"] != "finished":
        raise InputError(f"{run.path} has no weights: repeat its command to finish it")
    origin = status.get("origin", {})
    source = origin.get("paths", {}).get("weights", config.get("weights"))
    if source and (expected_digest := origin.get("digests", {}).get("weights")):
        # The run's settings may not suit other weights, such as those of a later release.
        path = resolve_weights_path(source)
        if path.is_file() and hash_files([path]) != expected_digest:
            raise InputError(
                f"the weights {source} have changed since {run.path} tested them: "
                f"run `isarlab evaluate {source}` with that run's data keys"
            )
    return source


def _make_model_override(name: str, settings: dict[str, Any], arguments: list[str]) -> str:
    """A plugin's model may have no config file, and then gets a node made from `settings`."""
    directories = filter(None, (CONFIG_DIRECTORY, parse_config_directory(arguments)))
    file_name = f"{_validate_stored_name(name)}.yaml"
    if any((directory / "model" / file_name).exists() for directory in directories):
        return f"model={name}"
    _store_node("model", f"stored_{name}", {"model": {"name": name, **settings}}, name)
    return f"model=stored_{name}"


def _validate_stored_name(name: Any) -> str:
    """Return `name` if it is safe as part of an override or a file name."""
    if not re.fullmatch(r"\w[\w.-]*", str(name), re.ASCII):
        raise InputError(
            f"the stored name {name!r} is not allowed: expected letters, digits, '_', '.' or '-'"
        )
    return name


def _make_option_name(source: str) -> str:
    """Return a config group option that is unique to the path `source`."""
    return "run" + make_directory_name([str(Path(source).resolve())], max_length=0)


def _store_node(group: str, option: str, node: dict[str, Any], source: str) -> None:
    if has_code_reference(node):
        raise InputError(f"{source} names code or variables in its settings: give them yourself")
    ConfigStore.instance().store(option, node, group, package="_global_")
