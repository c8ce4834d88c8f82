"""Building a model by name, with its fast paths."""

from typing import Any

from torch import nn

import isarlab.models  # noqa: F401 (registers the built-in models)
from isarlab.errors import construct_from_settings, require_choice, require_flag, require_keys
from isarlab.fast.bayesian import FastPriorNet, FastSbl
from isarlab.fast.equilibrium import FastAdnDeq
from isarlab.fast.l1 import FastAdmm, FastFista
from isarlab.fast.layers import (
    FastAdmmNet,
    FastChannelAdapter,
    FastDnCNN,
    FastPiecewiseLinear,
    FastPriorCnn,
)
from isarlab.fast.module import AcceleratedModule
from isarlab.fast.precision import PRECISIONS, use_single_precision
from isarlab.models.registry import MODELS, get_defaults

# Keyed by the plain class, which is the accelerated class's last base.
_ACCELERATED_CLASSES: dict[type, type[AcceleratedModule]] = {
    accelerated_class.__bases__[-1]: accelerated_class
    for accelerated_class in (
        *(FastAdnDeq, FastPriorNet, FastSbl, FastFista, FastAdmm, FastAdmmNet),
        *(FastDnCNN, FastPriorCnn, FastChannelAdapter, FastPiecewiseLinear),
    )
}
# The keywords of `accelerate_model` that each model accepts as settings.
_SPEED_KEYS = {
    "adndeq": ("precision", "skip_empty_cells"),
    "priornet": ("precision", "skip_empty_cells"),
    "dnadmmnet": ("precision",),
}


def accelerate_model(
    model: nn.Module, precision: str = "auto", skip_empty_cells: bool = True
) -> nn.Module:
    """Return `model` with every module that has an accelerated class replaced by one.

    Submodules are replaced in their parents, and `model` itself may be replaced, so use the return
    value. Parameters and state-dict keys stay the same. A user's subclass is never replaced.

    Args:
        precision: of the CNN: "bfloat16", "float32", or "auto" for bfloat16 where it is native.
        skip_empty_cells: on a CPU, range cells that hold only noise get one common gain.
    """
    require_choice("precision", precision, PRECISIONS)
    require_flag("skip_empty_cells", skip_empty_cells)
    # A module that is registered under several names must stay one module.
    replacements: dict[nn.Module, nn.Module] = {}

    def replace_module(module: nn.Module) -> nn.Module:
        # `named_children` would skip such a module's second name.
        for name, child in list(module._modules.items()):
            if child is not None and (replacement := replace_module(child)) is not child:
                module.add_module(name, replacement)
        if (accelerated_class := _ACCELERATED_CLASSES.get(type(module))) is None:
            return module
        if module not in replacements:
            replacements[module] = accelerated_class(module, precision, skip_empty_cells)
        return replacements[module]

    return replace_module(model)


def get_model_defaults(name: str) -> dict[str, Any]:
    """Return the default of every setting of a model: its constructor's and its fast paths'."""
    speed_defaults = {key: get_defaults(accelerate_model)[key] for key in _SPEED_KEYS.get(name, ())}
    return get_defaults(MODELS[name]) | speed_defaults


@use_single_precision()
def build_model(name: str, **settings: Any) -> nn.Module:
    """Return a new, untrained model with its fast paths, given its registered name.

    `settings` are the keys of `get_model_defaults(name)`. A wrong one raises InputError.
    """
    if speed_keys := _SPEED_KEYS.get(name, ()):
        require_keys("model", settings, get_model_defaults(name))
    speed_settings = {key: settings.pop(key) for key in speed_keys if key in settings}
    plain = construct_from_settings(MODELS[name], "model", settings)
    model = construct_from_settings(accelerate_model, "model", {"model": plain, **speed_settings})
    vars(model)["built_from"] = (
        {"name": name} | get_model_defaults(name) | settings | speed_settings
    )
    return model
