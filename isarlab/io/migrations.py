"""Conversion of what earlier releases stored to the form that the current code reads.

Readers call these functions, so the rest of the package handles one form only. Each function
returns current content unchanged.

    weights format 1   priornet has no learned factor on its error bars
    weights format 2   priornet has one network
    weights format 3   current
    run format 1       no `origin` or `overrides` in status.json, no samples.csv, no run record in
                       the checkpoint, and no `scheduler` section in config.yaml
    run format 2       current

Stored configs name classes by `_target_`, and all of those classes are still at their original
paths. Moving one requires a conversion here, and a stored file in `tests/stored`.
"""

import copy
from typing import Any

from torch import Tensor

WEIGHTS_FORMAT_VERSION = 3
RUN_FORMAT_VERSION = 2

# For each model, the values that reproduce its behavior from before it had these settings.
_IMPLIED_MODEL_SETTINGS: dict[str, dict[str, Any]] = {
    "priornet": {"gap_stages": 0, "finish": False},  # Added in 0.4.0.
    "admm": {"fineness": 1},  # Added in 0.5.0.
    "sl0": {"fineness": 1},  # Added in 0.5.0.
    "adndeq": {"coverage_exponent": 1},  # Added after 0.8.0.
}
# The output channel of priornet's CNN from which weights format 2 derives a factor on `std`.
_STD_FACTOR_CHANNEL = 12
# Run format 1 identifies an optimizer by its name alone.
_OPTIMIZER_TARGETS = {
    "adam": "isarlab.training.optimizers.Adam",
    "muon": "isarlab.training.optimizers.Muon",
}
# Models without parameters, for which run format 1 stores training settings that had no effect.
_UNTRAINED_MODELS = (
    "rd",
    "fista",
    "admm",
    "reweighted",
    "sl0",
    "omp",
    "iaa",
    "sbl",
    "adn_untrained",
)
# Arguments of `pl.Trainer` that releases up to 0.7.0 accepted and ignored, whatever their value.
_IGNORED_TRAINER_ARGUMENTS = (
    "default_root_dir",
    "enable_autolog_hparams",
    "enable_checkpointing",
    "limit_predict_batches",
    "model_registry",
)


def migrate_model_settings(model_name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Return a model's stored constructor keywords, plus those that were added later."""
    implied = _IMPLIED_MODEL_SETTINGS.get(model_name, {})
    return settings | {key: value for key, value in implied.items() if key not in settings}


def migrate_tensors(
    model_name: str, tensors: dict[str, Tensor], format_version: int
) -> dict[str, Tensor]:
    """Return the state dict of a weights file of `format_version`, in the current format."""
    if format_version > 1 or model_name != "priornet":
        return tensors
    # An output of zero gives a factor of 1.
    last_layer = {key: tensors[key].clone() for key in ("cnn.last.weight", "cnn.last.bias")}
    for tensor in last_layer.values():
        tensor[_STD_FACTOR_CHANNEL] = 0
    return tensors | last_layer


def migrate_provenance(provenance: dict[str, Any]) -> dict[str, Any]:
    """Return the provenance of stored weights, with the seed of their data split."""
    if not isinstance(data := provenance.get("data"), dict):
        return provenance
    return provenance | {"data": _add_split_seed(data, provenance.get("seed", 0))}


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a run's stored config, with the settings that its release left implicit.

    `config` must have the sections `model` and `data`.
    """
    config = copy.deepcopy(config)
    model = config["model"]
    # `isarlab score` stores only a name, which the user may choose to equal a built-in model's.
    if len(model) > 1:
        config["model"] = migrate_model_settings(str(model.get("name")), model)
    config["data"] = _add_split_seed(config["data"], config.get("seed", 0))
    if "scheduler" not in config:
        _migrate_format_1_config(config)
    return config


def _add_split_seed(data: dict[str, Any], run_seed: int) -> dict[str, Any]:
    """Before 0.4.0, the run's seed determined the split of ShapeNet."""
    if data.get("name") == "shapenet" and "split_seed" not in data:
        return data | {"split_seed": run_seed}
    return data


def _migrate_format_1_config(config: dict[str, Any]) -> None:
    """Convert `config` to run format 2, in place."""
    if config["model"].get("name") in _UNTRAINED_MODELS and "training" in config:
        config |= {"training": {"steps": 0}, "optimizer": {}}
    data, optimizer = config["data"], config.get("optimizer", {})
    if "seed" in config:
        data.setdefault("seed", config["seed"])
    if data.get("pattern") == "complete":
        data["ratio"] = 1
    if optimizer.get("name") in _OPTIMIZER_TARGETS:
        optimizer["_target_"] = _OPTIMIZER_TARGETS[optimizer["name"]]
        decay = {key: optimizer[key] for key in ("decay", "decay_share") if key in optimizer}
        config["scheduler"] = {"name": "step", **decay}
    if equilibrium := config.get("training", {}).get("equilibrium"):
        equilibrium.setdefault("gradient", "damped")


def drop_ignored_trainer_arguments(config: dict[str, Any]) -> dict[str, Any]:
    """Return `config` without the Trainer arguments that had no effect up to 0.7.0.

    New runs reject these arguments, but a stored run and its command may still contain them.
    """
    if not isinstance(trainer := config.get("trainer"), dict):
        return config
    ignored = set(_IGNORED_TRAINER_ARGUMENTS)
    if trainer.get("limit_test_batches") == 0:
        ignored.add("limit_test_batches")
    if not trainer.get("gradient_clip_val"):
        ignored.add("gradient_clip_algorithm")
    return config | {"trainer": {key: trainer[key] for key in trainer if key not in ignored}}


def get_run_record(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Return the record that a run stores in its checkpoint under "isarlab".

    A checkpoint of run format 1, or from a user's own Trainer, has none. Its record then states
    only that the training time so far is unknown.
    """
    return checkpoint.get("isarlab") or {"training": {"unknown_seconds": True}}


def infer_unrecorded_scoring(settings: dict[str, Any], status: dict[str, Any]) -> str:
    """Return "aligned" or "plain" for a run whose `status` has no `scoring`.

    `settings` is the run's config by dotted key, with "sha.images" if `isarlab score` made the run.
    Up to 0.7.0, images were aligned only under `autofocus`, and never by `isarlab score`. For a run
    that has not finished, the result is the scoring that it will get.
    """
    is_aligned = settings.get("autofocus", False) not in (False, "false")
    if status["status"] != "finished":
        is_aligned |= bool(settings.get("data.phase_error") or settings.get("test.align"))
    return "aligned" if is_aligned and "sha.images" not in settings else "plain"


def get_loss_name(settings: dict[str, Any], status: dict[str, Any]) -> str | None:
    """Return the name of a run's training loss: the one in `status`, or else the configured one.

    `settings` is the run's config by dotted key.
    """
    return status.get("training", {}).get("loss_name", settings.get("training.loss"))
