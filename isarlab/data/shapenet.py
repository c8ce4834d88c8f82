"""Turntable scenes from a local copy of ShapeNet."""

import zlib
from dataclasses import dataclass

import numpy as np

from isarlab.data.aircraft import TurntableDataModule
from isarlab.data.directory import DirectoryDataModule
from isarlab.data.scene import Scene
from isarlab.data.targets import AXIS_ORDERS, CLOUD_POINT_COUNT
from isarlab.errors import require_choice, require_integer
from isarlab.io.shapes import AIRPLANE_SYNSET, Shape, find_shapes, read_points
from isarlab.simulation.airframes import PointCloud


@dataclass(eq=False, kw_only=True)
class ShapeNetDataModule(DirectoryDataModule, TurntableDataModule):
    """The meshes or point clouds of one ShapeNet category, by default the airplanes.

    Attributes:
        synset: the category's ShapeNet identifier.
        label: the category's number in HDF5 files.
        up: the shapes' vertical axis: "x", "y" or "z".
    """

    synset: str | int = AIRPLANE_SYNSET
    label: int = 0
    up: str = "y"

    def prepare_scenes(self) -> None:
        super().prepare_scenes()
        require_choice("up", self.up, AXIS_ORDERS)
        require_integer("label", self.label, minimum=0)
        # An unquoted synset is parsed as an integer, which drops its leading zero.
        synset = str(self.synset).zfill(8)
        shapes = find_shapes(self.require_root_directory("ShapeNet shapes"), synset, self.label)
        suffixes = ".obj, .off, .ply, .stl, .pts, .xyz, .txt, .npy or .h5"
        self.split_members(shapes, f"shapes of synset {self.synset}, in {suffixes} files")
        # Every file is read here, so that an invalid one fails before training starts.
        self.clouds = {shape: self._read_cloud(shape) for shape in self.list_members()}

    def make_scene(self, split: str, index: int, rng: np.random.Generator) -> Scene:
        cloud = self.clouds[self.get_member(split, index)]
        return self.simulator.draw_scene(cloud, self.turntable, self.oversample, rng)

    def _read_cloud(self, shape: Shape) -> PointCloud:
        """Return surface points with +z up. The shape's name seeds their sampling."""
        rng = np.random.default_rng(zlib.crc32(shape.name.encode(errors="replace")))
        return read_points(shape, CLOUD_POINT_COUNT, rng)[:, AXIS_ORDERS[self.up]]
