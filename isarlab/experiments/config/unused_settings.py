"""Detection of the settings that cannot affect a run, given its model, data and optimizer."""

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

import pytorch_lightning as pl
from torch import nn

from isarlab.experiments.config.components import find_target
from isarlab.experiments.config.overrides import OverrideKeys
from isarlab.experiments.config.schema import FIRST_ORDER_KEYS, LBFGS_KEYS, MODULE_KEYS
from isarlab.experiments.config.training_class import list_keywords, list_training_keys
from isarlab.io.runs import flatten_config
from isarlab.models.adn import Adn
from isarlab.models.denoisers import BUILT_IN_DENOISERS
from isarlab.training.lbfgs import AdnModule
from isarlab.training.pin import PinModule
from isarlab.training.supervised import ImagingModule

_TARGET_KEY = "training._target_"
# The keys that choose the LightningModule's class.
_CLASS_KEYS = ("model", _TARGET_KEY)
# For each optimizer keyword of a LightningModule, the config keys that have no effect without it.
_OPTIMIZER_CONFIG_KEYS = {
    "optimizer": ("optimizer", "scheduler"),
    "scheduler": ("scheduler", "optimizer.decay", "optimizer.decay_share"),
    "clip_norm": ("optimizer.clip_norm",),
}


class UnusedSetting(NamedTuple):
    """The dotted `key` has no effect for this `reason`, but would have with other values of
    `controlling_keys`."""

    key: str
    reason: str
    controlling_keys: tuple[str, ...] = ()


def find_unused_test_settings(
    config: dict[str, Any], model: nn.Module, override_keys: OverrideKeys
) -> Iterator[UnusedSetting]:
    """Yield the settings that have no effect, whether or not the run trains."""
    data, model_settings, explicit_keys = config["data"], config["model"], override_keys.explicit
    if data.get("mask"):
        for key in ("ratio", "pattern", "one_mask"):
            yield UnusedSetting(f"data.{key}", "data.mask gives the mask", ("data.mask",))
    elif data.get("pattern") == "complete" and data.get("ratio") != 1:
        yield UnusedSetting("data.ratio", "pattern=complete keeps every sample", ("data.pattern",))
    if not config["test"].get("recording"):
        yield UnusedSetting("test.masks", "it is for test.recording", ("test.recording", "model"))
    if not isinstance(model, Adn) and config["test"].get("stages"):
        yield UnusedSetting("test.stages", "it is for adn", ("model",))
    if "scale" in explicit_keys and "experiment" not in explicit_keys:
        yield UnusedSetting("scale", "it is for the papers' experiments")
    if "variant" in explicit_keys:
        yield UnusedSetting("variant", "only an experiment's file chooses it")
    model_name = model_settings["name"]
    if model_name == "adndeq" and model_settings.get("solver", "anderson") != "anderson":
        yield UnusedSetting("model.momentum", "it is for solver=anderson", ("model.solver",))
    if model_name in ("adndeq", "dnadmmnet"):
        yield from _find_unused_denoiser_settings(model_settings.get("denoiser", "dncnn"))


def _find_unused_denoiser_settings(denoiser: str) -> Iterator[UnusedSetting]:
    keys = [] if denoiser in BUILT_IN_DENOISERS else ["width", "precision", "skip_empty_cells"]
    if denoiser != "dncnn":
        keys.append("depth")
    reason = f"denoiser={denoiser} takes +model.denoiser_settings.KEY=VALUE"
    for key in keys:
        yield UnusedSetting(f"model.{key}", reason, ("model.denoiser",))


def find_unused_training_settings(
    config: dict[str, Any],
    model: nn.Module,
    module_class: type[pl.LightningModule],
    override_keys: OverrideKeys,
) -> Iterator[UnusedSetting]:
    """Yield the settings that `module_class` and the optimizer do not read in training `model`."""
    training, model_name = config["training"], config["model"]["name"]
    yield from _find_unused_optimizer_settings(config, module_class)
    if issubclass(module_class, ImagingModule) and not module_class.uses_strips(model):
        reason = f"{model_name} trains on whole scenes"
        yield UnusedSetting("training.strip_cells", reason, _CLASS_KEYS)
    if issubclass(module_class, PinModule):
        reason = f"{model_name} has a loss of its own, which needs no labels"
        yield UnusedSetting("training.loss", reason, _CLASS_KEYS)
    # An unknown key is an error elsewhere, unless it may be for another class of the sweep.
    optional_keys = (
        training if _TARGET_KEY in override_keys.swept else (*MODULE_KEYS, "equilibrium")
    )
    accepted_keys = list_training_keys(module_class)
    for key in [key for key in optional_keys if key not in accepted_keys]:
        reason = f"{module_class.__name__} has no keyword {key}"
        if key == "equilibrium" and "_target_" not in training:
            reason = "it is for adndeq"
        yield UnusedSetting(f"training.{key}", reason, (*_CLASS_KEYS, "optimizer"))
    gradient = dict(flatten_config(training)).get("equilibrium.gradient")
    if "equilibrium" in accepted_keys and gradient != "damped":
        yield UnusedSetting(
            "training.equilibrium.damping",
            "it is for gradient=damped",
            ("training.equilibrium.gradient",),
        )


def _find_unused_optimizer_settings(
    config: dict[str, Any], module_class: type[pl.LightningModule]
) -> Iterator[UnusedSetting]:
    controlling_keys = ("optimizer", *_CLASS_KEYS)
    if issubclass(module_class, AdnModule):
        reason = "optimizer=lbfgs takes full-batch steps on optimizer.scenes whole scenes"
        keys = [f"optimizer.{key}" for key in ("lr", "beta2", *FIRST_ORDER_KEYS)]
        for key in (*keys, "scheduler", "training.batch_size", "training.strip_cells"):
            yield UnusedSetting(key, reason, controlling_keys)
        return
    keywords = list_keywords(module_class)
    for keyword, config_keys in _OPTIMIZER_CONFIG_KEYS.items():
        for key in config_keys if keyword not in keywords else ():
            reason = f"{module_class.__name__} has no keyword {keyword}"
            yield UnusedSetting(key, reason, (_TARGET_KEY,))
    if "optimizer" not in keywords:
        return
    # A model's config file may set these for its default optimizer.
    parameters = inspect.signature(find_target(config["optimizer"], "optimizer")).parameters
    for key in {"beta2", *LBFGS_KEYS} - set(parameters):
        yield UnusedSetting(f"optimizer.{key}", "this optimizer has no such key", controlling_keys)
    if config["scheduler"].get("name") != "step":
        for key in ("decay", "decay_share"):
            yield UnusedSetting(f"optimizer.{key}", "it is for scheduler=step", ("scheduler",))
