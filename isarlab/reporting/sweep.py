"""The runs below a directory, grouped so that only the seeds differ within a group."""

import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from isarlab.errors import InputError
from isarlab.io.migrations import get_loss_name, infer_unrecorded_scoring
from isarlab.io.runs import (
    RunDirectory,
    find_runs,
    flatten_config,
    get_cost_metrics,
    normalize_config,
)
from isarlab.io.weights import find_shipped_weights
from isarlab.reporting.labels import (
    Label,
    format_entries,
    format_setting,
    make_short_labels,
    select_distinguishing_keys,
)

# Keys of `Run.settings`.
_RATIO_KEY = "data.ratio"
_SNR_KEY = "data.snr_db"
_TRAIN_PHASE_KEY = "data.train_phase_error"
SCORING_KEY = "test.scoring"
_SAMPLE_COUNT_KEY = "test.sample_count"
_SEED_KEYS = ("seed", "data.seed")
# The start of a method's label: `name`, or else `_make_default_family`.
_FAMILY_KEY = "test.family"
# Whether the run only tests shipped weights.
_SHIPPED_KEY = "test.is_shipped"
# Keys of `data` that belong to the method, and not to the test.
_TRAINING_DATA_KEYS = ("data.train_scenes", _TRAIN_PHASE_KEY)
# Prefixes of the keys whose absence is a value too.
_OPTIONAL_PREFIXES = ("trainer.", "training._target_", "weights")
# Keys and sections that `_find_varying_keys` skips.
_SKIPPED_KEYS = (
    *_SEED_KEYS,
    "hardware",
    "logger",
    "plugins",
    "stale",
    "test",
    "name",
    "model.name",
    "trained",
    "sha",
)
# Runs that differ in these are never averaged, though their configs may be the same.
_PROVENANCE_KEYS = (
    "plugins",
    "sha.plugins",
    "sha.weights",
    "sha.images",
    "trained.ratio",
    "trained.snr_db",
    "trained.pattern",
)


@dataclass(frozen=True)
class Run:
    """A stored run, as the report needs it.

    Attributes:
        status: "finished", "failed" or "unfinished". Only a finished run has `metrics`.
        settings: its config by dotted key, with its inputs' hashes under `sha` and the data
            settings that it was trained with under `trained`.
        error: why it has no result.
        explicit_keys: the keys that its command line sets.
        cost: the `cost` entry of its status.json.
    """

    directory: RunDirectory
    status: str
    settings: dict[str, Any]
    metrics: dict[str, float]
    error: str = ""
    explicit_keys: frozenset[str] = frozenset()
    cost: dict[str, Any] = field(default_factory=dict)

    @property
    def seed(self) -> Any:
        """The seed of the weights."""
        return self.settings.get("seed")

    @property
    def data_seed(self) -> Any:
        """The seed of the samples."""
        return self.settings.get("data.seed", self.seed)


