"""The LightningModule that each model's `recipe` attribute names."""

from isarlab.errors import require_choice
from isarlab.training.bayesian import PriorNetModule
from isarlab.training.equilibrium import AdnDeqModule
from isarlab.training.pin import PinModule
from isarlab.training.supervised import ImagingModule

RECIPES: dict[str, type[ImagingModule]] = {
    "supervised": ImagingModule,
    "equilibrium": AdnDeqModule,
    "bayesian": PriorNetModule,
    "branches": PinModule,
}


def get_module_class(model: object) -> type[ImagingModule]:
    """Return the LightningModule class that trains `model`, which is a module or its class."""
    recipe = getattr(model, "recipe", "supervised")
    require_choice("recipe", recipe, RECIPES)
    return RECIPES[recipe]
