"""A run's directory: its name, and reading and writing its config, status and results."""

import copy
import csv
import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml

from isarlab.errors import InputError
from isarlab.io.files import write_atomically, write_json, write_text
from isarlab.io.migrations import RUN_FORMAT_VERSION, drop_ignored_trainer_arguments, migrate_config

LOADER_SETTINGS = {
    "batch_size": ("training.batch_size", "optimizer.scenes"),
    "workers": ("hardware.workers",),
}
"""A DataModule's keywords, and the settings that each one overrides."""
_ARCHIVE_NAME = "superseded"
_EXAMPLE_IMAGE_NAMES = ("reference", "zero_filled", "estimate")
# The files and subdirectories that belong to one run.
_CONTENT_NAMES = (
    "config.yaml",
    "status.json",
    "metrics.json",
    "samples.csv",
    "images.png",
    "images.npz",
    "weights.safetensors",
    "checkpoints",
    "curves",
    "tests",
    "tensorboard",
    "wandb_id.txt",
    "stages.json",
    "stages.png",
)
# Bytes of a directory name before its digest. Windows limits a whole path to 260 characters.
_MAX_PREFIX_LENGTH = 100
# Components of a path that every run has, and that therefore identify none.
_GENERIC_PATH_PARTS = ("weights.safetensors", "checkpoints", "last.ckpt", "..")
_DIGEST_LENGTH = 8  # Hexadecimal digits.


@dataclass(frozen=True)
class RunDirectory:
    """The directory of one run. Its properties are the paths of files, which need not exist."""

    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def figure(self) -> Path:
        return self.path / "images.png"

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    def is_unused(self) -> bool:
        """Whether the directory holds none of a run's files."""
        return not any((self.path / name).exists() for name in _CONTENT_NAMES)

    def has_outputs(self) -> bool:
        """Whether the directory holds a checkpoint, weights or metrics."""
        return any(path.exists() for path in (self.checkpoint, self.weights, self.metrics))

    def has_all_results(self, expects_weights: bool) -> bool:
        """Whether each result file of a finished run exists and is not empty."""
        paths = [self.metrics, self.figure, self.path / "images.npz"]
        if expects_weights:
            paths.append(self.weights)
        return all(path.exists() and path.stat().st_size for path in paths)

    def archive_contents(self) -> Path:
        """Move the run's files into a new `superseded/N`, which reports skip. Return that path."""
        candidates = (self.path / _ARCHIVE_NAME / str(number) for number in count(1))
        archive = next(path for path in candidates if not path.exists())
        archive.mkdir(parents=True)
        for name in _CONTENT_NAMES:
            if (self.path / name).exists():
                (self.path / name).rename(archive / name)
        return archive

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.config, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def read_config(self) -> dict[str, Any]:
        """Return the config that ran, in the current format. It has `model` and `data` sections."""
        try:
            config = dict(yaml.safe_load(self.config.read_text(encoding="utf-8")))
            return migrate_config(config | {key: dict(config[key]) for key in ("model", "data")})
        except (OSError, ValueError, TypeError, KeyError, AttributeError, yaml.YAMLError):
            raise InputError(f"{self.path} holds no run: its config.yaml cannot be read") from None

    def write_status(self, status: str, **details: Any) -> None:
        """`status` is "running", "finished" or "failed". A killed run stays "running"."""
        content = {"format_version": RUN_FORMAT_VERSION, "status": status, **details}
        write_json(self.path / "status.json", content)

    def read_status(self) -> dict[str, Any]:
        """Return status.json. Its `status` is "new" if the file is missing or unreadable."""
        path = self.path / "status.json"
        try:
            content = dict(json.loads(path.read_bytes()))
            is_newer, _ = content["format_version"] > RUN_FORMAT_VERSION, content["status"]
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            return {"status": "new"}
        if is_newer:
            raise InputError(
                f"{path} was written by a newer isarlab: its format_version is "
                f"{content['format_version']}, and this release reads up to {RUN_FORMAT_VERSION}"
            )
        return content

    def write_results(
        self,
        means: dict[str, float],
        scores: dict[str, list[float]],
        examples: dict[int, dict[str, np.ndarray]],
    ) -> None:
        """Write metrics.json, samples.csv and images.npz.

        Args:
            means: each metric's mean over the test split.
            scores: each metric's value for every test sample.
            examples: by sample index, the images that `read_example` returns.
        """
        table = io.StringIO()
        rows = ((index, *row) for index, row in enumerate(zip(*scores.values(), strict=True)))
        csv.writer(table).writerows([("sample", *scores), *rows])
        write_text(self.path / "samples.csv", table.getvalue())
        images: dict[str, Any] = {
            _make_image_key(name, index): image
            for index, example in examples.items()
            for name, image in example.items()
        }
        with write_atomically(self.path / "images.npz") as temporary_path:
            np.savez(temporary_path, **images)
        write_json(self.metrics, means)

    def read_metrics(self) -> dict[str, float]:
        """Return each metric's mean over the test split."""
        return {key: float(value) for key, value in json.loads(self.metrics.read_bytes()).items()}

    def read_scores(self) -> dict[str, np.ndarray]:
        """Return each metric's values, (test samples,), or nothing if there is no samples.csv."""
        if not (path := self.path / "samples.csv").exists():
            return {}
        with path.open(encoding="utf-8", newline="") as file:
            columns = zip(*csv.reader(file), strict=True)
            return {name: np.array(values, dtype=float) for name, *values in columns}

    def read_example(self, index: int = 0) -> dict[str, np.ndarray]:
        """Return a test sample's complex `reference`, `zero_filled` and `estimate` images.

        The dict is empty if the run did not store sample `index`.
        """
        keys = {name: _make_image_key(name, index) for name in _EXAMPLE_IMAGE_NAMES}
        with np.load(self.path / "images.npz", allow_pickle=False) as images:
            return {name: images[key] for name, key in keys.items() if key in images}

    def read_curve(self, name: str) -> dict[int, float]:
        """Return the logged series `name` by step, joined over the segments of a resumed run."""
        series: dict[int, float] = {}
        paths = self.path.glob("curves/*/metrics.csv")
        # Sorting by length first puts version_10 after version_9.
        for path in sorted(paths, key=lambda path: (len(str(path)), path)):
            with path.open(encoding="utf-8", newline="") as file:
                rows = [row for row in csv.DictReader(file) if row.get(name) and row.get("step")]
            series |= {int(row["step"]): float(row[name]) for row in rows}
        return dict(sorted(series.items()))


