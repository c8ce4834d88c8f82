"""Standard errors against the Cramér-Rao bound of a two-dimensional tone."""

import math

import pytest
import torch

from isarlab.scatterers.model import CHIRP, SLOPE
from isarlab.scatterers.residual_image import ResidualImage
from isarlab.scatterers.uncertainty import (
    compute_standard_errors,
    compute_total_errors,
    measure_disagreement,
)

NOISE_POWER = 0.1
POSITIONS = [[row, column] for row in (-10.0, -3.0, 4.0, 11.0) for column in (-22.0, -7, 8, 23)]


def test_standard_errors_equal_the_cramer_rao_bound(make_centers, simulate_fit):
    amplitudes = torch.linspace(0.5, 2, len(POSITIONS)).double()
    fit = simulate_fit(make_centers(POSITIONS, amplitudes.tolist()), NOISE_POWER)
    fit = fit.refine_parameters(NOISE_POWER, 10, 0.01)
    snr = fit.grid.sample_count * amplitudes**2 / NOISE_POWER
    position_bound = (6 / snr).sqrt() / math.tau
    expected = torch.stack([(2 * snr).rsqrt(), position_bound, position_bound])
    ratios = compute_standard_errors(fit, ResidualImage(fit)) / expected
    assert ratios.min() > 0.85
    assert ratios.median(dim=1).values.tolist() == pytest.approx([1] * 3, abs=0.12)


def test_the_disagreement_of_true_centers_is_the_noise_power(make_centers, simulate_fit):
    fits = [simulate_fit(make_centers(POSITIONS), NOISE_POWER) for _ in range(4)]
    powers = [measure_disagreement(fit.refine_parameters(NOISE_POWER, 10, 0.01)) for fit in fits]
    assert float(torch.cat(powers).mean()) == pytest.approx(NOISE_POWER, rel=0.15)


def test_an_unmodeled_attribute_raises_the_disagreement_of_one_center(make_centers, simulate_fit):
    positions = [POSITIONS[0], POSITIONS[-1]]
    fit = simulate_fit(make_centers(positions, attributes={(0, SLOPE): 1}), NOISE_POWER)
    fit = fit.replace_centers(make_centers(positions)).refine_parameters(NOISE_POWER, 10, 0.01)
    sloped, ideal = measure_disagreement(fit) / NOISE_POWER
    assert sloped > 100 and ideal < 3


def test_total_errors_add_the_chirp_and_the_unexplained_fraction(make_centers, simulate_fit):
    fit = simulate_fit(make_centers([[2.0, 3.0]], attributes={(0, CHIRP): 3}), NOISE_POWER)
    image = ResidualImage(fit)
    noise_variances = compute_standard_errors(fit, image)[:, 0] ** 2
    for fraction, expected in ((0.05, [0, 0, 2.25]), (0.4, [0.1, 0.1, 2.35])):
        variances = compute_total_errors(fit, image, fraction)[:, 0] ** 2
        assert (variances - noise_variances).tolist() == pytest.approx(expected, abs=1e-9)
