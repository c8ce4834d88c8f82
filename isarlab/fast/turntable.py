"""`Turntable.simulate_echo` with 2√F phasors per scatterer and pulse, for F frequencies."""

import math

import torch
from torch import Tensor

from isarlab.fast import budgets
from isarlab.physics.radar import LIGHT_SPEED
from isarlab.signal.phasors import convert_cycles_to_radians, make_phasor
from isarlab.simulation.turntable import Turntable


class FastTurntable(Turntable):
    def simulate_echo(self, positions: Tensor, amplitudes: Tensor) -> Tensor:
        """The phase is linear in f, so with f split into a coarse and a fine index the sum over
        scatterers is a matrix product."""
        frequency_count, pulse_count = self.shape
        offsets = self.compute_range_offsets(positions)
        fine_count = math.isqrt(frequency_count - 1) + 1
        step_cycles = -2 * self.radar.bandwidth_hz / frequency_count / LIGHT_SPEED * offsets
        first_echoes = self.compute_unit_echoes(offsets, float(self.frequencies_hz[0]))
        factors = (
            first_echoes * amplitudes.to(torch.complex64),
            make_phasor(convert_cycles_to_radians(step_cycles * fine_count)),
            make_phasor(convert_cycles_to_radians(step_cycles)),
        )
        pulses_per_block = max(1, budgets.TURNTABLE_PHASORS // (fine_count * len(positions)))
        blocks = []
        for first, coarse, fine in zip(*(f.split(pulses_per_block) for f in factors), strict=True):
            coarse_terms = _make_geometric_sequence(first, coarse, fine_count)
            blocks.append(coarse_terms @ _make_geometric_sequence(1, fine, fine_count).mT)
        echo = torch.cat(blocks).flatten(1)[:, :frequency_count]
        return echo.T.contiguous() / math.sqrt(frequency_count * pulse_count)


def _make_geometric_sequence(first: Tensor | int, ratio: Tensor, count: int) -> Tensor:
    """Return first · ratioᵏ for k below `count`, as (pulses, count, scatterers)."""
    terms = ratio.new_empty(count, *ratio.shape)
    terms[0] = first
    for index in range(1, count):
        torch.mul(terms[index - 1], ratio, out=terms[index])
    return terms.transpose(0, 1)
