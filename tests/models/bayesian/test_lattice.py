"""The posterior of on-grid points under a periodic mask, against a dense Gaussian mixture."""

from itertools import combinations

import numpy as np
import pytest
import torch

from isarlab.models.bayesian import lattice
from isarlab.models.bayesian.tones import Tones

PULSE_COUNT, PERIOD, NOISE_POWER = 64, 8, 1e-4
PULSES = torch.arange(PULSE_COUNT)
MASK = PULSES % PERIOD < 3


def simulate_tones(cells):
    """Unit tones at (rows, tones) Doppler `cells`, with their noisy Aᴴy and their true image."""
    profiles = torch.exp(2j * torch.pi * cells[..., None].double() * PULSES / PULSE_COUNT).sum(1)
    echo = (profiles + NOISE_POWER**0.5 * torch.randn_like(profiles)) * MASK
    noise, is_used = torch.tensor(NOISE_POWER).double(), torch.ones_like(cells).bool()
    tones = Tones(
        echo[:, MASK], PULSES[MASK], PULSE_COUNT, noise, cells.double() / PULSE_COUNT, is_used
    )
    return tones, *torch.fft.fft(torch.stack([echo, profiles]), norm="ortho")


def test_the_posterior_is_that_of_a_dense_mixture():
    rng, prior_variance, probability = np.random.default_rng(0), 30.0, 0.1
    matrix = np.exp(2j * np.pi * np.outer([1, 2], range(5)) / 5) / 5**0.5
    noise = (rng.standard_normal(2) + 1j * rng.standard_normal(2)) / 2**0.5
    samples = matrix[:, [0, 3]] @ [4, 3j] + noise
    moments = np.zeros((3, 5), complex)
    for support in (list(s) for count in (1, 2, 3) for s in combinations(range(5), count)):
        prior = prior_variance * np.isin(range(5), support)
        inverse = np.linalg.inv(matrix * prior @ matrix.conj().T + np.eye(2))
        likelihood = np.linalg.det(inverse) * np.exp(-samples.conj() @ inverse @ samples)
        gain = prior[:, None] * matrix.conj().T @ inverse
        mean, variance = gain @ samples, prior * (1 - np.diag(gain @ matrix))
        terms = np.ones(5), mean, variance + abs(mean) ** 2
        moments += likelihood.real * probability ** len(support) * np.stack(terms)
    mean, second_moment = moments[1:] / moments[0]
    arguments = [matrix.conj().T @ samples], matrix.conj().T @ matrix, prior_variance, probability
    actual = lattice._posterior(*(torch.tensor(np.asarray(values)) for values in arguments))
    np.testing.assert_allclose(actual[0][0], mean, atol=1e-6)
    np.testing.assert_allclose(actual[1][0], second_moment.real - abs(mean) ** 2, atol=1e-6)


def test_on_grid_rows_are_recovered_and_off_grid_rows_are_rejected(error_db):
    # Cells 3 and 19 lie on each other's grating lobes.
    tones, data, truth = simulate_tones(torch.tensor([[3, 19], [5, 42], [7.5, 30]]))
    mean, variance, is_on_grid = lattice.over_supports(tones, data, PERIOD)
    assert is_on_grid.tolist() == [True, True, False]
    assert error_db(mean[:2], truth[:2]) < -45
    assert ((mean - truth)[:2].abs().square() < 9 * variance[:2]).all()


@pytest.mark.parametrize(
    ("tone_count", "offset", "expected"), [(24, 0.02, True), (24, 0.2, False), (4, 0, False)]
)
def test_only_many_tones_near_cell_centers_count_as_on_the_grid(tone_count, offset, expected):
    tones = simulate_tones(torch.arange(tone_count).view(-1, 1) - offset)[0]
    assert lattice.lie_on_the_grid(tones) is expected