def _make_image_key(name: str, index: int) -> str:
    return f"{name}_{index}" if index else name


def flatten_config(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each setting in a nested dict."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from flatten_config(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def merge_loader_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `config`, with `data.batch_size` and `data.workers` moved to the settings
    that they override."""
    config = copy.deepcopy(config)
    for name, keys in LOADER_SETTINGS.items():
        # A user's DataModule may give the keyword another meaning, such as a size for each split.
        if isinstance(config["data"].get(name), int | None):
            value = config["data"].pop(name, None)
            for section, setting in (key.split(".") for key in keys):
                if value is not None and setting in config.get(section, {}):
                    config[section][setting] = value
    return config


def normalize_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `config` for comparison, with only the values that take effect."""
    return merge_loader_settings(drop_ignored_trainer_arguments(config))


def get_cost_metrics(status: dict[str, Any]) -> dict[str, float]:
    """Return those of `parameters`, `flops` and `latency_ms` that a run's status.json has."""
    values = status | status.get("cost", {})
    return {name: values[name] for name in ("parameters", "flops", "latency_ms") if name in values}


def get_run_label(config: dict[str, Any]) -> str:
    """Return the run's `name`, or else its model's."""
    return str(config.get("name") or config["model"].get("name"))


def list_path_names(path: str) -> list[str]:
    """Return the components that can stand for `path` in a label, from the last to the first.

    The file's suffix is removed, and so are the names that all runs share.
    """
    # This class splits at the separators of every system.
    parsed = PureWindowsPath(path)
    parts = parsed.parts[1:] if parsed.anchor else parsed.parts
    names = [part for part in reversed(parts) if part not in _GENERIC_PATH_PARTS]
    if names and names[0] == parsed.name:
        names[0] = re.sub(r"(?<=.)\.[A-Za-z]\w*$", "", names[0])
    return names or [parsed.stem]


def make_directory_name(
    overrides: Sequence[str],
    parent: Path | None = None,
    max_length: int = _MAX_PREFIX_LENGTH,
    labels: Sequence[str] | None = None,
) -> str:
    """Return a readable prefix and a digest of `overrides`, as in "model-adn_ratio-0.25_3fa9c1d2".

    Args:
        overrides: what identifies the run, in any order.
        parent: if it has an entry with the same digest, that entry's name is returned.
        max_length: of the prefix in bytes. A label that does not fit is omitted, and never cut.
        labels: the text or "key=value" entries of the prefix; by default `overrides`.
    """
    text = "\n".join(sorted(overrides)).encode(errors="replace")
    digest = hashlib.sha256(text).hexdigest()[:_DIGEST_LENGTH]
    if parent is not None and (existing := next(parent.glob(f"*_{digest}"), None)):
        return existing.name
    words: list[str] = []
    for word in _make_directory_words(overrides if labels is None else labels):
        if word and len("_".join([*words, word]).encode()) <= max_length:
            words.append(word)
    return f"{'_'.join(words)}_{digest}"


def make_file_name_text(text: str) -> str:
    """Return `text` with a hyphen for each run of characters that a shell or a system reserves."""
    return re.sub(r"[^\w.-]+", "-", re.sub(r"^\W+|\W+$", "", text))


def _make_directory_words(labels: Sequence[str]) -> Iterator[str]:
    """Yield "ratio-0.25" for "data.ratio=0.25". Keys with the same last component stay whole."""
    entries = [label.partition("=") for label in labels]
    keys = [key.removesuffix("._target_") for key, _, _ in entries]
    endings = [key.rpartition(".")[2] for key in keys]
    for key, ending, (_, separator, value) in zip(keys, endings, entries, strict=True):
        if not separator:
            yield make_file_name_text(key)
            continue
        # With the key in front, a negative value keeps its sign.
        short_key = ending if endings.count(ending) == 1 else key
        yield make_file_name_text(f"{short_key}={value}")


def find_runs(directory: Path) -> list[RunDirectory]:
    """Return every run at or below `directory`, except the superseded ones, sorted by path."""
    paths = (status.parent for status in sorted(directory.rglob("status.json")))
    return [
        RunDirectory(path)
        for path in paths
        if _ARCHIVE_NAME not in path.relative_to(directory).parts
    ]
