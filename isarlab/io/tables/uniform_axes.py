"""The indices of a table's frequencies, angles or times on a uniform grid."""

import math

import numpy as np

from isarlab.io.errors import FormatError
from isarlab.limits import MAX_SAMPLES

# In steps: the largest distance of a rounded or jittered value from its grid point.
_MAX_JITTER = 0.3
# In steps: a smooth deviation of this size is a phase error of 0.06 rad at the image's edge.
_MAX_DRIFT = 0.02
# In steps: a gap is at least 2, so any shorter interval is a single step.
_MAX_SINGLE_STEP = 1.6
# Fraction of the grid's points that hold a value. It bounds memory at 50 times the table's size.
_MIN_OCCUPANCY = 0.02
# In steps: how closely angles with no unit must continue across 2π to count as radians.
_SEAM_TOLERANCE = 0.1
# An untitled axis that lies above this is in hertz, not degrees.
MIN_FREQUENCY_HZ = 1e6


def compute_grid_indices(axis: np.ndarray) -> np.ndarray:
    """The grid index, from 0, of each value of a strictly monotonic axis, which may skip steps.

    Raises `FormatError` if the values lie on no uniform grid.
    """
    intervals = np.abs(np.diff(axis))
    step = intervals[intervals < _MAX_SINGLE_STEP * intervals.min()].mean()
    indices = np.r_[0, (intervals / step).round().cumsum()]
    description = f"its axis from {axis[0]:g} to {axis[-1]:g}"
    if len(axis) < _MIN_OCCUPANCY * indices[-1]:
        widest = intervals.argmax()
        raise FormatError(
            f"{description} has {len(axis)} values over {indices[-1]:,.0f} steps of {step:g}: it "
            f"is unevenly spaced, or {axis[widest]:g} or {axis[widest + 1]:g} is an outlier"
        )
    slope, intercept = np.polyfit(indices, axis - axis[0], 1)
    residuals = (axis - axis[0] - intercept) / slope - indices
    # Rounding and jitter show in the second differences; logarithmic spacing hardly does.
    jitter = np.abs(np.diff(residuals, 2)).max(initial=0)
    is_off_grid = np.abs(intervals / step - np.diff(indices)).max() > _MAX_JITTER
    if is_off_grid or np.abs(residuals).max() > min(_MAX_DRIFT + jitter, _MAX_JITTER):
        raise FormatError(
            f"{description} is unevenly spaced, with intervals from {intervals.min():.4g} to "
            f"{intervals.max():.4g}: resample it to a uniform step"
        )
    return indices.astype(int)


def unwrap_angles(angles: np.ndarray, period: float | None) -> np.ndarray:
    """Angles in any order, with a sector that crosses 360° or ±180° made contiguous.

    `period` is a full circle in the angles' unit, or None if that may be degrees or radians.
    """
    distinct = np.unique(angles)
    if len(distinct) < 3:
        return angles
    intervals, span = np.diff(distinct), distinct[-1] - distinct[0]
    step = intervals.min()
    if period is None:
        period = math.tau if abs(math.tau - span - step) < _SEAM_TOLERANCE * step else 360
    seam, (second_widest, widest) = period - span, np.sort(intervals)[-2:]
    # A full circle may list its first angle again at the end.
    min_opening = 2 * max(seam, second_widest) if seam > step / 2 else period / 2
    if seam < -step / 2 or widest <= min_opening:
        return angles
    return np.where(angles <= distinct[intervals.argmax()], angles + period, angles)


def allocate_matrix(row_count: int, column_count: int, sample_count: int) -> np.ndarray:
    """A complex128 matrix of NaN, of which the caller will set `sample_count` entries.

    Raises `FormatError` if it would be too large, or almost empty.
    """
    if row_count * column_count > min(MAX_SAMPLES, sample_count / _MIN_OCCUPANCY):
        raise FormatError(
            f"its axes span {row_count:,}×{column_count:,} grid points for {sample_count:,} "
            f"samples, and the limit is {1 / _MIN_OCCUPANCY:.0f} for each sample and "
            f"{MAX_SAMPLES:,} in all: check them for outliers"
        )
    return np.full((row_count, column_count), complex("nan+nanj"))
