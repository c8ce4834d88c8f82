"""The config's defaults, read from the Python signatures so that each is defined once.

A file in `conf/` lists one of these nodes, such as `/python/model/adn`, in its `defaults`, and
holds only the values that it changes.
"""

import json
from dataclasses import MISSING, fields
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins

from isarlab.data.build import DATA_MODULES
from isarlab.factory import get_model_defaults
from isarlab.models.registry import MODELS, get_defaults
from isarlab.training.equilibrium import EquilibriumSettings
from isarlab.training.lbfgs import AdnModule
from isarlab.training.optimizers import Adam, Muon
from isarlab.training.recipes import get_module_class
from isarlab.training.schedules import Cosine, StepDecay
from isarlab.training.supervised import ImagingModule

MODULE_KEYS = ("loss", "batch_size", "strip_cells")
"""Keys of the `training` section that are keywords of the LightningModule."""
LBFGS_KEYS = ("history", "tolerance", "scenes")
"""Keys of the `optimizer` section under `optimizer=lbfgs`."""
FIRST_ORDER_KEYS = ("clip_norm", "decay", "decay_share")
"""Keys of the `optimizer` section that the LightningModule and `scheduler=step` read."""
_OPTIMIZERS = {"adam": Adam, "muon": Muon}


def register_defaults() -> None:
    """Store the `python/...` nodes in Hydra's ConfigStore."""
    training = _select_defaults(ImagingModule, MODULE_KEYS)
    training |= {"equilibrium": get_defaults(EquilibriumSettings), "_target_": None}
    optimizer = _select_defaults(ImagingModule, FIRST_ORDER_KEYS) | get_defaults(StepDecay)
    _store_node("base", training=training, optimizer=optimizer)
    for name, model_class in MODELS.entries.items():
        if model_class.__module__.startswith("isarlab."):
            model = {"name": name, **get_model_defaults(name)}
            if "oversample" in model:
                model["oversample"] = "${oc.select:data.oversample,1}"
            training = _select_defaults(get_module_class(model_class), MODULE_KEYS)
            _store_node(f"model/{name}", model=model, training=training)
    for name, data_class in DATA_MODULES.items():
        data = _make_section(name, data_class) | _get_data_defaults(data_class)
        _store_node(f"data/{name}", data=data | {"seed": "${seed}"})
    for name, optimizer_class in _OPTIMIZERS.items():
        optimizer = _make_section(name, optimizer_class) | get_defaults(optimizer_class)
        _store_node(f"optimizer/{name}", optimizer=optimizer)
    lbfgs = {"name": "lbfgs", **_select_defaults(AdnModule, LBFGS_KEYS)}
    _store_node("optimizer/lbfgs", optimizer=lbfgs)
    cosine = _make_section("cosine", Cosine) | get_defaults(Cosine)
    _store_node("scheduler/cosine", scheduler=cosine)
    _set_optuna_failure_rate()


def is_built_in_optimizer(target: object) -> bool:
    """Whether `target` is the `_target_` of one of isarlab's optimizers."""
    return any(target == _get_target_path(optimizer) for optimizer in _OPTIMIZERS.values())


def _set_optuna_failure_rate() -> None:
    """Make a search continue after failed trials, by default."""
    Plugins.instance()  # The plugin scan stores the configs of the installed sweepers.
    if "optuna.yaml" in ConfigStore.instance().list("hydra/sweeper"):
        sweeper = ConfigStore.instance().load("hydra/sweeper/optuna.yaml").node
        sweeper.max_failure_rate = 1.0
        ConfigStore.instance().store("optuna", sweeper, "hydra/sweeper")


def _get_data_defaults(data_class: type) -> dict[str, Any]:
    return {
        field.name: field.default if field.default_factory is MISSING else field.default_factory()
        for field in fields(data_class)
        if field.name not in ("batch_size", "workers")
    }


def _get_target_path(target: type) -> str:
    return f"{target.__module__}.{target.__qualname__}"


def _make_section(name: str, target: type) -> dict[str, Any]:
    return {"name": name, "_target_": _get_target_path(target)}


def _select_defaults(factory: type, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in get_defaults(factory).items() if key in keys}


def _store_node(path: str, **sections: dict[str, Any]) -> None:
    group, _, name = f"python/{path}".rpartition("/")
    # The round trip through JSON converts tuples to lists.
    ConfigStore.instance().store(name, json.loads(json.dumps(sections)), group, package="_global_")
