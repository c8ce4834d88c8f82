"""A mixture of scene types in clutter: the training data of the default model."""

from dataclasses import dataclass

import numpy as np
import torch

from isarlab.data.aircraft import AircraftDataModule
from isarlab.data.interval import Interval, NumberOrInterval
from isarlab.data.points import draw_point_scene
from isarlab.data.scene import Scene, make_complete_aperture
from isarlab.data.targets import CLOUD_POINT_COUNT, TargetSimulator
from isarlab.errors import require_number
from isarlab.physics.noise import add_noise
from isarlab.signal.fourier import conjugate_transpose
from isarlab.signal.power import compute_power
from isarlab.simulation.airframes import PointCloud, draw_airframe
from isarlab.simulation.speckle import draw_terrain_echo
from isarlab.simulation.vessels import draw_satellite, draw_ship

# An "ideal aircraft" has the default target settings and no clutter. A "terrain" scene is
# "clusters" on textured speckle.
_SCENE_PROBABILITIES = {
    "aircraft": 0.42,
    "ideal aircraft": 0.08,
    "ship": 0.08,
    "satellite": 0.08,
    "clusters": 0.1,
    "points": 0.12,
    "terrain": 0.12,
}
_SHAPE_GENERATORS = {"aircraft": draw_airframe, "ship": draw_ship, "satellite": draw_satellite}
# Probability that the scatterers of a "points" scene lie on pixel centers.
_ON_GRID_PROBABILITY = 0.7


@dataclass(eq=False, kw_only=True)
class MixedDataModule(AircraftDataModule):
    """Aircraft, ships, satellites, unstructured points, and terrain that fills every cell.

    Attributes:
        clutter_db: power of white clutter relative to the target's. The label includes it.
        turned_share: fraction of the scenes that are transposed, so that missing pulses simulate
            missing frequencies. It must be 0 unless the scenes are square.
        terrain_share: fraction of terrain scenes. The fraction of aircraft makes up the difference
            from the default.
    """

    clutter_db: NumberOrInterval = (-40, -10)
    turned_share: float = 0
    terrain_share: float = _SCENE_PROBABILITIES["terrain"]

    def prepare_scenes(self) -> None:
        super().prepare_scenes()
        is_square = self.shape[0] == self.shape[1]
        require_number("turned_share", self.turned_share, maximum=1 if is_square else 0)
        require_number("terrain_share", self.terrain_share, maximum=0.5)
        self.clutter_interval_db = Interval.from_setting(
            "clutter_db", self.clutter_db, minimum=-300, maximum=100
        )

    def make_scene(self, split: str, index: int, rng: np.random.Generator) -> Scene:
        scene_type = self._draw_scene_type(rng)
        scene = self._draw_target(scene_type, rng)
        if scene_type != "ideal aircraft":
            scene = self._add_clutter(scene, rng, has_terrain=scene_type == "terrain")
        if rng.random() < self.turned_share:
            return Scene(conjugate_transpose(scene.echo), conjugate_transpose(scene.label))
        return scene

    def _draw_scene_type(self, rng: np.random.Generator) -> str:
        probabilities = _SCENE_PROBABILITIES | {"terrain": self.terrain_share}
        probabilities["aircraft"] += _SCENE_PROBABILITIES["terrain"] - self.terrain_share
        return str(rng.choice(list(probabilities), p=list(probabilities.values())))

    def _draw_target(self, scene_type: str, rng: np.random.Generator) -> Scene:
        if scene_type == "points":
            density = 10 ** rng.uniform(-3, -1.4)
            on_grid = rng.random() < _ON_GRID_PROBABILITY
            return draw_point_scene(self.shape, density, on_grid, self.oversample, rng)
        if scene_type == "ideal aircraft":
            cloud = draw_airframe(CLOUD_POINT_COUNT, rng)
            return TargetSimulator().draw_scene(cloud, self.turntable, self.oversample, rng)
        if scene_type in _SHAPE_GENERATORS:
            cloud = _SHAPE_GENERATORS[scene_type](CLOUD_POINT_COUNT, rng)
            return self.simulator.draw_scene(cloud, self.turntable, self.oversample, rng)
        return self.simulator.draw_scene(
            _draw_clusters(rng), self.turntable, self.oversample, rng, length_scale=2
        )

    def _add_clutter(self, scene: Scene, rng: np.random.Generator, *, has_terrain: bool) -> Scene:
        target_power = float(compute_power(scene.echo).mean())
        clutter_power = target_power * 10 ** (self.clutter_interval_db.draw_uniform(rng) / 10)
        clutter = add_noise(torch.zeros_like(scene.echo), clutter_power, rng)
        if has_terrain:
            terrain = draw_terrain_echo(self.shape, rng)
            terrain_power = target_power * 10 ** rng.uniform(-0.7, 1)
            clutter += terrain * terrain_power**0.5
        image = make_complete_aperture(self.shape, self.oversample).least_norm(clutter[None])[0]
        return Scene(scene.echo + clutter, scene.label + image)


def _draw_clusters(rng: np.random.Generator) -> PointCloud:
    """Return about 20 to 2,000 points in a unit cube, from evenly spread to tightly clustered."""
    point_count = int(10 ** rng.uniform(1.3, 3.3))
    cluster_count = int(point_count ** rng.uniform(0.3, 1.3))
    centers = rng.choice(rng.uniform(-0.5, 0.5, (cluster_count, 3)), point_count)
    return np.asarray(centers + rng.normal(0, rng.uniform(0, 0.02), (point_count, 3)))
