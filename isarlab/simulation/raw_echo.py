"""Baseband samples of a linear chirp's echo, before pulse compression."""

from dataclasses import replace

import torch
from torch import Tensor

from isarlab.physics.radar import LIGHT_SPEED, Radar
from isarlab.signal.chirp import sample_chirp
from isarlab.simulation.turntable import Turntable

# Length of the record, in range windows. A range window is `turntable.shape[0]` range cells.
_RECORD_WINDOWS = 3
# Length of the chirp, in range windows.
_CHIRP_WINDOWS = 1.5
# Chirp samples that are evaluated at once, which bounds the memory.
_BLOCK_SAMPLE_COUNT = 2**18


def simulate_raw_echo(
    turntable: Turntable, positions: Tensor, amplitudes: Tensor, shift_cells: Tensor
) -> tuple[Tensor, Radar]:
    """Sum a delayed, continuous, rising chirp for each scatterer, sampled at 1.25 × the bandwidth.

    Args:
        positions: (scatterers, 3), in meters.
        amplitudes: complex, (scatterers,).
        shift_cells: (pulses,), an additional delay of each pulse's envelope, in range cells.

    Returns:
        The complex64 (fast time, pulses) samples, and `turntable.radar` with their
        `sample_rate_hz` and `pulse_width_s`.
    """
    (cell_count, pulse_count), radar = turntable.shape, turntable.radar
    record_cells = _RECORD_WINDOWS * cell_count
    sample_count = record_cells + record_cells // 4
    sample_rate_hz = radar.bandwidth_hz * sample_count / record_cells
    pulse_width_s = _CHIRP_WINDOWS * cell_count / radar.bandwidth_hz
    times_s = (torch.arange(sample_count, dtype=torch.float64) - sample_count // 2) / sample_rate_hz

    offsets_m = turntable.compute_range_offsets(positions)
    weights = amplitudes * turntable.compute_unit_echoes(offsets_m, radar.carrier_hz)
    weights = weights.to(torch.complex64) / (cell_count * pulse_count) ** 0.5
    delays_s = 2 * offsets_m / LIGHT_SPEED + shift_cells[:, None] / radar.bandwidth_hz

    samples = weights.new_zeros(pulse_count, sample_count)
    block_size = _BLOCK_SAMPLE_COUNT // sample_count
    for row, pulse_weights, pulse_delays in zip(samples, weights, delays_s, strict=True):
        blocks = zip(pulse_weights.split(block_size), pulse_delays.split(block_size), strict=True)
        for block_weights, block_delays in blocks:
            row += block_weights @ sample_chirp(
                times_s - block_delays[:, None], radar.bandwidth_hz, pulse_width_s
            )
    raw_radar = replace(radar, sample_rate_hz=sample_rate_hz, pulse_width_s=pulse_width_s)
    return samples.T.contiguous(), raw_radar
