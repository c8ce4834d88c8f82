import pytest
import torch

from isarlab.scatterers.chirp_search import match_chirps
from isarlab.scatterers.model import CHIRP, DOPPLER


@pytest.mark.parametrize("chirp", [-9, 6])
def test_the_search_finds_the_chirp_and_the_doppler(chirp, make_centers, simulate_fit):
    truth = make_centers([[2.0, 3.0], [-6.0, 1.0]], attributes={(0, CHIRP): chirp})
    fit = simulate_fit(truth, 0.01).replace_centers(truth[:0])
    matched, ratios = match_chirps(fit, make_centers([[2.0, 4.5], [-6.0, 1.0]], 0), 2)
    torch.testing.assert_close(matched.parameters[:, DOPPLER:], truth.parameters[:, DOPPLER:])
    assert matched.is_free[:, CHIRP].tolist() == [True, False]
    times = fit.grid.times
    coherence = torch.exp(2j * torch.pi * (chirp * times**2 - 1.5 * times)).mean().abs() ** 2
    assert ratios.tolist() == pytest.approx([1 / float(coherence), 1], rel=0.05)


@pytest.mark.parametrize("amplitude", [1, 1j, -1])
def test_two_points_are_not_matched_as_a_chirp(amplitude, make_centers, simulate_fit):
    truth = make_centers([[2.0, 3.0], [2.0, 4.5]], [1, amplitude])
    fit = simulate_fit(truth, 0.01).replace_centers(truth[:0])
    assert (
        not match_chirps(fit, make_centers(truth.positions.tolist(), 0), 2)[0]
        .is_free[:, CHIRP]
        .any()
    )
