"""The noise level of each range cell and each pulse, and what a fit leaves above it."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from isarlab.scatterers.fit import Fit
from isarlab.scatterers.samples import Grid
from isarlab.signal.fourier import compress_range
from isarlab.signal.power import compute_power
from isarlab.signal.statistics import compute_gamma_quantile, compute_running_median

# One-sided, in standard errors: a false-alarm rate of about 1 in 700.
SIGNIFICANCE = 3
# The standard error of the median of n exponential powers is this over √n, relative to the median.
_MEDIAN_ERROR = 1 / math.log(2)
# The running median's window, as a fraction of the axis. A narrower rise than half of it is not
# part of the noise floor.
_FLOOR_WINDOW_FRACTION = 1 / 4
# As a fraction of the mean. It bounds the weights, since noise-free data leaves only rounding.
_MIN_RELATIVE_LEVEL = 1e-4


def estimate_noise_levels(powers: Tensor) -> Tensor:
    """Return the (rows,) mean noise powers of exponentially distributed (rows, n) `powers`.

    The estimate comes from the median, so a few scatterers do not bias it.
    """
    return powers.median(dim=1).values / math.log(2)


def smooth_levels(levels: Tensor) -> Tensor:
    """Return the noise floor under the vector of `levels` of consecutive range cells or pulses."""
    return compute_running_median(levels, int(_FLOOR_WINDOW_FRACTION * len(levels) / 2))


def select_levels_above_floor(floor: Tensor, levels: Tensor, sample_count: float) -> Tensor:
    """Return `levels` where they are significantly above `floor`, and `floor` elsewhere.

    Each level is a mean of `sample_count` independent exponentially distributed powers.
    """
    limit = compute_gamma_quantile(sample_count, SIGNIFICANCE)
    return torch.where(levels > limit * floor, levels, floor)


def estimate_row_noise(powers: Tensor, sample_count: int) -> Tensor:
    """Return the (rows,) noise powers of (rows, n) `powers`.

    Each is the floor, unless the row is significantly higher. `sample_count` of the n values in a
    row are independent.
    """
    levels = estimate_noise_levels(powers)
    return select_levels_above_floor(smooth_levels(levels), levels, sample_count / _MEDIAN_ERROR**2)


def estimate_weights(fit: Fit) -> Grid:
    """Return the fit's grid with pulse and range weights from its residual.

    Each set of weights is the inverse of noise powers that are normalized to a mean of 1.
    """
    grid = fit.grid
    profiles = _compute_profiles(fit.residual, grid)

    def invert_levels(levels: Tensor) -> Tensor:
        return 1 / (levels / (levels.mean() + 1e-30)).clamp_min(_MIN_RELATIVE_LEVEL)

    def estimate_range_weights(profiles: Tensor) -> Tensor:
        return invert_levels(estimate_row_noise(_compute_image(profiles, grid), profiles.shape[1]))

    whitened = compute_power(profiles) * estimate_range_weights(profiles)[:, None]
    pulse_weights = invert_levels(estimate_row_noise(whitened.T, len(profiles)))
    range_weights = torch.zeros_like(grid.gains)
    is_in_gate = torch.fft.fftshift(grid.is_in_gate)
    range_weights[is_in_gate] = estimate_range_weights(profiles * pulse_weights.sqrt())
    return replace(
        grid, pulse_weights=pulse_weights, range_weights=torch.fft.ifftshift(range_weights)
    )


def compute_unexplained_fraction(fit: Fit) -> float:
    """Return the fraction of the echo's power above the noise floor that the centers leave
    unexplained when they move rigidly, from 0 to 1."""
    grid, scales = fit.grid, fit.grid.pulse_weights.sqrt()
    rigid = fit.replace_centers(fit.centers.remove_chirps())
    echo, residual, rigid_residual = (
        _compute_profiles(values, grid) * scales
        for values in (fit.values, fit.residual, rigid.residual)
    )
    pulse_count = residual.shape[1]
    floor = smooth_levels(estimate_noise_levels(_compute_image(residual, grid))) * pulse_count
    uncertainty = SIGNIFICANCE * _MEDIAN_ERROR * floor.norm() / pulse_count**0.5
    unexplained = (compute_power(rigid_residual).sum() - floor.sum() - uncertainty).clamp_min(0)
    return float(
        unexplained / (compute_power(echo).sum() - floor.sum()).clamp_min(unexplained + 1e-30)
    )


def _compute_profiles(values: Tensor, grid: Grid) -> Tensor:
    """(range cells inside the gate, received pulses), in order of range."""
    return compress_range(values.T)[torch.fft.fftshift(grid.is_in_gate)]


def _compute_image(profiles: Tensor, grid: Grid) -> Tensor:
    """Powers in which white noise keeps its level, (range cells, Doppler cells)."""
    zero_filled = profiles.new_zeros(len(profiles), grid.pulse_count)
    zero_filled[:, grid.pulse_indices] = profiles
    return compute_power(torch.fft.fft(zero_filled)) / profiles.shape[1]
