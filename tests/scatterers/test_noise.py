"""Noise levels and weights against noise of known power."""

from dataclasses import replace

import pytest
import torch

from isarlab.scatterers.model import CHIRP
from isarlab.scatterers.noise import (
    compute_unexplained_fraction,
    estimate_noise_levels,
    estimate_row_noise,
    estimate_weights,
)


def test_a_level_is_the_mean_power_despite_outliers():
    powers = torch.empty(2, 20000).exponential_() * torch.tensor([[1], [5]])
    powers[:, :50] = 1e6
    assert estimate_noise_levels(powers).tolist() == pytest.approx([1, 5], rel=0.04)


def test_row_noise_follows_a_trend_and_one_raised_row():
    expected = torch.logspace(0, 1, 64)
    expected[20] *= 10
    actual = estimate_row_noise(torch.empty(64, 1024).exponential_() * expected[:, None], 1024)
    torch.testing.assert_close(actual, expected, rtol=0.12, atol=0)


def test_weights_are_the_inverse_noise_powers(make_centers, simulate_fit):
    fit = simulate_fit(make_centers([[2.0, 3.0]]), 0)
    noise = 0.1 * torch.randn_like(fit.values)
    noise[32:] *= 3
    noise[:, :16] *= 2  # The non-negative ranges.
    grid = estimate_weights(replace(fit, values=fit.values + torch.fft.fft(noise, norm="ortho")))
    for weights, expected_ratio in ((grid.pulse_weights, 9), (grid.range_weights, 1 / 4)):
        first_half, second_half = weights.chunk(2)
        assert float(first_half.mean() / second_half.mean()) == pytest.approx(
            expected_ratio, rel=0.2
        )
        assert float(weights.reciprocal().mean()) == pytest.approx(1)


def test_the_unexplained_fraction_is_the_power_of_the_missing_center(make_centers, simulate_fit):
    centers = make_centers([[2.0, 3.0], [-6.0, 1.0]], [1, 0.5])
    fit = simulate_fit(centers, 0.1)
    assert compute_unexplained_fraction(fit) == 0
    partial_fit = fit.replace_centers(centers[:1])
    assert compute_unexplained_fraction(partial_fit) == pytest.approx(0.25 / 1.25, abs=0.02)


def test_nonrigid_motion_counts_as_unexplained(make_centers, simulate_fit):
    fit = simulate_fit(make_centers([[2.0, 3.0]], attributes={(0, CHIRP): 1}), 1e-4)
    phases = 2 * torch.pi * (fit.grid.times**2 - 1 / 12)
    expected = float((2 - 2 * phases.cos()).mean())
    assert compute_unexplained_fraction(fit) == pytest.approx(expected, rel=0.02)
