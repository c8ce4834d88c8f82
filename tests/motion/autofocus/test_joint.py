import math

import numpy as np
import pytest
import torch

from isarlab import reconstruct
from isarlab.motion.autofocus import joint
from isarlab.signal.fourier import compress_range
from isarlab.signal.phasors import remove_phase

RECEIVED = torch.ones(64, dtype=torch.bool)


@pytest.mark.parametrize("ratio", [1, 0.5])
def test_a_random_phase_is_recovered(ratio, point_spectrum, measure_phase_error):
    received, phase = torch.rand(64) < ratio, math.tau * torch.rand(64)
    profiles = compress_range(point_spectrum) * torch.exp(1j * phase) * received
    estimate = joint.estimate_phase_jointly(profiles, received)
    assert measure_phase_error(estimate, phase, received) < 0.1


def test_a_known_phase_of_the_first_pulses_is_continued(point_spectrum, measure_phase_error):
    phase = math.tau * torch.rand(64)
    profiles = compress_range(point_spectrum) * torch.exp(1j * phase)
    estimate = joint.estimate_phase_jointly(profiles, RECEIVED, phase[:48])
    assert measure_phase_error(estimate, phase, RECEIVED) < 0.15


def test_the_descent_ranks_a_focused_start_above_a_defocused_one(point_spectrum):
    rows = 10 ** (30 / 20) * compress_range(point_spectrum)
    starts = torch.exp(1j * torch.stack([torch.zeros(64), math.tau * torch.rand(64)]))
    _, early_costs = joint._run_descent(rows, RECEIVED, starts, 13.0, 1)
    _, final_costs = joint._run_descent(rows, RECEIVED, starts, 13.0, 40)
    assert early_costs[0] < early_costs[1]
    assert final_costs[1] < early_costs[1]


def test_convergence_ignores_a_quadratic_phase_but_no_other():
    times, costs = torch.linspace(-1, 1, 64), torch.arange(4.0)
    candidates = torch.exp(1j * math.tau * torch.rand(64)).expand(4, 1, 64)
    weights = torch.tensor([0, 0.2, 0.4, 0.6])[:, None]
    quadratic = remove_phase(candidates, weights * (1 + 30 * times + times**2))[:, 0]
    vibrating = remove_phase(candidates, weights * torch.sin(20 * times))[:, 0]
    assert joint._has_converged(quadratic, costs, RECEIVED)
    assert not joint._has_converged(vibrating, costs, RECEIVED)


def test_the_search_ends_early_only_when_the_candidates_agree(aircraft, monkeypatch):
    profiles, mask, _ = aircraft
    rng, run_descent, start_counts = np.random.default_rng(1), joint._run_descent, []

    def count_starts(rows, received, starts, *arguments):
        start_counts.append(len(starts))
        return run_descent(rows, received, starts, *arguments)

    monkeypatch.setattr(joint, "_run_descent", count_starts)
    target = profiles * np.exp(7j * rng.random(mask.size))
    noise = rng.normal(size=(*profiles.shape, 2)) @ [1, 1j]
    totals = []
    for echo in (target, noise):
        start_counts.clear()
        reconstruct(echo, mask, domain="range", autofocus=True, model="rd")
        totals.append(sum(start_counts))
    assert totals[0] <= 20 and totals[1] >= 36
