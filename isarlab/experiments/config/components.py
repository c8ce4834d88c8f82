"""Instantiation of config sections by `_target_`, with errors that name the section."""

import inspect
import json
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning_fabric.utilities.exceptions import MisconfigurationException

from isarlab.data.build import DATA_MODULES
from isarlab.data.module import SceneDataModule
from isarlab.errors import InputError, construct_from_settings, require_choice, require_keys
from isarlab.experiments.config.plugins import is_user_file


def find_target(section: dict[str, Any], section_name: str) -> Callable[..., Any]:
    """Import and return the callable that `section["_target_"]` names, without calling it."""
    if "_target_" not in section:
        raise InputError(f"{section_name} needs a _target_: the class to build")
    target = section["_target_"]
    try:
        return instantiate({"_target_": target, "_partial_": True}).func
    except InstantiationException as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"{section_name}._target_={target} is not found: {cause}") from None


def find_data_class(section: dict[str, Any]) -> Callable[..., Any]:
    """Return the DataModule class of the `data` section, by its `_target_` or else its `name`."""
    if "_target_" in section:
        return find_target(section, "data")
    require_choice("data.name", section.get("name"), DATA_MODULES)
    return DATA_MODULES[section["name"]]


def is_scene_data_module(target: Callable[..., Any]) -> bool:
    """Whether `target` is `SceneDataModule` or a subclass."""
    return isinstance(target, type) and issubclass(target, SceneDataModule)


class ComponentFactory:
    """A section's target with its settings bound. A call passes further arguments to it.

    The keys are validated on construction, before the target is called. The key `name` only
    labels the section, unless the target has such a parameter.

    Args:
        section: the target's keywords.
        section_name: the section's dotted key, for error messages.
        target: the callable to use in place of `section["_target_"]`.
        defaults: keywords for a target that has such a parameter, if `section` has no value for it.
    """

    def __init__(
        self, section: dict[str, Any], section_name: str, target: Any = None, **defaults: Any
    ) -> None:
        self.target = target or find_target(section, section_name)
        self.section_name = section_name
        parameters = inspect.signature(self.target).parameters
        self.settings = {key: value for key, value in defaults.items() if key in parameters}
        for key, value in section.items():
            is_label = key in ("_target_", "_partial_") or (key == "name" and key not in parameters)
            if not is_label and not (value is None and key in self.settings):
                self.settings[key] = instantiate_targets(value)
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            require_keys(section_name, self.settings, parameters)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        target = partial(self.target, *arguments)
        try:
            return construct_from_settings(target, self.section_name, self.settings | keywords)
        except (TypeError, ValueError, MisconfigurationException) as error:
            # An error in the user's own code keeps its traceback.
            innermost_frame = traceback.extract_tb(error.__traceback__)[-1]
            if isinstance(error, InputError) or is_user_file(innermost_frame.filename):
                raise
            raise InputError(f"{self.section_name}: {' '.join(str(error).split())}") from None


def instantiate_targets(value: Any) -> Any:
    """Instantiate a dict that has a `_target_`, or each such item of a list; keep other values."""
    if isinstance(value, list):
        return list(map(instantiate_targets, value))
    if isinstance(value, dict) and "_target_" in value:
        return instantiate(value, _convert_="all")
    return value


def has_code_reference(value: Any) -> bool:
    """Whether `value` contains a `_target_` or an interpolation, at any depth.

    Such a value must not be used if it comes from a stored file.
    """
    text = json.dumps(value, default=str)
    return '"_target_"' in text or "${" in text
