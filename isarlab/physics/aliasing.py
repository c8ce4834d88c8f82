"""The groups of pixels that a mask aliases onto each other, and the noise floor among them."""

import torch
from torch import Tensor

from isarlab.signal.statistics import compute_gamma_quantile, find_kth_smallest

# In units of the echo's mean power. It is near the rounding error of the echo's peak.
POWER_EPSILON = 1e-7
# Standard deviations from the mean of a normal distribution down to its lower quartile.
_QUARTILE_DEVIATIONS = 0.6745


def find_gap_axes(mask: Tensor) -> Tensor:
    """Return whether each item of a (batch, frequencies, pulses) mask varies along the frequencies,
    and whether along the pulses, as bool (batch, 2)."""
    varies = [(mask != mask.narrow(axis, 0, 1)).flatten(1).any(dim=1) for axis in (1, 2)]
    return torch.stack(varies, dim=1)


class AliasGroups:
    """The pixels that alias together. `Aperture.make_alias_groups` constructs it.

    A group is a row of the image if only pulses are missing, a column if only frequencies are, and
    otherwise the whole image. The arguments are the attributes of `Aperture` of the same names.

    Attributes:
        ratio: the fraction of samples received, (batch or 1, 1, 1).
        mixes_rows, mixes_columns: bool (batch or 1, 1, 1); whether a group spans several rows, and
            several columns.
    """

    def __init__(
        self,
        mask: Tensor,
        ratio: Tensor,
        image_shape: tuple[int, int],
        aliased_axes: tuple[int, ...] | None,
    ) -> None:
        self.ratio, self._axes = ratio, aliased_axes
        self.mixes_rows, has_pulse_gaps = find_gap_axes(mask).T[..., None, None]
        self.mixes_columns = has_pulse_gaps | ~self.mixes_rows
        height = torch.where(self.mixes_rows, image_shape[0], 1)
        width = torch.where(self.mixes_columns, image_shape[1], 1)
        self._sample_counts = ratio * (height * width)

    def compute_mean(self, values: Tensor) -> Tensor:
        """Average (batch, range, Doppler) `values` over each group. The result broadcasts to
        `values`."""
        if self._axes is not None:
            return values.mean(dim=self._axes, keepdim=True)
        values = torch.where(self.mixes_columns, values.mean(dim=2, keepdim=True), values)
        return torch.where(self.mixes_rows, values.mean(dim=1, keepdim=True), values)

    def estimate_noise_floor(self, powers: Tensor) -> Tensor:
        """Estimate the noise power, (batch, 1, 1), from the lower quartile of the groups' mean
        `powers`, which are shaped as `compute_mean` returns them."""
        powers = powers.detach().flatten(1)
        quartile = find_kth_smallest(powers, max(1, powers.shape[1] // 4))
        # The quartile of pure noise of unit power.
        unit_quartile = compute_gamma_quantile(self._sample_counts, -_QUARTILE_DEVIATIONS)
        return quartile / unit_quartile + POWER_EPSILON
