"""Which of the frequency samples hold the signal.

Profiles that are sampled faster than the bandwidth have an empty band at both ends of the rising
spectrum. A step shows its width. A taper that falls under the noise does not: it may end anywhere
from there to the ends of the spectrum.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import torch
from torch import Tensor

from isarlab.signal.fourier import compress_doppler_unshifted
from isarlab.signal.power import compute_power
from isarlab.signal.statistics import compute_gamma_quantile

_FALSE_ALARM_RATE = 1e-4  # per test, against complex Gaussian noise
_FALSE_ALARM_SCORE = -NormalDist().inv_cdf(_FALSE_ALARM_RATE)  # standard deviations
_EDGE_TOLERANCE = 0.01  # of the samples, at each end: the range scale is then right to 2%
_SHOULDER_FRACTION = 1 / 16  # of the samples, at each end: a taper has fallen here, if it does
_MAX_EDGE_LEVEL = 0.5  # power over the middle's; a band ends at or beyond its half-power points
# Power over the middle's. A range gate leaks less, and the edge of a Hamming window has more.
_LEAKAGE_LEVEL = 10**-2.5
_MIN_STEP = 4  # power ratio, by which a step exceeds both the noise and the slope inside it
_NULL_FRACTION = 0.1  # of the band; so much may lie in nulls between close scatterers
_SHOULDER_WIDTH_COUNT = 4  # edge widths, over which the slope inside a step is measured
_MIN_SAMPLE_FRACTION = 0.1  # a narrower band is a resonance of the target
_DYNAMIC_RANGE = 1e-4  # power over the middle's; weaker samples add nothing to an image


@dataclass(frozen=True)
class Occupancy:
    """The part of a spectrum that holds the signal.

    Attributes:
        fraction: the fraction of the samples, about the middle one, that hold the signal.
        is_exact: that band ends in steps, or at the ends of the spectrum. Otherwise the true
            fraction is anywhere from `fraction` to 1.
    """

    fraction: float = 1
    is_exact: bool = True


@dataclass(frozen=True)
class _Levels:
    """Each frequency's mean power, over `count` independent values."""

    values: Tensor
    count: float

    def compute_end_level(self, width: int) -> float:
        return float(torch.cat([self.values[:width], self.values[-width:]]).mean())

    def compute_middle_level(self) -> float:
        quarter = len(self.values) // 4
        return float(self.values[quarter:-quarter].mean())

    def compute_threshold_factor(self, width: int) -> float:
        """The factor by which a mean of `width` noise levels exceeds its expectation with the
        probability `_FALSE_ALARM_RATE`."""
        return compute_gamma_quantile(width * self.count, _FALSE_ALARM_SCORE)


def measure_occupancy(spectrum: Tensor) -> Occupancy:
    """The occupancy of a zero-filled (frequencies, pulses) spectrum in rising order."""
    total, target, noise = _compute_levels(spectrum)
    edge_width = max(1, int(_EDGE_TOLERANCE * len(spectrum)))
    candidates = [(total, torch.full_like(total.values, _estimate_white_noise(spectrum)))]
    if target is not None:
        candidates.append((target, noise))
        excess, background = (_Levels(v, target.count) for v in (target.values - noise, noise))
        relative_margin = target.compute_threshold_factor(2 * edge_width) - 1
        if excess.compute_end_level(edge_width) > max(
            relative_margin * background.compute_end_level(edge_width),
            _LEAKAGE_LEVEL * excess.compute_middle_level(),
        ):
            return Occupancy()
    for levels, _ in candidates:
        if count := _count_between_steps(levels):
            return Occupancy(count / len(spectrum))
    widths = edge_width, max(1, int(_SHOULDER_FRACTION * len(spectrum)))
    if not any(_has_low_ends(*pair, width) for pair in candidates for width in widths):
        return Occupancy()
    return Occupancy(_count_above_floor(total, widths[1]) / len(spectrum), is_exact=False)


def find_weaker_band(first: Tensor, second: Tensor) -> int | None:
    """The index of the zero-filled (frequencies, pulses) band whose median power is significantly
    lower, if either's is. The median ignores a receiver's offset and a jammed frequency."""
    levels = [float(compute_power(band).mean(dim=1).median()) for band in (first, second)]
    pulse_count = max(1, int((first.any(dim=0) | second.any(dim=0)).sum()))
    threshold_factor = compute_gamma_quantile(pulse_count, _FALSE_ALARM_SCORE)
    # Each of the two levels may deviate by that factor.
    return levels.index(min(levels)) if max(levels) > threshold_factor**2 * min(levels) else None


