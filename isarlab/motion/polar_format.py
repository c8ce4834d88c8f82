"""The polar format algorithm's grid: rectangular in wavenumber, over a polar aperture."""

import math

import torch
from torch import Tensor

from isarlab.errors import InputError
from isarlab.limits import MAX_SAMPLES
from isarlab.physics.radar import Radar

# Grid points per sample of the echo. A larger grid is nearly empty.
_MAX_EXPANSION = 64


def compute_polar_grid(
    shape: tuple[int, int], radar: Radar, rotation_rad: float
) -> tuple[Tensor, Tensor]:
    """Locate a rectangular wavenumber grid that covers the whole polar aperture.

    The grid has the spacings of the aperture's center, so the image keeps its extent.

    Args:
        shape: (frequencies, pulses) of the echo, whose frequencies rise.
        radar: gives the carrier and the sampled band.
        rotation_rad: the nonzero rotation angle over all pulses. Its sign is ignored.

    Returns:
        The fractional frequency indices and pulse indices of the grid's points, each a float32
        (height, width) tensor on the CPU.

    Raises:
        InputError: the grid is too large.
    """
    frequency_count, pulse_count = shape
    frequency_step_hz = radar.span_hz / frequency_count
    angle_step_rad, half_angle_rad = abs(rotation_rad) / pulse_count, abs(rotation_rad) / 2
    min_hz = radar.carrier_hz - frequency_count // 2 * frequency_step_hz
    max_hz = min_hz + (frequency_count - 1) * frequency_step_hz

    # Wavenumbers are given as frequencies, along and across the central line of sight.
    min_along_hz = min(min_hz * math.cos(half_angle_rad), max_hz * math.cos(half_angle_rad))
    max_across_hz = max_hz * math.sin(min(half_angle_rad, math.pi / 2))
    across_step_hz = radar.carrier_hz * angle_step_rad
    height = round((max_hz - min_along_hz) / frequency_step_hz) + 1
    width = 2 * round(max_across_hz / across_step_hz) + 1
    max_point_count = min(MAX_SAMPLES, _MAX_EXPANSION * frequency_count * pulse_count)
    if height * width > max_point_count:
        raise InputError(
            f"turn_rad={rotation_rad:g} needs a polar grid of {height}×{width}, over the limit of "
            f"{max_point_count} points for a {frequency_count}×{pulse_count} echo: use fewer pulses"
        )
    steps_below_max = torch.arange(height - 1, -1, -1, dtype=torch.float64)[:, None]
    along_hz = max_hz - frequency_step_hz * steps_below_max
    across_hz = across_step_hz * (torch.arange(width, dtype=torch.float64) - width // 2)
    frequency_indices = (torch.hypot(along_hz, across_hz) - min_hz) / frequency_step_hz
    pulse_indices = torch.atan2(across_hz, along_hz) / angle_step_rad + pulse_count // 2
    return frequency_indices.float(), pulse_indices.float()
