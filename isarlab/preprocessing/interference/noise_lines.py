"""A test for lines, pulses or frequencies, that hold added noise.

Each sample is complex Gaussian, with a level for its line and one for its cell. The log of the
ratio of two lines' floors then has a known spread, whatever the cells' levels are and however the
target moves among them. A line is interference if

1. its floor is raised, and holds a tenth or more of its power: the excess fills the cells;
2. no gain explains the rise: it is a step, or the line has less contrast than the others;
3. the other lines do not predict it.
"""

import math
from statistics import NormalDist

import torch
from torch import Tensor

from isarlab.preprocessing.interference.line_prediction import LinePredictor
from isarlab.preprocessing.interference.lines import Lines

# Probability, per line, of a spurious rise, or of a spurious prediction of a line of noise.
_FALSE_ALARM_RATE = 1e-5
# The same for a prediction that is too weak to show a target, but makes the line ambiguous.
_AMBIGUITY_RATE = 1e-2
_FALSE_ALARM_SCORE = -NormalDist().inv_cdf(_FALSE_ALARM_RATE)  # standard deviations
_LOG_POWER_STD = math.pi / math.sqrt(6)  # nepers; of the logarithm of an exponential variate
# Nepers. Dropping a fraction p of the lines lowers the image's noise if theirs is more than
# (2 - p) / (1 - p) times the rest's. This is that ratio at p = 0.6.
_MIN_RISE = math.log(3.5)
_MIN_FLATNESS = math.log(0.1)  # noise 10 dB under the echo; filling a gap can cost as much
_DOMINANT_FLATNESS = math.log(0.5)  # the floor outweighs the peaks, so it is not their sidelobes
_BASELINE_LENGTH = 2  # lines; the time constant of the baseline's exponential average


def detect_noise_lines(lines: Lines) -> Tensor:
    """The indices of the lines that hold interference. The result is empty unless one line passes
    every test at `_FALSE_ALARM_RATE`; the other raised lines then need less evidence."""
    indices, floors, flatness = lines.indices, lines.floors, lines.flatness
    reference = floors.quantile(1 - lines.max_fraction)
    raised = (floors > reference + _MIN_RISE) & (flatness > _MIN_FLATNESS)
    if not raised.any() or lines.is_signal_band(raised):
        return indices[:0]

    noise_margin = _FALSE_ALARM_SCORE * _LOG_POWER_STD * math.sqrt(2 / lines.independent_count)
    margin, is_reference = max(_MIN_RISE, noise_margin), floors <= reference
    has_reduced_contrast = flatness > flatness[is_reference].median() + margin
    baseline = _track_baseline(floors, is_reference, margin)
    baseline = torch.where(has_reduced_contrast, baseline.clamp_max(reference), baseline)
    raised &= floors > baseline + _MIN_RISE
    is_dominant = flatness > _DOMINANT_FLATNESS
    weak = raised & ~is_dominant
    raised[weak] = lines.compute_sidelobe_free_floors(weak) > baseline[weak] + _MIN_RISE

    # A specular flash can peak in a gap. Its sidelobes fall with the square of the distance.
    lags = indices.diff(prepend=indices[:1] - 2, append=indices[-1:] + 2)
    required_rise = _MIN_RISE + noise_margin + 2 * torch.maximum(lags[:-1], lags[1:]).log()
    steps = floors.diff(prepend=floors[:1], append=floors[-1:])
    rises = torch.where(
        has_reduced_contrast, floors - baseline, torch.maximum(steps[:-1], -steps[1:])
    )
    is_confirmed = raised & (rises > required_rise)
    if not is_confirmed.any():
        return indices[:0]

    predictor = LinePredictor(lines, is_reference, raised, baseline)
    ambiguous = predictor.is_predicted(raised, torch.zeros_like(raised), _AMBIGUITY_RATE)
    unpredicted = raised & ~ambiguous
    is_confirmed &= unpredicted & (predictor.target_fractions < math.exp(-_MIN_RISE))
    # Among equally strong lines that are mostly predicted, the rest were missed by chance.
    counts = [_count_near(floors[kind], floors, margin) for kind in (unpredicted, ambiguous)]
    is_confirmed &= counts[0] > counts[1]
    if not is_confirmed.any():
        return indices[:0]
    is_as_strong = floors > floors[is_confirmed].min() - margin
    is_jammed = raised & (
        is_as_strong | lines.expand_by_guard(is_confirmed) | (unpredicted & is_dominant)
    )
    is_jammed &= ~predictor.is_predicted(
        is_jammed & ambiguous, is_jammed & unpredicted, _FALSE_ALARM_RATE
    )
    is_target = predictor.is_serially_correlated(is_jammed, _FALSE_ALARM_RATE)
    return indices[:0] if is_target else indices[is_jammed]


def _track_baseline(floors: Tensor, is_reference: Tensor, margin: float) -> Tensor:
    """The log floor that each line would have by continuity with the lines before or after it,
    whichever is higher. The average skips lines that are more than `margin` above it."""

    def track_forward(values: list[float], can_start: list[bool]) -> list[float]:
        start = can_start.index(True)
        level, levels = values[start], [-math.inf] * start
        for value in values[start:]:
            levels.append(level)
            if value < level + margin:
                level += (max(value, level - margin) - level) / _BASELINE_LENGTH
        return levels

    values, can_start = floors.tolist(), is_reference.tolist()
    backward = track_forward(values[::-1], can_start[::-1])[::-1]
    return floors.new_tensor([track_forward(values, can_start), backward]).amax(dim=0)


def _count_near(values: Tensor, centers: Tensor, width: float) -> Tensor:
    """How many of `values` lie in an interval of `width` about each of `centers`."""
    ordered = values.sort().values
    upper, lower = (torch.searchsorted(ordered, centers + side * width / 2) for side in (1, -1))
    return upper - lower
