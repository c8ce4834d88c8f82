"""The fit of off-grid tones against known frequencies and dense least squares."""

import math
from dataclasses import replace

import pytest
import torch

from isarlab.models.bayesian.tones import Tones

PULSE_COUNT, NOISE_POWER = 128, 1e-4
PULSES = torch.arange(PULSE_COUNT)
RANDOM_MASK = torch.rand(PULSE_COUNT, generator=torch.Generator().manual_seed(0)) < 0.5
# In cycles per pulse, (rows, tones). The second row holds a pair 1.3 cells apart.
FREQUENCIES = torch.tensor([[0.1013, 0.3377, 0.8121], [0.2, 0.21, 0.6543]]).double()
AMPLITUDES = torch.tensor([[1, 0.5j, -0.2], [1, 0.7j, 0.4]]).cdouble()


def synthesize_rows(frequencies, amplitudes):
    return (amplitudes[..., None] * torch.exp(1j * math.tau * frequencies[..., None] * PULSES)).sum(
        1
    )


def create_tones(frequencies, mask=RANDOM_MASK, profiles=None):
    """Tones at `frequencies`, for noisy samples of `profiles` or else of the true tones."""
    profiles = synthesize_rows(FREQUENCIES, AMPLITUDES) if profiles is None else profiles
    samples = (profiles + NOISE_POWER**0.5 * torch.randn_like(profiles))[:, mask]
    noise, is_used = torch.tensor(NOISE_POWER).double(), torch.ones_like(frequencies).bool()
    return Tones(samples, PULSES[mask], PULSE_COUNT, noise, frequencies, is_used)


def assert_frequencies_are_true(tones):
    assert tones.used.sum(dim=1).tolist() == [3, 3]
    actual = (tones.cycles[tones.used] % 1).view(2, 3).sort().values
    torch.testing.assert_close(actual, FREQUENCIES, atol=0.02 / PULSE_COUNT, rtol=0)


def test_tones_start_at_the_highest_peaks():
    levels = torch.tensor([[0, 1, 9, 8, 0, 3, 0, 2.0]])
    tones = Tones.at_peaks(levels, 2, torch.ones(1, 4).cfloat(), PULSES[:4] > 0, torch.tensor(1))
    assert tones.cycles.tolist() == [[2 / 8, 5 / 8]]


def test_gauss_newton_steps_converge_from_a_quarter_of_a_cell():
    tones = create_tones(FREQUENCIES + torch.tensor([-0.25, 0.25, 0.25]) / PULSE_COUNT)
    assert_frequencies_are_true(tones._refined()._refined()._refined())


def test_a_gauss_newton_step_is_limited_to_a_fraction_of_a_cell():
    tones = create_tones(FREQUENCIES + 0.6 / PULSE_COUNT)
    largest_step = float((tones._refined().cycles - tones.cycles).abs().max())
    assert largest_step == pytest.approx(0.3 / int(tones.kept[-1] - tones.kept[0]))


@pytest.mark.parametrize("threshold", [1e-3, 3, 20, 1e3])
def test_pruning_equals_backward_elimination_by_dense_least_squares(threshold):
    tones = create_tones(torch.cat([FREQUENCIES, FREQUENCIES[:, :2] - 0.4 / PULSE_COUNT], dim=1))

    def compute_cost(row, indices):
        atoms = torch.exp(1j * math.tau * tones.cycles[row, indices] * tones.kept[:, None])
        samples = tones.samples[row]
        return float((samples - atoms @ (atoms.pinverse() @ samples)).norm() ** 2)

    for row, is_used in enumerate(tones._pruned(torch.tensor(threshold)).used):
        indices = list(range(5))
        while indices:
            subsets = [[index for index in indices if index != removed] for removed in indices]
            cost, best = min((compute_cost(row, subset), subset) for subset in subsets)
            if cost - compute_cost(row, indices) >= threshold:
                break
            indices = best
        assert is_used.nonzero()[:, 0].tolist() == indices


@pytest.mark.parametrize("has_grating_lobes", [False, True])
def test_the_search_removes_false_tones_and_adds_missing_ones(has_grating_lobes):
    starts = torch.cat([FREQUENCIES[:, :2] + 0.001, torch.full((2, 3), 0.45)], dim=1)
    tones = replace(create_tones(starts), used=(torch.arange(5) < 3).expand(2, 5))
    tones = tones.settled(has_grating_lobes)
    assert_frequencies_are_true(tones)
    assert tones.misfit().tolist() == pytest.approx([NOISE_POWER] * 2, rel=0.4)


def test_a_greedy_refit_escapes_from_grating_lobes():
    starts = torch.cat([FREQUENCIES + 1 / 16, torch.zeros(2, 2)], dim=1)
    lobes = create_tones(starts, PULSES % 16 < 6)
    assert_frequencies_are_true(lobes.or_better(lobes.afresh()))


def test_noise_gives_few_tones():
    profiles = torch.zeros(200, PULSE_COUNT, dtype=torch.complex128)
    tones = create_tones(torch.rand(200, 3).double(), profiles=profiles).settled(False)
    assert tones.used.any(dim=1).float().mean() < 0.06


def test_the_image_variance_matches_the_squared_error():
    frequencies, amplitudes = FREQUENCIES.repeat(30, 1), AMPLITUDES.repeat(30, 1)
    profiles = synthesize_rows(frequencies, amplitudes)
    image, variance = create_tones(frequencies, profiles=profiles)._refined().image()
    squared_error = (image - torch.fft.fft(profiles, norm="ortho")).abs().square()
    # The variance allows two complex parameters for each tone, and the fit has one and a half.
    assert 0.55 < squared_error.sum() / variance.sum() < 0.9


def test_the_evidence_prefers_the_true_number_of_tones():
    tones = create_tones(torch.cat([FREQUENCIES, torch.full((2, 1), 0.45)], dim=1))
    models = [replace(tones, used=(torch.arange(4) < count).expand(2, 4)) for count in (2, 3, 4)]
    assert torch.stack([model.surprise() for model in models]).argmin(dim=0).tolist() == [1, 1]
