"""Detection of jammed pulses and frequencies."""

import math

import torch
from torch import Tensor

from isarlab.physics.aperture import Aperture
from isarlab.preprocessing.interference.lines import Frequencies, Pulses
from isarlab.preprocessing.interference.noise_lines import detect_noise_lines
from isarlab.signal.fourier import compress_range

_MIN_COUNT = 16  # of lines, and of cells in a line: the normal approximation of a floor needs them
_MAX_CELL_COUNT = 512  # cells read from each line: they give its floor to 0.25 dB


def detect_interference(echo: Tensor, aperture: Aperture) -> tuple[Tensor, Tensor]:
    """Bool flags, (pulses,) and (frequencies,), of the lines of one zero-filled (range, pulses)
    echo that hold interference."""
    no_pulses = torch.zeros_like(aperture.received_pulses[0])
    frequencies = _detect_frequencies(echo, aperture, no_pulses)
    pulses = _detect_pulses(echo, aperture, frequencies)
    if pulses.any():
        # Jammed pulses raise the floor of every frequency, and can hide a jammed one.
        remaining = _detect_frequencies(echo, aperture, pulses)
        if not remaining.equal(frequencies):
            return _detect_pulses(echo, aperture, remaining), remaining
    return pulses, frequencies


def _detect_pulses(echo: Tensor, aperture: Aperture, skipped_frequencies: Tensor) -> Tensor:
    mask, is_jammed = aperture.mask[0], torch.zeros_like(aperture.received_pulses[0])
    if skipped_frequencies.any():
        mask = mask & ~skipped_frequencies[:, None]
        profiles = compress_range(aperture.to_spectrum(echo) * mask)
    else:
        profiles = aperture.to_profiles(echo)
    profiles = profiles[:: math.ceil(len(echo) / _MAX_CELL_COUNT)]
    counts = mask.sum(dim=0) * (len(echo) // len(mask))
    indices = ((counts >= _MIN_COUNT) & profiles.any(dim=0)).nonzero()[:, 0]
    if len(indices) >= _MIN_COUNT:
        independent_count = min(len(profiles), int(counts[indices].median()))
        samples = (profiles / counts.clamp_min(1).sqrt()).T
        is_jammed[detect_noise_lines(Pulses(samples, indices, independent_count))] = True
    return is_jammed


def _detect_frequencies(echo: Tensor, aperture: Aperture, skipped_pulses: Tensor) -> Tensor:
    mask = aperture.mask[0] & ~skipped_pulses
    received = mask.any(dim=0).nonzero()[:, 0]
    pulses = slice(int(received[0]), None, math.ceil(len(received) / _MAX_CELL_COUNT))
    spectrum = aperture.to_spectrum(echo[:, pulses]) * mask[:, pulses]
    counts = mask[:, pulses].sum(dim=1).expand(len(echo))
    is_jammed = torch.zeros_like(counts, dtype=torch.bool)
    indices = (counts >= _MIN_COUNT).nonzero()[:, 0]
    if len(indices) >= _MIN_COUNT:
        lines = Frequencies(spectrum, indices, int(counts[indices].median()))
        is_jammed[detect_noise_lines(lines)] = True
    return is_jammed
