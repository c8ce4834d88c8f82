"""Resuming: whether a directory holds the requested run, and how much of it remains."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from filelock import FileLock, Timeout

import isarlab
from isarlab.errors import InputError
from isarlab.experiments.config.components import has_code_reference
from isarlab.experiments.config.overrides import get_override_key, set_nested_value
from isarlab.experiments.config.schema import is_built_in_optimizer
from isarlab.experiments.job import Job
from isarlab.io.checkpoints import read_checkpoint
from isarlab.io.migrations import get_run_record, migrate_config
from isarlab.io.runs import RunDirectory, flatten_config, normalize_config

# Prefixes of the keys that may change when a run is resumed, since its results do not depend on
# them. The Trainer's arguments among them choose the hardware, or are rejected on other hardware.
_CHANGEABLE_PREFIXES = (
    "hardware.",
    "logger.",
    "name",
    "stale",
    "test.cost_samples",
    "test.recording",
    "test.grid",
    "test.masks",
    "trainer.accelerator",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.strategy",
    "trainer.sync_batchnorm",
)
# Raising one of these extends a run.
_BUDGET_KEYS = ("training.steps", "trainer.max_epochs")
# Config groups whose files set keys outside a section of the group's name.
_GLOBAL_GROUPS = {"model", "experiment", "scale"}
# For each digest in `origin`, its name in messages.
_INPUT_DESCRIPTIONS = {
    "isarlab": "isarlab's code",
    "plugins": "your code",
    "weights": "the weights file",
    "data": "the data",
}


class ResumeAction(Enum):
    RUN = auto()  # Start the run, or continue it from its checkpoint.
    SKIP = auto()  # It has finished.
    RESTART = auto()  # It is stale: archive it, and start from the beginning.


@dataclass(frozen=True)
class StoredRun:
    """The run that a directory holds. `origin` and `overrides` are None if it has no record of
    them, as in run format 1."""

    config: dict[str, Any]
    origin: dict[str, Any] | None
    overrides: list[str] | None


@contextmanager
def lock_directory(directory: RunDirectory) -> Iterator[None]:
    """Hold the directory's lock within the block. Raises InputError if another run holds it."""
    lock = FileLock(directory.path / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{directory.path} is in use by another run: choose another directory"
        ) from None
    try:
        yield
    finally:
        lock.release()


def read_stored_run(directory: RunDirectory) -> StoredRun | None:
    """Return the run in `directory`, or None if a new run would overwrite nothing of value."""
    status = directory.read_status()
    if not directory.has_outputs() and (status["status"] != "new" or not directory.config.exists()):
        return None
    overrides = status.get("overrides")
    # Training would continue from the checkpoint, so its record takes precedence.
    if status["status"] != "finished" and directory.checkpoint.exists():
        record = get_run_record(read_checkpoint(directory.checkpoint))
        if "config" in record:
            return StoredRun(migrate_config(record["config"]), record["origin"], overrides)
    try:
        return StoredRun(directory.read_config(), status.get("origin"), overrides)
    except InputError:
        raise InputError(
            f"{directory.path} holds files of no known run: choose another directory"
        ) from None


def restore_stored_settings(
    composed: dict[str, Any], stored: StoredRun, job: Job
) -> tuple[dict[str, Any], list[str]]:
    """Return a copy of `composed` with the values that `stored` ran with, and the changed keys.

    Defaults differ between releases, so the command that began a run may now compose another
    config. The stored values replace those that the command does not choose. Under the same
    release a difference is an edit by the user, and is left for `choose_resume_action` to reject.

    A stored file never selects code: only `_target_`s of built-in optimizers are restored.
    """
    config, stored_config = copy.deepcopy(composed), normalize_config(stored.config)
    origin, chosen_keys = stored.origin or {}, _find_chosen_keys(stored, job)
    if not _GLOBAL_GROUPS.isdisjoint(chosen_keys):
        return config, []

    def can_restore(key: str) -> bool:
        if origin.get("version") == isarlab.__version__ and key not in origin.get("restored", ()):
            return False
        is_chosen = any(f"{key}.".startswith(f"{chosen}.") for chosen in chosen_keys)
        return not is_chosen and not key.startswith(_CHANGEABLE_PREFIXES)

    current_values, restored_keys = dict(flatten_config(composed)), []
    for key, value in flatten_config(stored_config):
        if key not in current_values or value == current_values[key] or not can_restore(key):
            continue
        if key in _BUDGET_KEYS and (not value or _is_extension(value, current_values[key])):
            continue
        if not _can_select_code(key, value):
            set_nested_value(config, key, value)
            restored_keys.append(key)
    return config, restored_keys