def _compute_levels(spectrum: Tensor) -> tuple[_Levels, _Levels | None, Tensor]:
    """The levels of all Doppler cells; those of the cells above the noise threshold, or None; and
    the mean power of the weaker half of the cells."""
    pulse_count = int(spectrum.any(dim=0).sum())
    powers = compute_power(compress_doppler_unshifted(spectrum)).cpu().double()
    total, columns = _Levels(powers.mean(dim=1), pulse_count), powers.mean(dim=0)
    noise = powers[:, columns <= columns.median()].mean(dim=1)
    frequency_count = float(noise.sum().square() / noise.square().sum().clamp_min(1e-300))
    threshold = (
        _Levels(columns, max(1, frequency_count)).compute_threshold_factor(1) * columns.median()
    )
    weights = (columns - threshold).clamp_min(0)
    if not weights.any():
        return total, None, noise
    weights /= weights.sum()
    # Gaps make neighboring Doppler cells depend on each other.
    count = max(1, pulse_count / len(columns) / float(weights.square().sum()))
    return total, _Levels(powers @ weights, count), noise


def _estimate_white_noise(spectrum: Tensor) -> float:
    """The noise power per sample, from the median of the image's exponential pixel powers."""
    # The median does not depend on the order of the pixels, so they are not shifted.
    return float(compute_power(torch.fft.fft2(spectrum, norm="ortho")).median()) / math.log(2)


def _has_low_ends(levels: _Levels, noise: Tensor, width: int) -> bool:
    """Whether the power above `noise` at the ends is significantly under half the middle's."""
    background = _Levels(noise, levels.count)
    signal = levels.compute_middle_level() - background.compute_middle_level()
    limit = background.compute_end_level(width) + _MAX_EDGE_LEVEL * signal
    return levels.compute_end_level(width) * levels.compute_threshold_factor(2 * width) < limit


def _count_between_steps(levels: _Levels) -> int:
    """The samples between two steps that rise from an empty band within the tolerance, or 0."""
    sample_count, middle = len(levels.values), levels.compute_middle_level()
    ends = [v + _DYNAMIC_RANGE * middle for v in (levels.values, levels.values.flip(0))]
    # A step is where a sample most exceeds all that lie beyond it.
    halves = [values[: sample_count // 2] for values in ends]
    starts = [1 + int((half[1:] / half.cummax(0).values[:-1]).argmax()) for half in halves]
    count = sample_count - sum(starts)
    width = max(1, int(_EDGE_TOLERANCE * count / 2))
    is_centered = abs(starts[0] - starts[1]) <= 1 + _SHOULDER_FRACTION * sample_count
    if not is_centered or count < max(_MIN_SAMPLE_FRACTION * sample_count, _SHOULDER_WIDTH_COUNT):
        return 0
    for values, start in zip(ends, starts, strict=True):
        outside = values[: max(1, start + 1 - width)]
        noise = float(outside.median())
        noise_margin = noise * (levels.compute_threshold_factor(1) - 1)
        # Signal outside a step is a taper's tail or a sidelobe, and weighs more than noise.
        bound = noise_margin + _MIN_STEP * max(0, float(outside.max()) - noise - noise_margin)
        inside = values[start + width - 1 : start + count] - noise
        edge = float(inside[0])
        shoulder = float(inside[width : _SHOULDER_WIDTH_COUNT * width].mean())
        # A taper's tail goes on rising as fast, and a lattice has nulls as deep within its band.
        is_step = (
            edge > _LEAKAGE_LEVEL * float(inside.mean()) and edge**2 > _MIN_STEP * bound * shoulder
        )
        if not is_step or min(edge, float(inside.quantile(_NULL_FRACTION))) < _MIN_STEP * bound:
            return 0
    return count


def _count_above_floor(levels: _Levels, width: int) -> int:
    """The samples of the narrowest centered band outside which the noise outweighs the signal."""
    threshold = max(
        2 * levels.compute_end_level(width), _DYNAMIC_RANGE * levels.compute_middle_level()
    )
    above = levels.values > threshold
    indices = (above | above.flip(0)).nonzero()[:, 0]
    return int(indices[-1] - indices[0]) + 1 if len(indices) else len(above)
