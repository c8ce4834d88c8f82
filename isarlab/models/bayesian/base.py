"""What `sbl` and `priornet` share: units, the noise floor, error bars and finer grids."""

from abc import ABC, abstractmethod
from dataclasses import replace

import torch
from torch import Tensor, nn

from isarlab.models.bayesian.noise import stated_noise
from isarlab.models.bayesian.pointfit import sharpen
from isarlab.models.bayesian.posterior import Posterior
from isarlab.models.estimate import Estimate
from isarlab.models.parts.scaling import compute_normalized_image, compute_rms
from isarlab.physics.aliasing import AliasGroups
from isarlab.physics.aperture import Aperture, require_aperture, transpose_aperture
from isarlab.physics.gaps import GapStructure
from isarlab.physics.operator import Operator
from isarlab.signal.fourier import conjugate_transpose
from isarlab.signal.power import compute_power

# Of the aliasing; it gave 90% coverage on simulated validation scenes at high SNR.
_UNSEEN_SHARE = 0.02


def unseen_variance(image: Tensor, groups: AliasGroups) -> Tensor:
    """A fit to clean data leaves no misfit, though sidelobes and faint scatterers still alias."""
    return (
        _UNSEEN_SHARE
        * groups.compute_mean(compute_power(image))
        * (1 - groups.ratio)
        / groups.ratio
    )


def turned_estimate(estimate: Estimate) -> Estimate:
    assert estimate.std is not None
    image, *stages = map(conjugate_transpose, (estimate.image, *estimate.stages))
    return replace(estimate, image=image, std=estimate.std.mT, stages=stages)


def _allowing_for_speckle(estimate: Estimate) -> Estimate:
    """Where no pixel stands out, nothing tells a scene of even speckle from noise."""
    assert estimate.std is not None and estimate.noise_power is not None
    variance = estimate.std.square()
    blank = (compute_power(estimate.image) < 9 * variance).all(dim=(1, 2), keepdim=True)
    return replace(estimate, std=(variance + blank * estimate.noise_power.detach()).sqrt())


class BayesianModel(nn.Module, ABC):
    """Infers on the plain grid. A finer one is interpolated, with point scatterers resolved."""

    oversample = 1

    @abstractmethod
    def infer(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        """Return the image, `std` and `noise_power` for a mask whose aliasing is like noise.

        `data` and the noise bound `floor` are from `normalize_echo`, and the result is in their
        units.
        """

    @abstractmethod
    def infer_in_gaps(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        """The same under structured gaps, of which the worst lie along the pulses."""

    def classify_gaps(self, aperture: Aperture) -> list[GapStructure]:
        """Return the structure by which each item's mask is to be treated."""
        return [GapStructure.from_mask(mask) for mask in aperture.mask]

    def estimate_image(
        self, data: Tensor, aperture: Aperture, floor: Tensor, gaps: GapStructure
    ) -> Estimate:
        """Run `infer` or `infer_in_gaps`, as the batch's common `gaps` require."""
        if not gaps.structured:
            return self.infer(data, aperture, floor)
        if gaps.in_frequency:
            return turned_estimate(
                self.infer_in_gaps(conjugate_transpose(data), transpose_aperture(aperture), floor)
            )
        return self.infer_in_gaps(data, aperture, floor)

    def normalize_echo(self, echo: Tensor, aperture: Aperture) -> tuple[Tensor, Tensor, Tensor]:
        """Scale a (batch, rows, pulses) echo to unit mean power.

        Returns the scaled A⁺y, (batch, range, Doppler); the factor that restores the echo's units;
        and an upper bound on the scaled noise power per sample. The last two are (batch, 1, 1).
        """
        data, peak = compute_normalized_image(echo, aperture)
        unit = compute_rms(data).clamp_min(1e-12) / aperture.ratio.sqrt()
        data, groups = data * unit.reciprocal(), aperture.make_alias_groups()
        return data, unit * peak, groups.estimate_noise_floor(Posterior.blank(data, groups).noise)

    def forward(self, echo: Tensor, operator: Operator) -> Estimate:
        aperture = require_aperture(operator, "a Bayesian model")
        plain = replace(aperture, oversample=1)
        data, unit, floor = self.normalize_echo(echo, plain)
        gaps = self.classify_gaps(plain)
        if len({*gaps}) > 1 or plain.aliased_axes is None:
            items = torch.arange(len(echo), device=echo.device)[:, None]
            return Estimate.concatenate([self(echo[item], aperture.select(item)) for item in items])
        estimate = _allowing_for_speckle(self.estimate_image(data, plain, floor, gaps[0]))
        if not self.training:
            assert estimate.noise_power is not None
            noise = stated_noise(
                estimate.image.detach(), estimate.noise_power, data.detach(), plain
            )
            estimate = replace(estimate, noise_power=noise)
        if aperture.oversample > 1:
            assert estimate.std is not None
            image, std = sharpen(estimate.image, estimate.std, aperture.oversample)
            estimate = replace(estimate, image=image, std=std)
        return estimate.scale_by(unit)
