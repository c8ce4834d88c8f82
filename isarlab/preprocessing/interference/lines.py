"""The pulses or the frequencies of an echo as lines of cells, and how they predict each other."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from isarlab.signal.power import compute_power
from isarlab.signal.windows import compute_hann_powers

MIN_RELATIVE_POWER = 1e-7  # of a line's mean power: single precision, in place of an exact zero
_LOG_POWER_BIAS = 0.5772  # nepers; Euler's constant, by which the log of a power is low on average
# Log flatness. Noise has 0 and a constant modulus has 0.577; a tone 9 dB above the echo has this.
_TONE_FLATNESS = 0.45
# Lines with fewer effective samples are coherent by chance, but a few grating lobes look the same.
# Counting this many errs towards a target: a squared coherence above 0.9 is always significant.
_MIN_EFFECTIVE_COUNT = 10
_MAX_OVERSAMPLING = 10  # a narrower symmetric band is a jammer on the carrier


class Lines(ABC):
    """The lines of an echo along one axis, each of which may hold interference.

    Attributes:
        samples: complex (lines, cells), zero where nothing was received.
        indices: the rising indices of the lines that were received.
        independent_count: how many of a line's cells are statistically independent.
        powers, floors, flatness: of the lines at `indices`; see `compute_log_floors`.
        max_fraction: the largest fraction of the lines that may hold interference.
        guard: the lines to either side into which one source of interference leaks in a predictor.
        max_shift: the cycles of linear phase by which motion can make neighboring lines differ.
    """

    max_fraction: ClassVar[float]
    guard: ClassVar[int] = 0
    max_shift: ClassVar[float] = math.inf

    def __init__(self, samples: Tensor, indices: Tensor, independent_count: int) -> None:
        self.samples, self.indices, self.independent_count = samples, indices, independent_count
        self.powers = compute_power(samples)[indices]
        self.floors, self.flatness = compute_log_floors(self.powers)

    @abstractmethod
    def compute_sidelobe_free_floors(self, selected: Tensor) -> Tensor:
        """Return the log floors of the `selected` lines without their own peaks' sidelobes."""

    @abstractmethod
    def make_coherence_pair(self, weighted: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows and the predictors for `compute_coherence_log_p`, from the `weighted`
        samples, in the domain where a motion of the target is a linear phase."""

    @abstractmethod
    def make_regression_predictors(self, weighted: Tensor) -> Tensor:
        """Return predictors for `compute_regression_log_p`, from the `weighted` samples, that the
        interference in other lines does not dominate."""

    def is_signal_band(self, raised: Tensor) -> bool:
        """Whether the `raised` lines are those that the radar transmits on."""
        return False

    def expand_by_guard(self, selected: Tensor) -> Tensor:
        """The lines within the guard of the `selected` ones."""
        offsets = torch.arange(-self.guard, self.guard + 1, device=selected.device)
        return torch.isin(self.indices, self.indices[selected, None] + offsets)

    def get_min_counts(self) -> Tensor:
        """Return the lower bound on the effective sample count of each line's coherence."""
        return torch.full_like(self.floors, _MIN_EFFECTIVE_COUNT)


class Pulses(Lines):
    """Lines that are pulses. Their cells are range cells."""

    max_fraction = 2 / 3  # the remaining third is the reference

    def compute_sidelobe_free_floors(self, selected: Tensor) -> Tensor:
        """A Hann window removes range sidelobes, in one of the band's two orders."""
        rising, baseband = compute_hann_powers(self.samples[self.indices[selected]])
        return torch.minimum(compute_log_floors(rising)[0], compute_log_floors(baseband)[0])

    def make_coherence_pair(self, weighted: Tensor) -> tuple[Tensor, Tensor]:
        """A tone is coherent with any other, so a profile of constant modulus predicts nothing."""
        powers = compute_power(torch.fft.fft(self.samples))
        received = powers > MIN_RELATIVE_POWER * powers.mean(dim=1, keepdim=True)
        spectra = torch.fft.fft(weighted) * received
        return spectra, spectra.index_fill(0, self.indices[self.flatness > _TONE_FLATNESS], 0)

    def get_min_counts(self) -> Tensor:
        """A tone's predictors are broadband unless they share it. A taper can halve their count."""
        broadband_count = max(self.independent_count / 2, _MIN_EFFECTIVE_COUNT)
        return super().get_min_counts().masked_fill(self.flatness > _TONE_FLATNESS, broadband_count)

    def make_regression_predictors(self, weighted: Tensor) -> Tensor:
        """Whiten each pulse's spectrum, so that a narrow band does not predict itself."""
        return torch.fft.ifft(torch.fft.fft(weighted).sgn())


class Frequencies(Lines):
    """Lines that are frequencies. Their cells are pulses, so a floor does not depend on focus."""

    max_fraction = 1 / 3  # a wider raised band is taken for that of an oversampled signal
    guard = 4  # the half-width of the main lobe of a cubed Hann window, whose sidelobes are -61 dB
    max_shift = 8  # a walk across the range window, at the farthest of the nearest predictors

    def compute_sidelobe_free_floors(self, selected: Tensor) -> Tensor:
        """Return −∞, which rejects the line: a floor under its peaks is the target's fading."""
        return torch.full_like(self.floors[selected], -torch.inf)

    def is_signal_band(self, raised: Tensor) -> bool:
        """The band of oversampled profiles is symmetric about the carrier, in either order."""
        band = self.indices[raised]
        overlap = torch.isin(band, -band % len(self.samples)).float().mean()
        return len(band) * _MAX_OVERSAMPLING >= len(self.samples) and float(overlap) > 2 / 3

    def make_coherence_pair(self, weighted: Tensor) -> tuple[Tensor, Tensor]:
        return weighted, self.make_regression_predictors(weighted)

    def make_regression_predictors(self, weighted: Tensor) -> Tensor:
        """Apply a cubed Hann window over range, so that a tone between two frequency samples does
        not leak into the lines that predict it."""
        tapered = weighted
        for _ in range(self.guard - 1):
            tapered = tapered + (tapered.roll(1, 0) + tapered.roll(-1, 0)) / 2
        return tapered * (weighted != 0)


def compute_log_floors(powers: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (lines,) log floors and log flatness of (lines, cells) `powers`.

    The floor is the geometric mean of the nonzero powers, scaled to equal the power of white noise.
    The flatness is the floor over the mean power.
    """
    received = powers > 0
    counts = received.sum(dim=1).clamp_min(1)
    means = (powers.sum(dim=1) / counts).clamp_min(torch.finfo(powers.dtype).tiny)
    logs = (powers / means[:, None]).clamp_min(MIN_RELATIVE_POWER).log()
    flatness = (logs * received).sum(dim=1) / counts + _LOG_POWER_BIAS
    return flatness + means.log(), flatness
