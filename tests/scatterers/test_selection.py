"""Model-order selection against exact false-alarm rates and dense least squares."""

import pytest
import torch

from isarlab.scatterers.fit import synthesize_echo
from isarlab.scatterers.model import CHIRP, DOPPLER, FIRST_FADING, SLOPE
from isarlab.scatterers.selection import (
    compute_center_threshold,
    compute_gain_threshold,
    compute_penalized_cost,
    prune_attributes,
    prune_centers,
    score_attributes,
)

NOISE_POWER = 0.01


@pytest.mark.parametrize("parameter_count", [1, 2, 4, 7])
def test_thresholds_have_the_stated_false_alarm_rate(parameter_count):
    shape, threshold = torch.tensor([parameter_count / 2, compute_gain_threshold(parameter_count)])
    assert 0.3e-4 < torch.special.gammaincc(shape, threshold) < 1.1e-4


def test_pruning_equals_backward_elimination_by_dense_least_squares(make_centers, simulate_fit):
    truth = make_centers([[2.0, 3.0], [2.4, 3.5], [-6.0, 1.0]], [1, 0.6j, 0.1])
    fit = simulate_fit(truth, NOISE_POWER)
    centers = truth + make_centers([[2.9, 2.4], [-6.2, 1.7], [9.0, -8.0]])
    unit_centers = centers.replace_amplitudes(torch.ones(6, dtype=torch.complex128))
    atoms = torch.stack([synthesize_echo(unit_centers[k : k + 1], fit.grid) for k in range(6)])
    atoms, values = atoms.flatten(1).T.cdouble(), fit.values.flatten().cdouble()

    def solve_subset(indices):
        amplitudes = torch.linalg.lstsq(atoms[:, indices], values).solution
        return float((values - atoms[:, indices] @ amplitudes).norm() ** 2), amplitudes

    min_gain, indices = 15 * NOISE_POWER, list(range(6))
    while True:
        subsets = [[index for index in indices if index != removed] for removed in indices]
        best = min(subsets, key=lambda subset: solve_subset(subset)[0])
        if solve_subset(best)[0] - solve_subset(indices)[0] >= min_gain:
            break
        indices = best
    assert indices == [0, 1, 2]
    pruned = prune_centers(
        fit.replace_centers(centers).refit_amplitudes(0), torch.full((6,), min_gain)
    )
    torch.testing.assert_close(pruned.centers.positions, centers.positions[indices])
    torch.testing.assert_close(
        pruned.centers.amplitudes, solve_subset(indices)[1], atol=1e-4, rtol=0
    )


def test_pruning_returns_a_fit_of_significant_centers_itself(make_centers, simulate_fit):
    fit = simulate_fit(make_centers([[2.0, 3.0], [-6.0, 1.0]]), NOISE_POWER)
    assert prune_centers(fit, torch.full((2,), 15 * NOISE_POWER)) is fit


def test_pruning_merges_coincident_centers_at_any_threshold(make_centers, simulate_fit):
    fit = simulate_fit(make_centers([[2.0, 3.0], [2.0, 3.05]], [0.7, 0.3]), NOISE_POWER)
    pruned = prune_centers(fit, torch.full((2,), 1e-6))
    assert pruned.centers.positions.tolist() == [[2, 3]]
    assert float(pruned.centers.amplitudes.abs()) == pytest.approx(1, abs=0.01)


def test_pruning_can_remove_every_center(make_centers, simulate_fit):
    fit = simulate_fit(make_centers([[2.0, 3.0], [-6.0, 1.0]], 1e-3), NOISE_POWER)
    assert not len(prune_centers(fit, torch.ones(2)).centers)


@pytest.mark.parametrize(
    ("column", "expected_columns"),
    [(CHIRP, [CHIRP]), (SLOPE, [SLOPE]), (FIRST_FADING, [FIRST_FADING, FIRST_FADING + 1])],
)
def test_the_score_test_predicts_the_gain_of_the_true_attribute(
    column, expected_columns, make_centers, simulate_fit
):
    positions = [[2.0, 3.0], [-6.0, -9.0]]
    fit = simulate_fit(make_centers(positions, attributes={(0, column): 0.15}), NOISE_POWER)
    fit = fit.replace_centers(make_centers(positions)).refine_parameters(NOISE_POWER, 10, 0.01)
    gains, is_free = score_attributes(fit, torch.full((2,), NOISE_POWER))
    added_parameters = (is_free & ~fit.centers.is_free).nonzero().tolist()
    assert added_parameters == [[0, column] for column in expected_columns]
    refined = fit.replace_free_parameters(is_free, ()).refine_parameters(NOISE_POWER, 10, 0.01)
    assert gains.tolist() == pytest.approx([fit.cost - refined.cost, 0], rel=0.05)


def test_the_wald_test_keeps_only_true_attributes(make_centers, simulate_fit):
    attributes = {(0, SLOPE): 0.5, (0, CHIRP): 0, (1, SLOPE): 0}
    fit = simulate_fit(make_centers([[2.0, 3.0], [-6.0, -9.0]], 1, attributes), NOISE_POWER)
    fit = fit.refine_parameters(NOISE_POWER, 10, 0.01)
    centers = prune_attributes(fit, torch.full((2,), NOISE_POWER)).centers
    assert centers.is_free[:, DOPPLER + 1 :].count_nonzero() == 1
    assert centers.parameters[:, SLOPE].tolist() == pytest.approx([0.5, 0], abs=0.03)


def test_the_penalized_cost_adds_each_threshold_once(make_centers, simulate_fit):
    centers = make_centers([[2.0, 3.0], [-6.0, 1.0]], attributes={(0, SLOPE): 0.5})
    fit = simulate_fit(centers, NOISE_POWER)
    penalty = 2 * compute_center_threshold(fit.grid) + compute_gain_threshold(1)
    assert compute_penalized_cost(fit, 3) == pytest.approx(fit.cost + 3 * penalty)
