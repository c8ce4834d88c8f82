"""Sampling patterns: which pulses and frequencies are received.

A pattern's name is its axes, "azimuth", "range" or "both", and a suffix for its sampler. A sampler
returns the indices of about `count` of the `length` samples along one axis.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from isarlab.errors import require_choice

Mask = NDArray[np.bool_]
_Indices = NDArray[np.int64]
_Sampler = Callable[[int, int, np.random.Generator], _Indices]
# Runs of received samples in a "gapped" pattern.
_GAPPED_RUN_COUNT = 4


def _sample_randomly(length: int, count: int, rng: np.random.Generator) -> _Indices:
    return rng.choice(length, count, replace=False)


def _sample_runs(length: int, count: int, run_count: int, rng: np.random.Generator) -> _Indices:
    """Sample runs of equal length at random positions, with a gap between any two."""
    run_count = min(run_count, count, length - count + 1)
    preceding_missing_counts = np.sort(rng.choice(length - count + 1, run_count, replace=False))
    indices = np.arange(count)
    return np.asarray(indices + preceding_missing_counts[indices * run_count // count])


def _sample_bursts(length: int, count: int, rng: np.random.Generator) -> _Indices:
    """Sample periodic bursts of two samples or more, as a time-multiplexed radar does.

    The period is log-uniform, up to a quarter of `length`.
    """
    min_period = max(4.0, 2 * length / count)
    period = round(min_period * max(1, length / 4 / min_period) ** rng.random())
    offsets = (np.arange(length) + rng.integers(period)) % period
    return np.flatnonzero(offsets < max(offsets.min() + 1, round(period * count / length)))


def _sample_with_stride(length: int, count: int, rng: np.random.Generator) -> _Indices:
    stride = round(length / count)
    return np.arange(rng.integers(stride), length, stride)


def _sample_ends(length: int, count: int, _: np.random.Generator) -> _Indices:
    return np.r_[: count - count // 2, length - count // 2 : length]


_SAMPLERS: dict[str, _Sampler] = {
    "": _sample_randomly,
    "_gapped": lambda length, count, rng: _sample_runs(length, count, _GAPPED_RUN_COUNT, rng),
    "_block": lambda length, count, rng: _sample_runs(length, count, 1, rng),
    "_periodic": _sample_bursts,
    "_thinned": _sample_with_stride,
    "_ends": _sample_ends,
}
_AXES: dict[str, tuple[int, ...]] = {"azimuth": (1,), "range": (0,), "both": (0, 1)}
_PATTERNS = {
    name + suffix: (axes, sampler)
    for suffix, sampler in _SAMPLERS.items()
    for name, axes in _AXES.items()
}
# A suffix alone means "azimuth".
_PATTERNS |= {suffix[1:]: _PATTERNS[f"azimuth{suffix}"] for suffix in _SAMPLERS if suffix}
_PATTERNS["complete"] = ((), _sample_randomly)
PATTERNS = tuple(_PATTERNS)


def has_frequency_gaps(pattern: str) -> bool:
    """Return whether `pattern`, one of `PATTERNS`, drops frequencies."""
    return 0 in _PATTERNS[pattern][0]


def draw_mask(pattern: str, shape: tuple[int, int], ratio: float, rng: np.random.Generator) -> Mask:
    """Draw a bool mask that broadcasts to `shape` = (frequencies, pulses).

    `pattern` is one of `PATTERNS`, and `ratio` the fraction of samples received. A pattern over
    both axes keeps √ratio of each. At least one sample is always received.
    """
    require_choice("pattern", pattern, PATTERNS)
    axes, sampler = _PATTERNS[pattern]
    mask = np.ones((1, 1), dtype=bool)
    for axis in axes:
        length = shape[axis]
        count = max(1, round(length * ratio ** (1 / len(axes))))
        axis_mask = np.zeros(length, dtype=bool)
        axis_mask[sampler(length, count, rng)] = True
        mask = mask & np.expand_dims(axis_mask, 1 - axis)
    return mask
