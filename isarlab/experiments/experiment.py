"""The objects that a config describes, built and validated before any work starts."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from isarlab.data.directory import DirectoryDataModule
from isarlab.data.module import SceneDataModule
from isarlab.errors import InputError, construct_from_settings
from isarlab.experiments.config.components import (
    ComponentFactory,
    find_data_class,
    is_scene_data_module,
)
from isarlab.experiments.config.extra_tests import TestSettings
from isarlab.experiments.config.overrides import OverrideKeys
from isarlab.experiments.config.resolve_config import ResolvedConfig, resolve_config
from isarlab.experiments.config.trainer_arguments import (
    build_trainer_arguments,
    check_batch_fraction,
    check_full_batch_arguments,
    check_single_profiler,
    describe_unused_monitors,
)
from isarlab.experiments.job import Job
from isarlab.experiments.launchers.hardware import Hardware
from isarlab.experiments.tracking.loggers import Tracking
from isarlab.experiments.training_module import (
    build_training_module,
    check_monitored_metrics,
    check_samples_per_process,
)
from isarlab.io.weights import Weights
from isarlab.motion.autofocus.methods import resolve_autofocus_method
from isarlab.training.lbfgs import AdnModule
from isarlab.training.scoring import ScoringModule

_SAMPLING_KEYS = {"data.ratio", "data.snr_db", "data.pattern", "data.mask"}


@dataclass(frozen=True)
class Experiment:
    """Everything that a run needs.

    Attributes:
        config: the resolved config.
        module: validates and tests the model at the end of the run, however it was trained.
        training_module: trains the same model; None if the run only tests.
        trainer_arguments: the user's keywords for `pl.Trainer`, except those that `hardware` took.
        callbacks: those of the `callbacks` section.
        weights: the starting weights, if there are any.
        extra_tests: the config of each extra test, by its labels.
        notes: messages about settings that the run ignores.
    """

    config: dict[str, Any]
    module: ScoringModule
    training_module: pl.LightningModule | None
    data: pl.LightningDataModule
    hardware: Hardware
    tracking: Tracking
    trainer_arguments: dict[str, Any]
    callbacks: list[pl.Callback]
    weights: Weights | None
    extra_tests: dict[tuple[str, ...], dict[str, Any]]
    notes: list[str]

    @property
    def needs_training(self) -> bool:
        return self.training_module is not None

    def describe_training(self) -> dict[str, Any]:
        """Return the data and the recipe for a weights file's `provenance`, with no local paths."""
        data = dict(self.config["data"])
        data.pop("root", None)
        data.pop("_target_", None)
        if data.get("mask"):
            data["mask"] = Path(data["mask"]).name
        recipe = {key: self.config[key] for key in ("training", "optimizer", "scheduler", "seed")}
        provenance = {"data": data, **recipe}
        if hashes := _hash_member_names(self.data, "train") | _get_training_hashes(self.weights):
            provenance["trained_on"] = sorted(hashes)
        return provenance