@dataclass(frozen=True)
class RunGroup:
    """The runs of one method under one condition.

    Attributes:
        label: the method's `name` or model, and enough settings to distinguish it.
        scene_label: the data settings that vary, other than `ratio` and `snr_db`.
        family: the start of `label`, unless that was renamed as a whole.
        varying_keys: all settings that vary among the methods of this family.
        aliases: other texts by which the report's options can refer to the method.
    """

    label: Label
    scene_label: Label
    ratio: Any
    snr_db: Any
    runs: list[Run]
    family: str
    varying_keys: tuple[str, ...]
    aliases: tuple[str, ...]

    @property
    def method(self) -> str:
        """The label as text, as in "adn stages=7"."""
        return self.label.format_text()

    @property
    def scene(self) -> str:
        return self.scene_label.format_text()

    @property
    def model_name(self) -> str:
        return str(self.runs[0].settings.get("model.name", "unknown"))

    @property
    def finished_runs(self) -> list[Run]:
        return [run for run in self.runs if run.status == "finished"]

    @property
    def condition(self) -> str:
        return f"SNR {self.snr_db} dB, ratio {self.ratio} {self.scene}".strip()

    def count_runs(self, status: str) -> int:
        """The number of runs that have this `Run.status`."""
        return sum(run.status == status for run in self.runs)

    def summarize_metric(self, metric: str) -> tuple[float | None, float | None]:
        """The mean and the sample standard deviation over seeds; None where runs are too few."""
        values = [run.metrics[metric] for run in self.finished_runs if metric in run.metrics]
        mean = statistics.fmean(values) if values else None
        return mean, statistics.stdev(values) if len(values) > 1 else None

    def list_names(self) -> tuple[str, ...]:
        """The texts that refer to this method, from the most specific to the least."""
        original_family = self.runs[0].settings.get(_FAMILY_KEY, self.family)
        return self.method, *self.aliases, self.family, original_family, self.model_name

    def format_label(self, key: str, omitted_keys: Collection[str] = ()) -> str:
        """The value of `key` as text: "method", "data", "ratio", "snr_db" or a dotted setting.

        The first two are without the settings `omitted_keys`.
        """
        dimensions = {
            "method": self.label.format_text(omitted_keys),
            "data": self.scene_label.format_text(omitted_keys),
            "ratio": self.ratio,
            "snr_db": self.snr_db,
        }
        value = dimensions.get(key, self.runs[0].settings.get(key))
        return "-" if value is None else format_setting(value)


def read_sweep(directory: Path) -> list[RunGroup]:
    """Read and group all runs below `directory`. Raises `InputError` if there are none.

    The groups are sorted by scene, by falling SNR, by falling ratio and by method.
    """
    runs = [_read_run(run) for run in find_runs(directory)]
    if not runs:
        raise InputError(f"{directory} holds no runs: give the directory of a sweep")
    data_keys = _find_varying_keys(runs, for_test_data=True)
    # Runs on other files, or with other scoring or other samples, are in separate conditions.
    for key in ("sha.data", SCORING_KEY, _SAMPLE_COUNT_KEY):
        if _is_distinguishing(key, runs, data_keys):
            data_keys.append(key)
    condition_keys = [*data_keys, _RATIO_KEY, _SNR_KEY]
    scene_labels = make_short_labels("", [run.settings for run in runs], data_keys)
    scene_by_path = {run.directory.path: each for run, each in zip(runs, scene_labels, strict=True)}
    groups = []
    for family_runs in _partition_runs(runs, [_FAMILY_KEY]):
        for model_runs in _partition_runs(family_runs, ["model.name"]):
            keys = _find_method_keys(model_runs, condition_keys)
            is_only_model = len(model_runs) == len(family_runs)
            for label, method_runs in _label_methods(model_runs, keys, is_only_model):
                first = method_runs[0].settings
                family = first.get(_FAMILY_KEY, label.name)
                whole_keys = keys if is_only_model else ["model.name", *keys]
                whole_label = Label(family, format_entries(first, whole_keys))
                groups += [
                    RunGroup(
                        label,
                        scene_by_path[members[0].directory.path],
                        members[0].settings.get(_RATIO_KEY),
                        members[0].settings.get(_SNR_KEY),
                        _drop_duplicate_runs(members),
                        family=label.name,
                        varying_keys=tuple(keys),
                        aliases=(whole_label.format_text(),),
                    )
                    for members in _partition_runs(method_runs, condition_keys)
                ]
    return sorted(groups, key=_make_sort_key)


def _find_method_keys(runs: list[Run], condition_keys: list[str]) -> list[str]:
    """The settings that divide the `runs` of one model into methods."""
    keys = _find_varying_keys(runs, for_test_data=False)
    for key in _PROVENANCE_KEYS:
        if _is_distinguishing(key, runs, condition_keys + keys):
            keys.append(key)
    # Any other setting, such as the hardware, that distinguishes runs with the same seeds.
    for key in sorted({key for run in runs for key in run.settings} - {"stale", "name"}):
        if key.startswith(("test.", "sha.")):
            continue
        if _is_distinguishing(key, runs, [*condition_keys, *keys, *_SEED_KEYS]):
            keys.append(key)
    return keys


