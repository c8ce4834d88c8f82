"""DataModules that simulate targets on the turntable: the base class, and parametric aircraft."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from isarlab.data.module import SceneDataModule
from isarlab.data.scene import Scene, Size, parse_size
from isarlab.data.targets import CLOUD_POINT_COUNT, TargetSimulator, make_turntable
from isarlab.errors import construct_from_settings
from isarlab.models.registry import get_defaults
from isarlab.simulation.airframes import draw_airframe


@dataclass(eq=False, kw_only=True)
class TurntableDataModule(SceneDataModule):
    """Provides `shape`, `turntable` and `simulator` to a subclass's `make_scene`.

    Attributes:
        size: of each echo, a number or [frequencies, pulses].
        target: keywords of `TargetSimulator`.
        radar: keywords of `make_turntable`.
    """

    size: Size = 256
    target: dict[str, Any] = field(default_factory=lambda: get_defaults(TargetSimulator))
    radar: dict[str, Any] = field(default_factory=lambda: get_defaults(make_turntable))

    def prepare_scenes(self) -> None:
        self.shape = parse_size(self.size)
        turntable = construct_from_settings(make_turntable, "data.radar", self.radar)
        self.turntable = replace(turntable, shape=self.shape)
        self.simulator = construct_from_settings(TargetSimulator, "data.target", self.target)


@dataclass(eq=False, kw_only=True)
class AircraftDataModule(TurntableDataModule):
    """Parametric aircraft, with a new random airframe in each scene."""

    def make_scene(self, split: str, index: int, rng: np.random.Generator) -> Scene:
        cloud = draw_airframe(CLOUD_POINT_COUNT, rng)
        return self.simulator.draw_scene(cloud, self.turntable, self.oversample, rng)
