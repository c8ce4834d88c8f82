"""The box that a figure shows around a target."""

import numpy as np
import pytest

from isarlab.reporting.zoom import compute_target_limits, find_local_maxima

CLUSTER = np.array([[-5.0, -5], [-5, 5], [5, -5], [5, 5], [0, 0]])
MIN_SIZE = np.array([4.0, 4.0])


def test_local_maxima_exceed_the_threshold_and_wrap_around():
    magnitude = np.zeros((8, 8))
    magnitude[0, 3], magnitude[7, 3], magnitude[4, 4], magnitude[2, 6] = 1, 2, 3, 0.1
    assert find_local_maxima(magnitude, 0.5).tolist() == [[4, 4], [7, 3]]


@pytest.mark.parametrize(("power", "is_included"), [(0.01, False), (1, True)])
def test_a_distant_peak_is_excluded_only_if_weak(power, is_included):
    positions, powers = np.r_[CLUSTER, [[100, 0]]], np.r_[np.ones(5), power]
    low, high = np.transpose(compute_target_limits(positions, powers, MIN_SIZE))
    is_inside = ((low < positions) & (positions < high)).all(axis=1)
    assert is_inside.tolist() == [True] * 5 + [is_included]


def test_a_single_peak_is_centered_in_the_minimum_size():
    assert compute_target_limits(np.array([[3.0, -1]]), np.ones(1), MIN_SIZE) == [(1, 5), (-3, 1)]