def _label_methods(
    runs: list[Run], keys: list[str], is_only_model: bool
) -> Iterator[tuple[Label, list[Run]]]:
    """Yield each method's label and runs, among the `runs` of one family and one model.

    Shipped weights differ from a new model in most settings, so they are labelled separately.
    """
    explicit_keys = {key for run in runs for key in run.explicit_keys}
    ranked_keys = sorted(keys, key=lambda key: key.removesuffix(".name") not in explicit_keys)
    for part in _partition_runs(runs, [_SHIPPED_KEY]):
        methods, first = _partition_runs(part, keys), part[0].settings
        settings_list = [method_runs[0].settings for method_runs in methods]
        name = first.get(_FAMILY_KEY, "unknown")
        shown_keys = select_distinguishing_keys(settings_list, ranked_keys)
        if len(part) < len(runs) and first.get(_SHIPPED_KEY):
            name += " (shipped)"
        elif len(part) < len(runs) and not shown_keys:
            # The one new method shows what its command changes.
            changed_keys = (key for key in keys if key in part[0].explicit_keys)
            shown_keys = [key for key in changed_keys if key.startswith("model.")][:1]
        shown_keys.sort(key=keys.index)
        if not is_only_model:
            shown_keys.insert(0, "model.name")
        yield from zip(make_short_labels(name, settings_list, shown_keys), methods, strict=True)


def _read_run(directory: RunDirectory) -> Run:
    settings: dict[str, Any] = {}
    try:
        status = directory.read_status()
        settings = _read_settings(directory, status)
        if status["status"] == "finished":
            directory.read_example()  # Raises if the images are unreadable.
            training = dict(status.get("training", {}))
            training.pop("loss_name", None)
            if "loss" in training:
                training[f"loss_{get_loss_name(settings, status)}"] = training.pop("loss")
            extra_metrics = {f"training_{name}": value for name, value in training.items()}
            if "validation" in status:
                extra_metrics["validation_error_db"] = status["validation"]["complex_error_db"]
            extra_metrics |= {
                key: value for key, value in get_cost_metrics(status).items() if value
            }
            # A user's metric keeps its name.
            metrics = extra_metrics | directory.read_metrics()
            keys = frozenset(
                re.sub(r"^[+~]+|=.*", "", each) for each in status.get("overrides", ())
            )
            return Run(directory, "finished", settings, metrics, "", keys, status.get("cost", {}))
    except Exception as error:  # One damaged run must not prevent the report.
        return Run(directory, "failed", settings, {}, f"its files cannot be read: {error}")
    if status["status"] == "failed":
        return Run(directory, "failed", settings, {}, str(status.get("error")))
    return Run(directory, "unfinished", settings, {}, "interrupted, or still running")


