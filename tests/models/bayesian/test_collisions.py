"""Points under short bursts, where two of them can lie on each other's grating lobes."""

from itertools import product

import numpy as np
import pytest
import torch

from isarlab import reconstruct
from isarlab.models.bayesian import collisions
from isarlab.models.bayesian.tones import Tones

PULSES = torch.arange(64)


def synthesize_tones(frequencies):
    """(pulses, tones), for frequencies in cycles per pulse."""
    return torch.exp(2j * torch.pi * PULSES[:, None] * torch.as_tensor(frequencies).double())


def create_tones(profile, mask, noise_power, frequencies):
    samples = (profile + noise_power**0.5 * torch.randn_like(profile))[None, mask]
    cycles, noise = torch.tensor([frequencies]).double(), torch.tensor(noise_power).double()
    return Tones(samples, PULSES[mask], len(PULSES), noise, cycles, torch.ones_like(cycles).bool())


@pytest.mark.parametrize(
    ("mask", "expected"),
    [(PULSES % 12 < 3, 12), (PULSES**2 % 7 < 2, 7), (PULSES % 32 < 8, None), (PULSES < 9, None)],
)
def test_a_period_must_repeat_three_times(mask, expected):
    assert collisions.period_of(mask) == expected


def test_the_mean_over_colliding_pairs_is_that_of_a_dense_mixture():
    period, noise_power, frequencies = 6, 0.5, torch.tensor([0.113, 0.113 + 2 / 6]).double()
    mask, profile = PULSES % period < 2, synthesize_tones(frequencies).sum(dim=1)
    tones = create_tones(profile, mask, noise_power, frequencies.tolist())
    samples, prior_variance = tones.samples[0], tones.fit[2].abs().square().mean()
    log_evidences, images = [], []
    for shifts in product(range(period), repeat=2):
        atoms = synthesize_tones(frequencies + torch.tensor(shifts) / period)
        covariance = prior_variance * atoms[mask] @ atoms[mask].mH
        covariance += noise_power * torch.eye(len(samples))
        weights = torch.linalg.solve(covariance, samples)
        log_evidences.append(-torch.vdot(samples, weights).real - covariance.slogdet().logabsdet)
        images.append(
            torch.fft.fft(atoms @ atoms[mask].mH @ weights, norm="ortho") * prior_variance
        )
    probabilities = torch.stack(log_evidences).softmax(dim=0)
    assert probabilities.max() < 0.2
    change, variance = collisions.over_collisions(tones, period)
    expected = probabilities.cdouble() @ torch.stack(images)
    torch.testing.assert_close((tones.image()[0] + change)[0], expected, atol=1e-3, rtol=0)
    assert variance.min() >= 0 and variance.sum() > 1


def test_tones_that_do_not_collide_are_left_unchanged():
    frequencies = [0.113, 0.2]
    tones = create_tones(synthesize_tones(frequencies).sum(dim=1), PULSES % 6 < 2, 0.1, frequencies)
    change, variance = collisions.over_collisions(tones, 6)
    assert not change.any() and not variance.any()


def test_three_grating_lobes_are_replaced_by_the_true_pair():
    period, frequencies = 8, [0.113, 0.113 + 2 / 8]
    profile = synthesize_tones(frequencies) @ torch.tensor([1, 0.8j]).cdouble()
    lobes = [0.113 + shift / period for shift in (-1, 1, 3)]
    tones = create_tones(profile, PULSES % period < 3, 1e-3, lobes)
    assert tones.misfit() < 2e-3
    tones = collisions.with_pairs_for_crowds(tones, period)
    assert sorted(tones.cycles[tones.used].tolist()) == pytest.approx(frequencies, abs=1e-3)


def draw_noise(shape, rng):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / 2**0.5


def reconstruct_points(seed, period, has_off_grid_tone=False):
    """The truth, and the default's and fista's results from a quarter of the pulses at 20 dB."""
    rng, scene = np.random.default_rng(seed), np.zeros((128, 256), complex)
    scene.flat[rng.choice(scene.size, 300, replace=False)] = draw_noise(300, rng)
    profiles = np.fft.ifft(scene, norm="ortho")
    if has_off_grid_tone:
        profiles[7] = np.exp(2j * np.pi * 20.4 / 256 * np.arange(256)) / 10
    echo = profiles + 0.01 * draw_noise(scene.shape, rng)
    mask = np.arange(256) % period < period // 4
    results = (reconstruct(echo, mask, domain="range", model=name) for name in ("default", "fista"))
    return reconstruct(profiles, domain="range", model="rd").image, *results


@pytest.mark.parametrize(("period", "seed"), [(8, 2), (8, 5), (12, 4)])
def test_the_default_has_less_error_than_fista_under_short_bursts(period, seed, error_db):
    truth, default, fista = reconstruct_points(seed, period)
    assert error_db(default.image, truth) < error_db(fista.image, truth)
    assert np.linalg.norm(default.std) > 0.8 * np.linalg.norm(default.image - truth)


def test_one_off_grid_tone_among_on_grid_points_is_recovered(error_db):
    truth, default, _ = reconstruct_points(0, 8, has_off_grid_tone=True)
    assert error_db(default.image[7], truth[7]) < -20


def test_three_grating_lobes_do_not_replace_two_tones_in_an_image(error_db):
    rng, profiles = np.random.default_rng(4), np.zeros((64, 256), complex)
    amplitudes = rng.standard_normal((24, 4, 1, 2)) @ [1, 1j] / 2**0.5
    tones = np.exp(2j * np.pi * rng.uniform(-0.25, 0.25, (24, 4, 1)) * np.arange(256))
    profiles[20:44] = (amplitudes * tones).sum(axis=1)
    echo = profiles + rng.standard_normal((64, 256, 2)) @ [1, 1j] / 200**0.5
    image = reconstruct(echo, np.arange(256) % 12 < 3, domain="range").image
    assert error_db(image, reconstruct(profiles, domain="range", model="rd").image) < -28
