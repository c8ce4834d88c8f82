"""Learning each pixel's variance on a Doppler grid twice as fine, under structured gaps.

On the plain grid, a scatterer between two cells is a whole row of unknowns, and an echo must end
as it began. The finer grid is that of an aperture twice as long, whose second half is missing.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from isarlab.models.bayesian.exact_posterior import ExactPosterior, solve
from isarlab.physics.aliasing import POWER_EPSILON
from isarlab.physics.aperture import Aperture
from isarlab.physics.gaps import GapStructure
from isarlab.signal.fourier import convert_from_fine_grid, convert_to_fine_grid
from isarlab.signal.power import compute_power


class FineGrid:
    """One inference's `posterior` and `noise` power, which `update_posterior` takes a step further.

    Args:
        data: Aᴴy, (batch, range, Doppler), on the plain grid of `aperture`.
        floor: (batch, 1, 1), the initial noise power per sample and its upper bound.
        fineness: fine Doppler cells for each plain one.
    """

    def __init__(self, data: Tensor, aperture: Aperture, floor: Tensor, fineness: int = 2) -> None:
        rows, self.pulses = data.shape[1:]
        cells = fineness * self.pulses
        mask = functional.pad(aperture.mask, (0, cells - self.pulses))
        self.aperture = replace(aperture, mask=mask, shape=(rows, cells), phase=None)
        self.data = convert_to_fine_grid(data, fineness)
        self.groups, self.floor, self.noise = self.aperture.make_alias_groups(), floor, floor
        level = self.groups.compute_mean(compute_power(self.data)) / self.aperture.ratio
        self.posterior = ExactPosterior.flat(self.data, self.aperture, level.detach(), floor)
        self.allowed = torch.stack(
            [_central(GapStructure.from_mask(m).copies, self.data[0]) for m in aperture.mask]
        )

    def proposals(self) -> Tensor:
        """MacKay's update v = ⟨|x|²⟩ / ⟨v s⟩: for each pixel alone, and pooled near and wide."""
        pairs = [torch.stack([compute_power(self.posterior.image), self.posterior.gain])]
        pairs.append(blurred(pairs[0], 1))
        pairs.append(blurred(blurred(pairs[1], 2), 3))
        return torch.stack([energy / (gain + POWER_EPSILON**2) for energy, gain in pairs])

    def update_posterior(self, prior: Tensor) -> None:
        """Solve under the (batch, range, fine Doppler) variances `prior`, and update the noise."""
        prior = prior * self.allowed + 1e-4 * self.noise
        self.posterior = solve(self.data, self.aperture, prior, self.noise, self.posterior)
        self.noise = torch.minimum(
            self.floor, self.groups.estimate_noise_floor(self.implied_noise())
        )

    def implied_noise(self) -> Tensor:
        """By group, ‖y − A x‖² over the degrees of freedom that the fit has left."""
        posterior = self.posterior
        precision = self.groups.compute_mean(1 / (posterior.prior + posterior.interference))
        return (
            posterior.noise
            * self.groups.compute_mean(compute_power(posterior.correlation))
            / precision
        ).detach() + POWER_EPSILON

    def noise_power(self) -> Tensor:
        """With the white floor of the prior, which the echo cannot tell from noise."""
        prior = self.posterior.prior.detach()
        floor = (prior[..., ::2] + prior[..., 1::2]).median(dim=2, keepdim=True).values / 2
        estimate = self.groups.estimate_noise_floor(
            self.implied_noise() + self.groups.compute_mean(floor)
        )
        return torch.minimum(self.floor, estimate)

    def compute_image(self) -> Tensor:
        """Return the posterior mean on the plain grid, (batch, range, Doppler)."""
        return convert_from_fine_grid(self.posterior.image, self.pulses)

    def misfit(self) -> Tensor:
        return convert_from_fine_grid(
            self.posterior.noise * self.posterior.correlation * self.allowed, self.pulses
        )

    def variance(self) -> Tensor:
        """The posterior's, with each half-cell pixel shared between its neighbours."""
        fine = self.posterior.gain * self.posterior.interference
        between = fine[..., 1::2]
        return (fine[..., ::2] + (between + between.roll(1, 2)) / 2) / 2


def _central(copies: tuple[int, int], like: Tensor) -> Tensor:
    """Of an ambiguous image's copies, the one about zero range and Doppler."""
    rows, columns = (
        ((torch.arange(n, device=like.device) - n // 2 + 0.25) * count).abs() < n / 2 + (count == 1)
        for n, count in zip(like.shape, copies, strict=True)
    )
    return rows[:, None] & columns


def blurred(values: Tensor, reach: int) -> Tensor:
    """Over three rows and five fine columns, `reach` apart along Doppler. Both axes wrap."""
    values = values + values.roll(1, -2) + values.roll(-1, -2)
    for _ in range(2):
        values = values + values.roll(reach, -1) + values.roll(-reach, -1)
    return values / 27