def _read_settings(directory: RunDirectory, status: dict[str, Any]) -> dict[str, Any]:
    """The `Run.settings` of the run in `directory`, whose status.json holds `status`."""
    config = normalize_config(directory.read_config())
    parent = RunDirectory(directory.path.parent.parent)
    hashes = dict(status.get("origin", {}).get("digests", {}))
    if directory.path.parent.name == "tests" and parent.weights.exists():
        parent_config = parent.read_config()
        config["trained"] = parent_config["data"]
        if target := parent_config.get("training", {}).get("_target_"):
            config["training"] = {"_target_": target}
        hashes.pop("weights", None)
    elif directory.weights.exists():
        config["trained"] = config["data"]
    settings = dict(
        flatten_config(config | {"sha": {kind: text[:6] for kind, text in hashes.items()}})
    )
    if isinstance(callbacks := config.get("callbacks"), dict):
        settings["callbacks.name"] = "+".join(sorted(callbacks)) or "none"
    settings[_TRAIN_PHASE_KEY] = config.get("trained", config["data"]).get("train_phase_error") or 0
    if settings.get("weights") is None:
        settings.pop("weights", None)
    is_untrained = "trained" not in config and settings.get("training.steps") == 0
    settings[_SHIPPED_KEY] = is_untrained and bool(find_shipped_weights(str(config.get("weights"))))
    settings[_FAMILY_KEY] = str(config.get("name") or _make_default_family(settings))
    settings[SCORING_KEY] = status.get("scoring") or infer_unrecorded_scoring(settings, status)
    # `trainer.limit_test_batches` shortens the test. Format 1 has no scores per sample.
    sample_count = len(directory.read_scores().get("psnr", ()))
    settings[_SAMPLE_COUNT_KEY] = sample_count or settings.get("data.test_scenes")
    return settings


def _make_default_family(settings: dict[str, Any]) -> str:
    """The shipped weights' name, or the model's with the class of a user's LightningModule."""
    if settings[_SHIPPED_KEY] and settings["weights"] != "default":
        return settings["weights"]
    class_name = str(settings.get("training._target_") or "").rpartition(".")[2]
    return f"{settings.get('model.name')} {class_name}".strip()


def _partition_runs(runs: list[Run], keys: Collection[str]) -> list[list[Run]]:
    """Split `runs` into lists that agree in all of `keys`."""
    parts = defaultdict(list)
    for run in runs:
        parts[tuple(format_setting(run.settings.get(key)) for key in keys)].append(run)
    return list(parts.values())


def _is_distinguishing(key: str, runs: list[Run], known_keys: Collection[str]) -> bool:
    """Whether `key` differs between any finished runs that agree in all of `known_keys`."""
    parts = _partition_runs([run for run in runs if run.status == "finished"], known_keys)
    return any(len(_partition_runs(part, [key])) > 1 for part in parts)


def _drop_duplicate_runs(runs: list[Run]) -> list[Run]:
    """Keep only the first finished run with each pair of seeds, so that a copy counts once."""
    copies = [
        run
        for part in _partition_runs([r for r in runs if r.status == "finished"], _SEED_KEYS)
        for run in part[1:]
    ]
    return [run for run in runs if not any(run is copy for copy in copies)]


def _find_varying_keys(runs: list[Run], for_test_data: bool) -> list[str]:
    """The keys whose values differ among runs with the same `name` in that config section.

    They are those of the test data if `for_test_data`, and otherwise those of the method.
    """
    values = defaultdict(set)
    optional = {
        key: None for run in runs for key in run.settings if key.startswith(_OPTIONAL_PREFIXES)
    }
    for run in runs:
        for key, value in (optional | run.settings).items():
            section = key.partition(".")[0]
            is_test_data = section == "data" and key not in _TRAINING_DATA_KEYS
            if is_test_data == for_test_data and not {key, section} & {
                *_SKIPPED_KEYS,
                _RATIO_KEY,
                _SNR_KEY,
            }:
                kind = None if key.endswith(".name") else run.settings.get(f"{section}.name")
                values[key, format_setting(kind)].add(format_setting(value))
    return list(dict.fromkeys(key for (key, _), seen in values.items() if len(seen) > 1))


def _make_sort_key(group: RunGroup) -> tuple[Any, ...]:
    def make_descending_key(value: Any) -> tuple[float, str]:
        return (
            (-value, "")
            if isinstance(value, int | float)
            else (float("inf"), format_setting(value))
        )

    # Numbers inside a name sort as numbers, so that 5 steps come before 10.
    words = re.split(r"(\d+(?:\.\d+)?)", group.method)
    method = [float(word) if index % 2 else word for index, word in enumerate(words)]
    return group.scene, make_descending_key(group.snr_db), make_descending_key(group.ratio), method