def _can_select_code(key: str, value: Any) -> bool:
    if key == "optimizer._target_":
        return not is_built_in_optimizer(value)
    return key == "plugins" or key.endswith("_target_") or has_code_reference(value)


def _find_chosen_keys(stored: StoredRun, job: Job) -> set[str]:
    """Return the keys and sections whose values the command, and not a default, determines."""
    explicit_keys = job.override_keys.explicit
    chosen_keys = {key for key in explicit_keys if "." in key}
    if stored.overrides is None:
        # The original command is unknown, so these keys must identify the run.
        names = {f"{group}.name" for group in ("model", "data", *explicit_keys)}
        return chosen_keys | names | {"seed", "weights", "autofocus"}
    return chosen_keys | set(map(get_override_key, set(stored.overrides) ^ set(job.overrides)))


def choose_resume_action(
    job: Job,
    stored: StoredRun | None,
    config: dict[str, Any],
    origin: dict[str, Any],
    needs_training: bool,
) -> ResumeAction:
    """Compare the `stored` run with the job's resolved `config` and its `origin`.

    Raises InputError if the settings differ, or if the run is stale and `stale` is "refuse".
    """
    if stored is None:
        return ResumeAction.RUN
    directory = job.directory
    old, new = (dict(flatten_config(normalize_config(each))) for each in (stored.config, config))
    old_digests = stored.origin["digests"] if stored.origin else {}
    is_same_code = old_digests.get("isarlab") == origin["digests"]["isarlab"]
    changed_keys = [key for key in old | new if _has_changed(key, old, new, is_same_code, job)]
    extended_keys = [
        key
        for key in changed_keys
        if key in _BUDGET_KEYS and _is_extension(old.get(key), new.get(key))
    ]
    if conflicts := [key for key in changed_keys if key not in extended_keys]:
        key = conflicts[0]
        raise InputError(
            f"{directory.path} holds a run whose {', '.join(conflicts)} differs "
            f"({key}={old.get(key)} there, and {new.get(key)} now): choose another directory"
        )
    is_finished = (
        directory.read_status()["status"] == "finished"
        and not extended_keys
        and directory.has_all_results(needs_training)
    )
    stale_inputs = _find_stale_inputs(stored.origin, origin, is_finished)
    if stale_inputs and config["stale"] == "refuse":
        raise InputError(
            f"{directory.path} holds a run from before a change in {' and '.join(stale_inputs)}: "
            "add stale=redo to run it again, or stale=keep to accept it"
        )
    if stale_inputs and config["stale"] == "redo":
        return ResumeAction.RESTART
    return ResumeAction.SKIP if is_finished else ResumeAction.RUN


def _is_extension(old_budget: Any, new_budget: Any) -> bool:
    are_numbers = isinstance(old_budget, int | float) and isinstance(new_budget, int | float)
    return are_numbers and 0 < old_budget < new_budget


def _has_changed(
    key: str, old: dict[str, Any], new: dict[str, Any], is_same_code: bool, job: Job
) -> bool:
    if key.startswith(_CHANGEABLE_PREFIXES):
        return False
    if key in old and key in new:
        return old[key] != new[key]
    # A key that only one config has is a change if the user set it. Otherwise a later release
    # added or removed it.
    return (
        is_same_code
        or key.startswith(("callbacks.", "trainer.", "training._target_"))
        or (key in new and key in job.override_keys.explicit and not job.parent_weights)
    )


def _find_stale_inputs(
    stored_origin: dict[str, Any] | None, origin: dict[str, Any], is_finished: bool
) -> list[str]:
    """An unfinished run may continue under later isarlab code, but never on other inputs."""
    digests = origin["digests"]
    if stored_origin is None:
        # With no stored digests, the user's own files cannot be verified.
        is_used = {"plugins": "plugins" in digests, "weights": "weights" in origin["paths"]}
        kinds = [kind for kind in is_used if is_used[kind] and is_finished]
        return [f"{_INPUT_DESCRIPTIONS[kind]}, perhaps" for kind in kinds]
    return [
        description
        for kind, description in _INPUT_DESCRIPTIONS.items()
        if (is_finished or kind != "isarlab")
        and stored_origin["digests"].get(kind) != digests.get(kind)
    ]
