"""Turntable scenes from files that list scatterer positions and amplitudes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from isarlab.data.aircraft import TurntableDataModule
from isarlab.data.directory import DirectoryDataModule
from isarlab.data.module import SPLITS
from isarlab.data.scene import Scene
from isarlab.data.targets import AXIS_ORDERS, TargetSimulator
from isarlab.errors import require_choice, require_keys
from isarlab.io.shapes import Shape, read_scatterers
from isarlab.models.registry import get_defaults

_SUFFIXES = (".xyz", ".csv", ".tsv", ".txt", ".npy")
# Keys of `data.target` that do not apply, because the file specifies those quantities.
_UNUSED_TARGET_KEYS = ("density", "length_m", "complex_amplitudes", "spread_db")
_TARGET_DEFAULTS = {
    key: value
    for key, value in get_defaults(TargetSimulator).items()
    if key not in _UNUSED_TARGET_KEYS
}


@dataclass(eq=False, kw_only=True)
class ScatterersDataModule(DirectoryDataModule, TurntableDataModule):
    """Scatterer lists, each simulated in a random orientation.

    A file has rows of x, y and z in meters from the center of rotation, an amplitude, and
    optionally a phase in radians. A header may specify another order and other units. If `root` is
    one file, all splits use that target.

    Attributes:
        up: the files' vertical axis: "x", "y" or "z".
    """

    up: str = "z"
    target: dict[str, Any] = field(default_factory=_TARGET_DEFAULTS.copy)

    def prepare_scenes(self) -> None:
        require_keys("data.target", self.target, _TARGET_DEFAULTS)
        require_choice("up", self.up, AXIS_ORDERS)
        super().prepare_scenes()
        if self.root is not None and (path := Path(str(self.root)).expanduser()).is_file():
            self.set_members({split: [Shape(f"{path.name} ({split})", path)] for split in SPLITS})
        else:
            self.split_members(self.find_files(_SUFFIXES, "scatterer lists"), "scatterer lists")
        self.scatterers = {member: read_scatterers(member.path) for member in self.list_members()}

    def make_scene(self, split: str, index: int, rng: np.random.Generator) -> Scene:
        positions, amplitudes = self.scatterers[self.get_member(split, index)]
        positions = self.simulator.draw_orientation(rng).apply(positions[:, AXIS_ORDERS[self.up]])
        turntable = self.simulator.draw_rotation_rate(self.turntable, rng)
        return self.simulator.simulate_scene(positions, amplitudes, turntable, self.oversample, rng)
