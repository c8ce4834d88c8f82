"""isarlab's LightningModules and DataModules, which work under any `pl.Trainer`.

Example:
    pl.Trainer(max_epochs=1).fit(AdnDeqModule(), AircraftDataModule(ratio=0.1))
"""

from isarlab.data.aircraft import AircraftDataModule
from isarlab.data.measured import MeasuredDataModule, RecordingsDataModule
from isarlab.data.mixed import MixedDataModule
from isarlab.data.module import SceneDataModule
from isarlab.data.points import PointsDataModule
from isarlab.data.scatterers import ScatterersDataModule
from isarlab.data.scene import Scene
from isarlab.data.shapenet import ShapeNetDataModule
from isarlab.training.bayesian import PriorNetModule
from isarlab.training.equilibrium import AdnDeqModule
from isarlab.training.lbfgs import AdnModule
from isarlab.training.pin import PinModule
from isarlab.training.supervised import ImagingModule

__all__ = [
    "AdnDeqModule",
    "AdnModule",
    "AircraftDataModule",
    "ImagingModule",
    "MeasuredDataModule",
    "MixedDataModule",
    "PinModule",
    "PointsDataModule",
    "PriorNetModule",
    "RecordingsDataModule",
    "ScatterersDataModule",
    "Scene",
    "SceneDataModule",
    "ShapeNetDataModule",
]
