"""What every model returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from isarlab.physics.aperture import Aperture


@dataclass(frozen=True)
class Estimate:
    """A batch of images in the echo's units. Fields that a model does not compute are None.

    Attributes:
        image: complex, (batch, *operator.image_shape).
        converged: bool, (batch,); false where a solver ran out of steps.
        steps: solver steps taken, (batch,).
        residual: the solver's last relative change, (batch,).
        noise_power: noise per complex echo sample, (batch,).
        std: RMS error of each pixel, shaped like the image.
        stages: in training, the image after each stage; the last is `image`.
    """

    image: Tensor
    converged: Tensor | None = None
    steps: Tensor | None = None
    residual: Tensor | None = None
    noise_power: Tensor | None = None
    std: Tensor | None = None
    stages: Sequence[Tensor] = ()

    @classmethod
    def concatenate(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """Join estimates with the same fields along the batch axis. `stages` is dropped, unless
        there is only one part."""
        if len(parts) == 1:
            return parts[0]
        names = [name for name, value in vars(parts[0]).items() if isinstance(value, Tensor)]
        fields: dict[str, Any] = {
            name: torch.cat([getattr(part, name) for part in parts]) for name in names
        }
        return cls(**fields)

    def scale_by(self, unit: Tensor) -> "Estimate":
        """Return the estimate for the echo multiplied by `unit`, complex (batch, 1, 1)."""
        magnitude, noise_power = unit.abs(), self.noise_power
        if noise_power is not None:
            # The square of a very large or small unit would overflow or underflow in float32.
            noise_power = noise_power.flatten() * magnitude.flatten().double() ** 2
        return replace(
            self,
            image=self.image * unit,
            std=None if self.std is None else self.std * magnitude,
            noise_power=noise_power,
            stages=_ScaledImages(self.stages, unit) if self.stages else (),
        )


@dataclass(frozen=True)
class _ScaledImages(Sequence[Tensor]):
    """`images`, each multiplied by `unit` on access, because most losses never read the stages."""

    images: Sequence[Tensor]
    unit: Tensor

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [image * self.unit for image in self.images[index]]
        return self.images[index] * self.unit


Imager = Callable[[Tensor, Aperture], Estimate]
"""A model, or any function with its signature: `imager(echo, aperture)`."""
