"""The motion from which the extraction of scattering centers starts."""

import math

import torch
from torch import Tensor

from isarlab.motion.quadratic_phase import QuadraticPhase
from isarlab.scatterers.fit import Fit
from isarlab.scatterers.model import (
    COMMON,
    CURVATURE,
    FRACTIONAL_BANDWIDTH,
    MOTION_COUNT,
    WARP,
    Centers,
)
from isarlab.scatterers.residual_image import ResidualImage
from isarlab.scatterers.samples import Grid
from isarlab.scatterers.selection import compute_center_threshold

# A wrong motion can shrink the image of a few close points by a tenth. A smaller defocus than this
# is corrected by the fit's own steps.
_MAX_AREA_RATIO = 0.8
# As a fraction of the highest peak's power: weaker scatterers count less in an image's area.
_MIN_RELATIVE_LEVEL = 1e-3


def convert_to_motion(fractional_bandwidth: float, chirp: QuadraticPhase | None = None) -> Tensor:
    """Return the float64 (MOTION_COUNT,) `Centers.motion` that motion compensation implies.

    Args:
        fractional_bandwidth: β, the bandwidth over the carrier frequency.
        chirp: the quadratic phase, in radians over times from −1 to 1, if one was fitted.
    """
    motion = torch.zeros(MOTION_COUNT, dtype=torch.float64)
    motion[FRACTIONAL_BANDWIDTH] = fractional_bandwidth
    if chirp is not None:
        center_offset = float(chirp.range_offsets[len(chirp.range_offsets) // 2])
        motion[CURVATURE], motion[WARP] = 2 / math.pi * chirp.per_cell_rad, 2 * chirp.warp
        motion[COMMON] = 2 / math.pi * (chirp.common_rad + chirp.per_cell_rad * center_offset)
    return motion


def create_empty_fit(values: Tensor, grid: Grid, motion: Tensor) -> Fit:
    """Return a fit with no centers, for the output of `prepare_samples` and a `Centers.motion`."""
    motion = motion.to(values.device)
    return Fit(values, grid, Centers.from_positions(motion.new_zeros(0, 2), motion))


def select_initial_fit(values: Tensor, grid: Grid, motions: list[Tensor]) -> Fit:
    """Return an empty fit with the first of `motions`, unless a later one focuses clearly better.

    `values` and `grid` are from `prepare_samples`, and each motion is a `Centers.motion`.
    """
    fits = [create_empty_fit(values, grid, motion) for motion in motions]
    best, best_area, level = fits[0], math.inf, None
    for fit in fits:
        image = ResidualImage(fit)
        if level is None:
            level = compute_center_threshold(grid) * image.noise_power
            level = max(level, _MIN_RELATIVE_LEVEL * float(image.gains.max()))
        # The energy is fixed, so the sum of a concave function is least where it is concentrated.
        excess = image.gains / level - image.noise_power / level
        area = float(excess.log1p().sum())
        if area < _MAX_AREA_RATIO * best_area:
            best, best_area = fit, area
    return best
