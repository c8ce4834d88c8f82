"""Minimum-entropy autofocus."""

import torch
from torch import Tensor

from isarlab.motion.range_cells import count_search_cells, find_strongest_cells
from isarlab.signal.fourier import compress_doppler_unshifted, expand_doppler_unshifted
from isarlab.signal.phasors import remove_phase
from isarlab.signal.power import compute_power

# Range cells that are read, strongest first. Bounds the time.
_MAX_CELL_COUNT = 96
# Fraction of the previous phase step that is added to the next.
_MOMENTUM = 0.7
# The last iterations, which read all those cells. In a large recording the others read fewer.
_FINAL_ITERATION_COUNT = 20


def estimate_phase_by_entropy(
    profiles: Tensor, received: Tensor, iteration_count: int = 200
) -> Tensor:
    """Minimize the entropy of the zero-filled image, by a fixed-point iteration with momentum.

    Args:
        profiles: zero-filled, (range, pulses).
        received: bool (pulses,).
        iteration_count: the number of phase steps.

    Returns:
        The phase error in radians, (pulses,), with 0 at the missing pulses.
    """
    rows = profiles[find_strongest_cells(profiles, _MAX_CELL_COUNT)]
    search_rows = rows[: count_search_cells(profiles, _MAX_CELL_COUNT)]
    phase, step = torch.zeros_like(rows[0].real), torch.zeros_like(rows[0].real)
    for iteration in range(iteration_count):
        is_final = iteration >= iteration_count - _FINAL_ITERATION_COUNT
        focused = remove_phase(rows if is_final else search_rows, phase)
        image = compress_doppler_unshifted(focused)
        powers = compute_power(image)
        predicted = expand_doppler_unshifted(image * (powers / (powers.mean() + 1e-30)).log1p())
        step = _MOMENTUM * step + (focused * predicted.conj()).sum(dim=0).angle() * received
        phase = phase + step
    return phase
