"""The base class of the CNN models, which scales every echo to the same interference level."""

from abc import abstractmethod
from dataclasses import replace

import torch
from torch import Tensor

from isarlab.errors import require_number
from isarlab.models.estimate import Estimate
from isarlab.models.parts.learned import LearnedModel
from isarlab.models.parts.scaling import compute_normalized_image, compute_rms
from isarlab.physics.operator import Operator
from isarlab.signal.power import compute_power
from isarlab.signal.windows import compute_hann_powers

# Lower bound on the noise's fraction of the power, where it enters the unit.
_MIN_NOISE_FRACTION = 0.003
# The smallest factor, in power, by which `clean_share` lowers the unit: 20 dB.
_MIN_CLEAN_FACTOR = 0.01


class NormalizedModel(LearnedModel):
    """A model that works in the units of `normalize_echo`. A subclass defines `infer`.

    The unit comes from the whole echo and `infer` is local, so it can be trained on strips.
    """

    def __init__(
        self,
        oversample: int,
        noise_exponent: float = 0.25,
        clean_share: float = 0,
        coverage_exponent: float = 1,
    ) -> None:
        super().__init__(oversample)
        require_number("noise_exponent", noise_exponent, maximum=1)
        require_number("clean_share", clean_share, maximum=1)
        require_number("coverage_exponent", coverage_exponent, maximum=1)
        self.noise_exponent, self.clean_share = noise_exponent, clean_share
        self.coverage_exponent = coverage_exponent

    @abstractmethod
    def infer(self, data: Tensor, operator: Operator) -> Estimate:
        """Return the estimate for `data` = A⁺y, (batch, range, Doppler), in the same units."""

    def normalize_echo(self, echo: Tensor, operator: Operator) -> tuple[Tensor, Tensor]:
        """Return A⁺y in the network's units, and that unit in the echo's, complex (batch, 1, 1).

        The unit is the RMS of A⁺y divided by the coverage to the power `coverage_exponent`. At 1,
        that is the RMS of the unbiased zero-filled image, so that the interference at the
        denoiser's input is about 1 at every ratio. `noise_exponent` moves it towards the noise
        level, because the denoiser has no other way to tell noise from a diffuse return. Where the
        noise's fraction of the power is under `clean_share`, the unit falls with it by up to 20 dB,
        so that faint scatterers stay above the denoiser's threshold. An item that is not finite
        becomes zeros.
        """
        data, peak = compute_normalized_image(echo, operator)
        rms = compute_rms(data).clamp_min(1e-12)
        noise_fraction = operator.estimate_noise_floor(compute_power(data) / rms.square())
        noise_fraction = noise_fraction.clamp(_MIN_NOISE_FRACTION, 1)
        noise_factor = (10 * noise_fraction) ** (self.noise_exponent / 2)
        unit = rms / operator.compute_coverage(data) ** self.coverage_exponent * noise_factor
        if self.clean_share:
            clean_factor = _estimate_windowed_noise(data / rms, operator) / self.clean_share
            unit = unit * clean_factor.clamp(_MIN_CLEAN_FACTOR, 1).sqrt()
        return torch.where(peak.isfinite(), data * unit.reciprocal(), 0), unit * peak

    def reconstruct(self, echo: Tensor, operator: Operator) -> Estimate:
        data, unit = self.normalize_echo(echo, operator)
        estimate = self.infer(data, operator)
        converged, magnitude = estimate.converged, unit.abs().flatten()
        if converged is not None:
            converged = (converged & magnitude.isfinite()) | (magnitude == 0)
        return replace(estimate.scale_by(unit), converged=converged)


def _estimate_windowed_noise(data: Tensor, operator: Operator) -> Tensor:
    """Return the noise floor under a Hann window in range, which suppresses the sidelobes.

    Both orders of the band are tried, and the lower floor is kept.
    """
    return torch.minimum(*map(operator.estimate_noise_floor, compute_hann_powers(data)))
