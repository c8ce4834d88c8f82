"""Phase gradient autofocus (PGA), for apertures with gaps."""

import torch
from torch import Tensor

from isarlab.motion.range_cells import find_strongest_cells
from isarlab.signal.fourier import compress_doppler_unshifted, expand_doppler_unshifted
from isarlab.signal.phasors import make_phasor, remove_phase
from isarlab.signal.power import compute_power

# Range cells that are read, strongest first. Bounds the time.
_MAX_CELL_COUNT = 96
_ITERATION_COUNT = 40
# Factor by which the Doppler window narrows in each iteration, starting from all cells.
_WINDOW_DECAY = 0.93
# Doppler cells to each side of a peak, at which the window stops narrowing.
_MIN_WINDOW_RADIUS = 5
# Power iterations towards the principal vector of the windowed rows.
_POWER_ITERATION_COUNT = 3


def estimate_phase_by_pga(profiles: Tensor, received: Tensor) -> Tensor:
    """Center each range cell's peak, window it, and integrate the common phase gradient.

    The gradient is taken between received pulses. Its errors accumulate across gaps, so the
    integral is refined towards the principal vector of the windowed rows.

    Args:
        profiles: zero-filled, (range, pulses).
        received: bool (pulses,).

    Returns:
        The phase error in radians, (pulses,), with 0 at the missing pulses.
    """
    rows = profiles[find_strongest_cells(profiles, _MAX_CELL_COUNT)]
    pulse_count = rows.shape[1]
    indices = torch.arange(pulse_count, device=rows.device)
    distances = indices.minimum(pulse_count - indices)
    phase = torch.zeros_like(rows[0].real)
    for iteration in range(_ITERATION_COUNT):
        image = compress_doppler_unshifted(remove_phase(rows, phase))
        peak_indices = compute_power(image).argmax(dim=1, keepdim=True)
        centered = image.gather(1, (indices + peak_indices) % pulse_count)
        radius = max(pulse_count / 2 * _WINDOW_DECAY**iteration, _MIN_WINDOW_RADIUS)
        windowed = expand_doppler_unshifted(centered * (distances <= radius))[:, received]
        gradient = (windowed[:, 1:] * windowed[:, :-1].conj()).sum(dim=0).angle()
        phasors = make_phasor(torch.cat([gradient.new_zeros(1), gradient.cumsum(dim=0)]))
        for _ in range(_POWER_ITERATION_COUNT):
            phasors = make_phasor(((windowed @ phasors.conj()).conj() @ windowed).angle())
        phase[received] += phasors.angle()
    return phase
