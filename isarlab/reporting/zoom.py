"""Selection of the part of an image that a figure shows: a box around the target's peaks."""

import numpy as np
from scipy.ndimage import maximum_filter

Limits = list[tuple[float, float]]
"""(low, high) along the rows, and along the columns."""

# The farthest peaks are left out of the box as outliers if they meet all three of these limits.
_MAX_OUTLIER_COUNT = 3
# Their fraction of the power of all peaks.
_MAX_OUTLIER_POWER_FRACTION = 0.05
# The size of the box without them, relative to its size with them.
_MAX_SIZE_RATIO = 0.6
# The side of the box, relative to the extent of the peaks.
_MARGIN_FACTOR = 1.25


def find_local_maxima(magnitude: np.ndarray, threshold: float) -> np.ndarray:
    """The (row, column) indices, (peaks, 2), of an image's local maxima above `threshold`."""
    is_maximum = magnitude == maximum_filter(magnitude, 3, mode="wrap")
    return np.argwhere((magnitude > threshold) & is_maximum)


def compute_target_limits(
    positions: np.ndarray, powers: np.ndarray, min_size: np.ndarray
) -> Limits:
    """A box around at least one peak, which leaves out a few weak and distant ones.

    Args:
        positions: (peaks, 2), in one unit for both axes.
        powers: (peaks,), linear.
        min_size: (2,), the smallest size of the box along each axis, in the unit of `positions`.
    """

    def compute_size(is_included: np.ndarray) -> float:
        return max(*np.ptp(positions[is_included], axis=0), *min_size)

    is_kept = np.ones(len(positions), bool)
    distances = abs(positions - np.median(positions, axis=0)).max(axis=1)
    farthest = np.argsort(-distances)[: min(_MAX_OUTLIER_COUNT, (len(positions) - 1) // 4)]
    for count in range(1, len(farthest) + 1):
        is_outlier = np.isin(np.arange(len(positions)), farthest[:count])
        is_weak = powers[is_outlier].sum() < _MAX_OUTLIER_POWER_FRACTION * powers.sum()
        if is_weak and compute_size(~is_outlier) < _MAX_SIZE_RATIO * compute_size(is_kept):
            is_kept = ~is_outlier
    low, high = positions[is_kept].min(axis=0), positions[is_kept].max(axis=0)
    half_sizes = np.maximum(_MARGIN_FACTOR * (high - low).max() + min_size / 4, min_size) / 2
    return [
        (center - half_size, center + half_size)
        for center, half_size in zip((low + high) / 2, half_sizes, strict=True)
    ]
