"""The base class of the models that work on one fixed image grid."""

from abc import ABC, abstractmethod
from dataclasses import replace

from torch import Tensor, nn

from isarlab.errors import InputError, require_integer
from isarlab.models.estimate import Estimate
from isarlab.physics.aperture import MAX_OVERSAMPLE, require_aperture
from isarlab.physics.operator import Operator
from isarlab.signal.fourier import interpolate_image


class LearnedModel(nn.Module, ABC):
    """A model for the grid of `oversample`, on which it was trained. A subclass defines
    `reconstruct`. A model for `oversample=1` serves any finer grid by interpolation."""

    def __init__(self, oversample: int) -> None:
        super().__init__()
        require_integer("oversample", oversample, maximum=MAX_OVERSAMPLE)
        self.oversample = oversample

    @abstractmethod
    def reconstruct(self, echo: Tensor, operator: Operator) -> Estimate:
        """Return the estimate, in the echo's units, for an operator on the model's own grid."""

    def forward(self, echo: Tensor, operator: Operator) -> Estimate:
        if operator.oversample == self.oversample:
            return self.reconstruct(echo, operator)
        if self.oversample != 1:
            raise InputError(
                f"oversample={operator.oversample} is not allowed: these weights were trained "
                f"for oversample={self.oversample}"
            )
        aperture = require_aperture(operator, "interpolating to a finer grid")
        estimate = self.reconstruct(echo, replace(aperture, oversample=1))
        return replace(estimate, image=interpolate_image(estimate.image, aperture.oversample))
