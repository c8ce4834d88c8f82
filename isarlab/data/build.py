"""The built-in DataModules by name."""

from typing import Any

from isarlab.data.aircraft import AircraftDataModule
from isarlab.data.measured import MeasuredDataModule, RecordingsDataModule
from isarlab.data.mixed import MixedDataModule
from isarlab.data.module import SceneDataModule
from isarlab.data.points import PointsDataModule
from isarlab.data.scatterers import ScatterersDataModule
from isarlab.data.shapenet import ShapeNetDataModule
from isarlab.errors import construct_from_settings, require_choice

DATA_MODULES: dict[str, type[SceneDataModule]] = {
    "aircraft": AircraftDataModule,
    "measured": MeasuredDataModule,
    "mixed": MixedDataModule,
    "points": PointsDataModule,
    "recordings": RecordingsDataModule,
    "scatterers": ScatterersDataModule,
    "shapenet": ShapeNetDataModule,
}


def build_data(name: str, seed: int = 0, **settings: Any) -> SceneDataModule:
    """Return `DATA_MODULES[name]` built with `settings`. An error names its key as `data.KEY`."""
    require_choice("data.name", name, DATA_MODULES)
    return construct_from_settings(DATA_MODULES[name], "data", settings | {"seed": seed})
