"""Construction of the LightningModule that trains a run's model: isarlab's, or the user's."""

from dataclasses import replace
from typing import Any

import pytorch_lightning as pl
import torch
from torch import nn

from isarlab.data.loaders import Batching
from isarlab.data.module import SceneDataModule
from isarlab.errors import InputError, require_flag, require_integer, require_keys
from isarlab.experiments.config.components import ComponentFactory
from isarlab.experiments.config.schema import FIRST_ORDER_KEYS
from isarlab.experiments.config.training_class import LOOP_KEYS, list_keywords, list_training_keys
from isarlab.io.weights import Weights
from isarlab.models.registry import LOSSES
from isarlab.training.lbfgs import AdnModule
from isarlab.training.trainable import TrainableModule


def build_training_module(
    module_class: type[pl.LightningModule], config: dict[str, Any], model: nn.Module
) -> pl.LightningModule:
    """Return `module_class(model, ...)`, with the keywords that the resolved `config` has for it.

    The result has the attributes `model` and `batching`. A wrong setting raises InputError.
    """
    _check_training_settings(module_class, config, model)
    training, keywords = config["training"], list_keywords(module_class)
    settings = {key: training[key] for key in training if key in keywords and key not in LOOP_KEYS}
    module: Any
    if issubclass(module_class, AdnModule):
        module = ComponentFactory(config["optimizer"] | settings, "optimizer", module_class)(model)
    else:
        if "optimizer" in keywords:
            optimizer_settings = _build_optimizer_settings(config)
            settings |= {key: value for key, value in optimizer_settings.items() if key in keywords}
        module = ComponentFactory(settings, "training", module_class)(model)
    if getattr(module, "model", None) is not model:
        raise InputError(
            f"training._target_={training['_target_']} must keep its first argument, the model, "
            "in self.model: that module is saved and tested"
        )
    if not hasattr(module, "batching"):
        module.batching = Batching()
    if "batch_size" in training:
        require_integer("training.batch_size", training["batch_size"])
        module.batching = replace(module.batching, batch_size=training["batch_size"])
    # Fail before training if the weights cannot be serialized.
    Weights("", config["model"], model.state_dict(), {}).to_bytes()
    return module


def check_samples_per_process(
    module: pl.LightningModule, data: SceneDataModule, world_size: int
) -> None:
    """Raise InputError unless each process gets a training sample and a validation sample."""
    batching: Batching = getattr(module, "batching", data.batching)
    batch_size, batch_size_key = batching.batch_size, "training.batch_size"
    if not batching.is_streaming:
        batch_size = min(batch_size, data.count_scenes("train"))
        batch_size_key = "optimizer.scenes"
    require_integer(batch_size_key, batch_size, minimum=world_size)
    require_integer("data.validation_scenes", data.count_scenes("validation"), minimum=world_size)


def check_monitored_metrics(module: pl.LightningModule, callbacks: list[pl.Callback]) -> None:
    """Raise InputError if a callback monitors a `val/` metric, and `module` never validates."""
    if type(module).validation_step is not pl.LightningModule.validation_step:
        return
    for callback in callbacks:
        if (monitor := str(getattr(callback, "monitor", ""))).startswith("val/"):
            raise InputError(
                f"{type(callback).__name__} would do nothing: it monitors {monitor}, and "
                f"{type(module).__name__} has no validation_step"
            )


def get_loss_name(module: pl.LightningModule) -> str:
    """Return the label of the module's training loss in reports.

    That is the name of its class if the user wrote the step, which may not use `training.loss`.
    """
    steps = [getattr(module, name, None) for name in ("training_step", "compute_sample_losses")]
    has_built_in_step = all(step.__module__.startswith("isarlab.") for step in steps if step)
    if isinstance(module, TrainableModule) and has_built_in_step:
        return module.loss_name
    return type(module).__name__


def _check_training_settings(
    module_class: type[pl.LightningModule], config: dict[str, Any], model: nn.Module
) -> None:
    training = config["training"]
    require_keys("training", training, list_training_keys(module_class))
    if training["steps"] is not None or "max_epochs" not in config["trainer"]:
        require_integer("training.steps", training["steps"], minimum=0)
    require_integer("training.validate_every", training["validate_every"])
    require_flag("training.measure_memory", training["measure_memory"])
    has_registered_loss = "loss" in training and issubclass(module_class, TrainableModule)
    if has_registered_loss and training["loss"] not in LOSSES.list_names():
        names = ", ".join(LOSSES.list_names())
        raise InputError(f"training.loss={training['loss']} is not allowed: choose {names}")
    data_oversample = config["data"].get("oversample", 1)
    if (model_oversample := getattr(model, "oversample", data_oversample)) != data_oversample:
        raise InputError(
            f"data.oversample={data_oversample} is not allowed in training: this model learns on "
            f"the grid of oversample={model_oversample}, and can be tested on others with "
            "training.steps=0"
        )


def _build_optimizer_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Return the LightningModule's keywords for a first-order optimizer and its scheduler."""
    section = config["optimizer"]
    keywords = {key: value for key, value in section.items() if key not in FIRST_ORDER_KEYS}
    make_optimizer, make_scheduler = ComponentFactory(keywords, "optimizer"), None
    if "_target_" in config["scheduler"]:
        make_scheduler = ComponentFactory(config["scheduler"], "scheduler")
    # Constructing both on a dummy parameter validates their settings.
    dummy_optimizer = make_optimizer([nn.Parameter(torch.zeros(2, 2))])
    if make_scheduler is not None:
        make_scheduler(dummy_optimizer)
    clip_norm = section.get("clip_norm")
    return {"optimizer": make_optimizer, "scheduler": make_scheduler, "clip_norm": clip_norm}
