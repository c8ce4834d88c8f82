"""The class of the LightningModule that trains a run's model, and the keywords that it accepts."""

import inspect
from itertools import takewhile
from typing import Any

import pytorch_lightning as pl
from torch import nn

from isarlab.errors import InputError
from isarlab.experiments.config.components import find_target
from isarlab.experiments.config.schema import LBFGS_KEYS
from isarlab.training.lbfgs import AdnModule
from isarlab.training.recipes import get_module_class

LOOP_KEYS = ("steps", "validate_every", "measure_memory")
"""Keys of the `training` section that configure the Trainer, and not the LightningModule."""
# Keywords of a LightningModule that the `optimizer` and `scheduler` sections determine.
_FIRST_ORDER_KEYWORDS = ("optimizer", "scheduler", "clip_norm", "lr")
_VARIADIC_KINDS = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def find_training_class(config: dict[str, Any], model: nn.Module) -> type[pl.LightningModule]:
    """Return the class that `training._target_` names, or else the one for the optimizer and the
    model's `recipe`. Raises InputError if that class cannot use the optimizer."""
    is_lbfgs = config["optimizer"].get("name") == "lbfgs"
    if (target_path := config["training"].get("_target_")) is None:
        if is_lbfgs and getattr(model, "recipe", None) in ("equilibrium", "branches"):
            raise InputError("optimizer=lbfgs is not allowed with this model: choose adam")
        return AdnModule if is_lbfgs else get_module_class(model)
    target = find_target(config["training"], "training")
    if not (isinstance(target, type) and issubclass(target, pl.LightningModule)):
        raise InputError(
            f"training._target_={target_path} is not allowed: expected a subclass of "
            "pytorch_lightning.LightningModule, such as one of isarlab.lightning.ImagingModule"
        )
    if issubclass(target, AdnModule) and not is_lbfgs:
        raise InputError(f"training._target_={target_path} is an AdnModule: add optimizer=lbfgs")
    if is_lbfgs and "optimizer" in list_keywords(target):
        raise InputError(
            f"optimizer=lbfgs is not allowed with training._target_={target_path}, which is not "
            "an AdnModule: add optimizer=adam"
        )
    return target


def list_keywords(module_class: type[pl.LightningModule]) -> list[str]:
    """Return the names of the constructor's keywords, without the model.

    A constructor with `**keywords` is assumed to pass them to its base class.
    """
    names = []
    for base in takewhile(lambda base: base is not pl.LightningModule, module_class.__mro__):
        if constructor := vars(base).get("__init__"):
            parameters = list(inspect.signature(constructor).parameters.values())
            # The first two parameters are `self` and the model.
            names += [p.name for p in parameters[2:] if p.kind not in _VARIADIC_KINDS]
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                break
    return list(dict.fromkeys(names))


def list_training_keys(module_class: type[pl.LightningModule]) -> list[str]:
    """Return the keys that the `training` section may have for `module_class`."""
    keywords, optimizer_keywords = list_keywords(module_class), list[str]()
    if issubclass(module_class, AdnModule):
        optimizer_keywords += LBFGS_KEYS
    elif "optimizer" in keywords:
        optimizer_keywords += _FIRST_ORDER_KEYWORDS
    own_keywords = [name for name in keywords if name not in optimizer_keywords]
    return list(dict.fromkeys([*LOOP_KEYS, "batch_size", *own_keywords, "_target_"]))
