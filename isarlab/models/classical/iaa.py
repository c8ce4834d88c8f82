"""The iterative adaptive approach, IAA, in its form for missing data."""

import torch
from torch import Tensor

from isarlab.errors import require_integer
from isarlab.models.bayesian.fine import FineGrid
from isarlab.models.estimate import Estimate
from isarlab.models.parts.learned import LearnedModel
from isarlab.models.parts.scaling import compute_normalized_image
from isarlab.models.registry import register_model
from isarlab.physics.aliasing import POWER_EPSILON
from isarlab.physics.aperture import Aperture, require_aperture, transpose_aperture
from isarlab.physics.gaps import GapStructure
from isarlab.physics.operator import Operator
from isarlab.signal.fourier import conjugate_transpose
from isarlab.signal.power import compute_power


@register_model("iaa")
class Iaa(LearnedModel):
    """v ← |aᴴC⁻¹y / aᴴC⁻¹a|² for each column a of A, with C = A diag(v) Aᴴ, on a Doppler grid
    `fineness` times finer. The result is the image of the echo as completed under v.

    It assumes no noise, and so removes none. It suits a few points, and not extended targets.
    """

    def __init__(self, steps: int = 12, fineness: int = 4) -> None:
        super().__init__(oversample=1)
        require_integer("steps", steps)
        require_integer("fineness", fineness, maximum=16)
        self.steps, self.fineness = steps, fineness

    @torch.no_grad()
    def reconstruct(self, echo: Tensor, operator: Operator) -> Estimate:
        aperture = require_aperture(operator, "iaa")
        data, peak = compute_normalized_image(echo, aperture)
        images = []
        for item in torch.arange(len(data), device=data.device)[:, None]:
            item_data, item_aperture = data[item], aperture.select(item)
            if GapStructure.from_mask(item_aperture.mask[0]).in_frequency:
                transposed = conjugate_transpose(item_data), transpose_aperture(item_aperture)
                images.append(conjugate_transpose(self._estimate_image(*transposed)))
            else:
                images.append(self._estimate_image(item_data, item_aperture))
        return Estimate(torch.cat(images) * peak)

    def _estimate_image(self, data: Tensor, aperture: Aperture) -> Tensor:
        if aperture.mask.all():
            return data
        noise_power = torch.full_like(data.real[:, :1, :1], POWER_EPSILON**2)
        grid = FineGrid(data, aperture, noise_power, self.fineness)
        for _ in range(self.steps + 1):
            posterior = grid.posterior
            amplitude = posterior.correlation * (posterior.prior + posterior.interference)
            grid.update_posterior(compute_power(amplitude))
        return grid.compute_image()