def build_experiment(composed: dict[str, Any], job: Job) -> Experiment:
    """Build the objects of the config that Hydra `composed`. A wrong setting raises InputError."""
    resolved = resolve_config(composed, job.override_keys, job.parent_weights)
    config = resolved.config
    trainer_arguments = build_trainer_arguments(config["trainer"])
    hardware = construct_from_settings(Hardware, "hardware", config["hardware"])
    hardware = hardware.extract_trainer_arguments(trainer_arguments)
    tracking = Tracking(config["logger"])
    test_settings = construct_from_settings(TestSettings, "test", config["test"])
    data = build_data_module(config["data"], hardware.worker_count)
    _check_data(data, resolved, job.override_keys)
    if isinstance(data, SceneDataModule):
        check_batch_fraction("limit_val_batches", trainer_arguments, len(data.val_dataloader()))
        check_batch_fraction("limit_test_batches", trainer_arguments, len(data.test_dataloader()))

    module, training_module = ScoringModule(resolved.model), None
    if resolved.training_class is not None:
        training_module = build_training_module(resolved.training_class, config, resolved.model)
        if isinstance(data, SceneDataModule):
            check_samples_per_process(training_module, data, hardware.world_size)
    if isinstance(training_module, AdnModule):
        check_full_batch_arguments(trainer_arguments)
    if config["training"].get("measure_memory"):
        check_single_profiler(trainer_arguments)
    for scorer in (module, training_module):
        if isinstance(scorer, ScoringModule):
            scorer.autofocus = resolve_autofocus_method(config["autofocus"])
            scorer.align = test_settings.align
            scorer.seed = config["seed"]
    module.radar_measures = test_settings.radar_measures
    module.example_indices = {0, *test_settings.samples}
    callbacks = [
        ComponentFactory(section, f"callbacks.{name}", dirpath=job.directory.checkpoint.parent)()
        for name, section in _list_callback_sections(config["callbacks"])
        if training_module is not None
    ]
    if training_module is not None:
        check_monitored_metrics(training_module, callbacks)
    return Experiment(
        config=config,
        module=module,
        training_module=training_module,
        data=data,
        hardware=hardware,
        tracking=tracking,
        trainer_arguments=trainer_arguments,
        callbacks=callbacks,
        weights=resolved.weights,
        extra_tests=_collect_extra_tests(test_settings, config),
        notes=resolved.notes + describe_unused_monitors(trainer_arguments, callbacks),
    )


def build_data_module(section: dict[str, Any], worker_count: int = 0) -> pl.LightningDataModule:
    """Instantiate the `data` section. Only a SceneDataModule gets `worker_count`."""
    data_class = find_data_class(section)
    defaults = {"workers": worker_count} if is_scene_data_module(data_class) else {}
    return ComponentFactory(section, "data", data_class, **defaults)()


def _check_data(
    data: pl.LightningDataModule, resolved: ResolvedConfig, override_keys: OverrideKeys
) -> None:
    if isinstance(data, SceneDataModule):
        data.make_sample("test", 0)
    if getattr(data, "has_own_gaps", False) and (keys := override_keys.explicit & _SAMPLING_KEYS):
        raise InputError(f"{min(keys)} would do nothing: these echoes have gaps of their own")
    if _get_training_hashes(resolved.weights) & _hash_member_names(data, "test"):
        raise InputError(
            f"the test split of data.root={resolved.config['data']['root']} holds files that these "
            "weights were trained on: use the data.root and data.split_seed of their run"
        )


def _hash_member_names(data: pl.LightningDataModule, split: str) -> set[int]:
    """Return the CRC-32 of the name of each file or shape in `split`."""
    members = data.members[split] if isinstance(data, DirectoryDataModule) else []
    return {zlib.crc32(member.name.encode(errors="replace")) for member in members}


def _get_training_hashes(weights: Weights | None) -> set[int]:
    return set(weights.provenance.get("trained_on", ())) if weights else set()


def _list_callback_sections(section: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """`section` is one callback with its `_target_`, or holds a named section for each."""
    sections = [("", section)] if "_target_" in section else list(section.items())
    if not all(isinstance(value, dict | None) for _, value in sections):
        raise InputError("callbacks holds a section for each callback, with its _target_")
    return [(name, value) for name, value in sections if value]


def _collect_extra_tests(
    test_settings: TestSettings, config: dict[str, Any]
) -> dict[tuple[str, ...], dict[str, Any]]:
    """Validate each distinct test config that differs from `config`, and index it by its labels."""
    extra_tests, seen = {}, [config | {"test": None}]
    for labels, test_config in test_settings.generate_configs(config):
        if (model := test_config["model"]) != config["model"]:
            # Configs that differ only in unused model settings are duplicates.
            without_weights = test_config | {"weights": None, "data": {"name": "points"}}
            used_keys = resolve_config(without_weights, OverrideKeys()).config["model"]
            test_config["model"] = {key: model[key] for key in model if key in used_keys}
        if test_config | {"test": None} not in seen:
            build_data_module(test_config["data"])
            extra_tests[labels] = test_config
            seen.append(test_config | {"test": None})
    return extra_tests
