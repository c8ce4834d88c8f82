"""The choice between two close points and one center with attributes, from the wrong start."""

import pytest
import torch

from isarlab.scatterers.model import DOPPLER, FIRST_FADING
from isarlab.scatterers.neighborhoods import (
    find_neighbors,
    measure_ambiguities,
    refit_neighborhoods,
)
from isarlab.scatterers.residual_image import ResidualImage

FREE_FADING = {(0, FIRST_FADING): 0, (0, FIRST_FADING + 1): 0}


def refit_centers(fit, centers, noise_power):
    return fit.replace_centers(centers).refit_amplitudes(0).refine_parameters(noise_power, 20, 0.1)


def test_a_neighborhood_extends_further_in_doppler_than_in_range(make_centers):
    is_neighbor = find_neighbors(make_centers([[0.0, 0.0], [0.0, 3.0], [3.0, 0.0]]))
    assert is_neighbor.int().tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1]]


def test_two_points_fitted_to_a_fading_center_are_merged(make_centers, simulate_fit):
    truth = make_centers([[2.0, 3.0]], attributes=FREE_FADING | {(0, FIRST_FADING): 1})
    fit = refit_centers(simulate_fit(truth, 0.01), make_centers([[2, 2.7], [2, 3.3]]), 0.01)
    centers = refit_neighborhoods(fit, ResidualImage(fit)).centers
    torch.testing.assert_close(centers.parameters, truth.parameters, atol=0.03, rtol=0)


def test_a_fading_center_fitted_to_two_points_is_split(make_centers, simulate_fit):
    truth = make_centers([[2, 2.7], [2, 3.3]], [1, 0.7j])
    fit = refit_centers(simulate_fit(truth, 0.01), make_centers([[2.0, 3.0]], 1, FREE_FADING), 0.01)
    centers = refit_neighborhoods(fit, ResidualImage(fit)).centers
    centers = centers[centers.parameters[:, DOPPLER].argsort()]
    torch.testing.assert_close(centers.parameters, truth.parameters, atol=0.03, rtol=0)


def test_the_ambiguity_of_a_pair_in_phase_is_half_the_separation(make_centers, simulate_fit):
    fit = simulate_fit(make_centers([[2, 2.75], [2, 3.25], [-6, 1]]), 0.1)
    fit = refit_centers(fit, make_centers([[2.0, 3.0], [-6.0, 1.0]], 1, FREE_FADING), 0.1)
    pair_distances, point_distances = measure_ambiguities(fit, ResidualImage(fit)).tolist()
    assert pair_distances == pytest.approx([0, 0.25], abs=0.08)
    assert point_distances == [0, 0]
