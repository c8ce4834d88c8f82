"""The `test` section, and the extra tests that it requests: on a recording, and over a grid."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from isarlab.errors import InputError, require_flag, require_integer
from isarlab.experiments.config.overrides import set_nested_value
from isarlab.io.download import SOURCES, get_cache_directory
from isarlab.io.runs import flatten_config

# The keys of `data` that a test on a recording inherits from its run.
_CONDITION_KEYS = ("ratio", "snr_db", "pattern", "phase_error", "oversample", "seed")
_GRID_SECTIONS = ("data", "model", "autofocus")


@dataclass(frozen=True)
class TestSettings:
    """The `test` section. `conf/config.yaml` describes each key."""

    radar_measures: bool
    samples: list[int]
    recording: str | None
    grid: dict[str, Any]
    stages: bool = False
    masks: int = 1
    align: bool = False
    cost_samples: int = 0

    def __post_init__(self) -> None:
        require_flag("radar_measures", self.radar_measures)
        require_flag("stages", self.stages)
        require_flag("align", self.align)
        require_integer("masks", self.masks)
        require_integer("cost_samples", self.cost_samples, minimum=0)
        if not isinstance(self.samples, list):
            raise InputError(f"samples={self.samples} is not allowed: use a list such as [0,5]")
        for index in self.samples:
            require_integer("samples", index, minimum=0)
        if not isinstance(self.grid, dict):
            raise InputError(f"grid={self.grid} is not allowed: use {{data:{{ratio:[0.5,0.1]}}}}")
        for key, values in flatten_config(self.grid):
            if key.split(".")[0] not in _GRID_SECTIONS or not isinstance(values, list):
                raise InputError(f"test.grid.{key} must be a list, for data, model or autofocus")

    def generate_configs(
        self, config: dict[str, Any]
    ) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
        """Yield each extra test's labels and its config, which is derived from the run's `config`.

        The labels are the recording's file name, and `key=value` for each key of the grid.
        """
        base = config | {"test": config["test"] | {"recording": None, "grid": {}, "stages": False}}
        recording_labels = []
        if self.recording is not None:
            path = self._find_recording()
            base["data"] = {
                "name": "measured",
                "path": str(path),
                **{key: config["data"][key] for key in _CONDITION_KEYS if key in config["data"]},
                "validation_scenes": 1,
                "test_scenes": self.masks,
            }
            recording_labels = [path.name]
        grid = dict(flatten_config(self.grid))
        for values in product(*grid.values()):
            test_config = copy.deepcopy(base)
            for key, value in zip(grid, values, strict=True):
                set_nested_value(test_config, key, value)
            yield (*recording_labels, *map("{}={}".format, grid, values)), test_config

    def _find_recording(self) -> Path:
        name = str(self.recording)
        if name not in SOURCES:
            return Path(name).expanduser()
        path = get_cache_directory() / SOURCES[name].file_name
        if not path.exists():
            raise InputError(
                f"test.recording={name} is not in the cache: run `isarlab fetch {name}`, or set it "
                "to a file, or to null"
            )
        return path
