"""Registration of a frame with the previous one, so that the target keeps its position."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from isarlab.signal.peaks import wrap_offsets
from isarlab.signal.phasors import fit_phase_ramp

# Received pulses that two frames must share to be registered.
MIN_OVERLAP_PULSE_COUNT = 8
# Registration errors accumulate. A drift above this fraction of the image's side is corrected.
_MAX_DRIFT_FRACTION = 1 / 16
# The fraction of the excess drift that is corrected in each frame.
_CORRECTION_RATE = 0.2
# Shifts per Doppler cell that are tried.
_DOPPLER_OVERSAMPLE = 32


@dataclass(frozen=True)
class FrameOverlap:
    """The first pulses of the current frame, as the previous frame compensated them.

    Attributes:
        profiles: aligned and focused, (channels, range, shared pulses).
        shift: the range cells removed from each of them, (shared pulses,).
        received: bool (shared pulses,).
    """

    profiles: Tensor
    shift: Tensor
    received: Tensor

    def estimate_range_offset(self, shift: Tensor, received: Tensor) -> Tensor:
        """Return the scalar, in range cells, to add to `shift` to keep the target's position.

        `shift` centers the target of the current frame. It and the mask `received` are (pulses,).
        """
        cell_count, shared_count = self.profiles.shape[1:]
        differences = (self.shift - shift[:shared_count])[self.received & received[:shared_count]]
        wrapped = wrap_offsets(differences, cell_count)
        return _limit_drift(wrapped.nanmedian().nan_to_num(), cell_count)

    def estimate_removed_phase(self, profiles: Tensor) -> Tensor:
        """Return the radians, (shared pulses,), that the previous frame removed from the current
        frame's aligned (channels, range, pulses) `profiles`."""
        return self._correlate_pulses(profiles).angle()

    def estimate_doppler_ramp(self, profiles: Tensor) -> Tensor:
        """Return the linear phase in radians, (pulses,), whose removal keeps the target's position.

        `profiles` is the current frame, (channels, range, pulses), focused and centered in Doppler.
        """
        pulse_count, correlations = profiles.shape[2], self._correlate_pulses(profiles)
        padded = functional.pad(correlations, (0, pulse_count - len(correlations)))
        ramp = fit_phase_ramp(padded[None], _DOPPLER_OVERSAMPLE)[0]
        cycles_per_pulse = float(ramp[1] - ramp[0]) / math.tau
        shift_cells = (cycles_per_pulse + 0.5) % 1 * pulse_count - pulse_count / 2
        slope = _limit_drift(ramp.new_tensor(shift_cells), pulse_count) * (math.tau / pulse_count)
        return ramp[0] + slope * torch.arange(pulse_count, device=ramp.device)

    def _correlate_pulses(self, profiles: Tensor) -> Tensor:
        return (profiles[..., : len(self.shift)] * self.profiles.conj()).sum(dim=(0, 1))


def _limit_drift(offset_cells: Tensor, cell_count: int) -> Tensor:
    excess = functional.softshrink(offset_cells, _MAX_DRIFT_FRACTION * cell_count)
    return offset_cells - _CORRECTION_RATE * excess
