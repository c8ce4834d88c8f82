"""The Bayesian models under bursts, long gaps, short apertures and decimated pulses."""

import numpy as np
import pytest
import torch

from isarlab import held_out_error_db, load_model, read_recording, reconstruct
from isarlab.data.build import build_data
from isarlab.physics.aperture import Aperture
from isarlab.physics.gaps import GapStructure
from isarlab.physics.sampling import draw_mask

both_models = pytest.mark.parametrize("model", ["sbl", "priornet"])
PULSES = np.arange(128)
MASKS = {
    "periodic": PULSES % 16 < 5,
    "bursts": (PULSES % 43 < 14) & (PULSES > 3),
    "block": abs(PULSES - 64) < 24,
    "ends": abs(PULSES - 64) > 40,
}


def draw_noise(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / 2**0.5


def add_noise(echo, rng, snr_db=20):
    return echo + draw_noise(rng, *echo.shape) * np.sqrt(
        np.mean(abs(echo) ** 2) / 10 ** (snr_db / 10)
    )


def form_image(echo, mask=None, model="default", domain="range"):
    return reconstruct(echo, mask, domain=domain, model=model).image


def draw_tones(rng, rows=12):
    profiles = np.zeros((32, 128), complex)
    tones = np.exp(2j * np.pi * rng.uniform(-0.25, 0.25, (rows, 3, 1)) * PULSES)
    profiles[10 : 10 + rows] = (draw_noise(rng, rows, 3, 1) * tones).sum(axis=1)
    return profiles


def simulate_aircraft(index, size=(64, 128)):
    return (
        build_data("aircraft", size=size, ratio=1, snr_db=30)
        .make_sample("test", index)
        .echo[0]
        .numpy()
    )


@pytest.mark.parametrize("pattern", ["azimuth", "periodic", "block", "ends", "thinned"])
def test_masks_are_classified_by_their_grating_lobes(pattern):
    masks = [draw_mask(pattern, (8, 256), 0.25, np.random.default_rng(n)) for n in range(20)]
    actual = [GapStructure.from_mask(torch.from_numpy(mask)) for mask in masks]
    assert {gaps.structured for gaps in actual} == {pattern != "azimuth"}
    assert {gaps.copies for gaps in actual} == {(1, 4 if pattern == "thinned" else 1)}
    assert np.mean(masks) == pytest.approx(0.25, abs=0.02)


@both_models
def test_a_point_in_bursts_has_no_grating_lobes(model, error_db):
    rng = np.random.default_rng(0)
    profiles = np.outer(np.sinc(np.arange(32) - 15.3), np.exp(0.31j * PULSES))
    actual = form_image(add_noise(profiles, rng), PULSES % 32 < 8, model)
    assert error_db(actual, form_image(profiles, model="rd")) < -15


@pytest.mark.parametrize("pattern", ["random", "periodic", "bursts"])
def test_the_default_has_less_error_on_tones_than_the_baselines(pattern, error_db):
    rng = np.random.default_rng(1)
    profiles, mask = draw_tones(rng), MASKS.get(pattern, rng.random(128) < 0.35)
    echo, truth = add_noise(profiles, rng), form_image(profiles, model="rd")
    default, *baselines = (
        error_db(form_image(echo, mask, m), truth) for m in ("default", "iaa", "fista")
    )
    assert default < min(baselines)


def test_iaa_equals_the_dense_definition(error_db):
    rng = np.random.default_rng(0)
    echo, indices = (
        add_noise(draw_tones(rng), rng, 10)[10:11, :32],
        np.flatnonzero(rng.random(32) < 0.6),
    )
    atoms = np.exp(2j * np.pi * np.outer(np.arange(32), np.arange(128)) / 128)
    received_atoms, samples = atoms[indices], echo[0, indices]
    amplitudes = received_atoms.conj().T @ samples / len(indices)
    for _ in range(13):
        powers = abs(amplitudes) ** 2
        inverse = np.linalg.inv((received_atoms * powers) @ received_atoms.conj().T)
        correlation = received_atoms.conj().T @ inverse @ samples
        amplitudes = correlation / np.einsum(
            "ki,kl,li->i", received_atoms.conj(), inverse, received_atoms
        )
    expected = form_image((atoms @ (powers * correlation))[None], model="rd")
    assert error_db(form_image(echo, np.isin(np.arange(32), indices), "iaa"), expected) < -40


@both_models
@pytest.mark.parametrize("pattern", MASKS)
def test_error_bars_have_the_stated_coverage_under_every_pattern(model, pattern):
    coverages = []
    for index in range(4):
        echo = simulate_aircraft(index)
        noisy_echo = add_noise(echo, np.random.default_rng(index), 15)
        result = reconstruct(noisy_echo, MASKS[pattern], domain="frequency", model=model)
        expected = abs(result.image) ** 2 + result.std**2
        is_covered = (
            abs(result.image - form_image(echo, None, "rd", "frequency")) < 1.517 * result.std
        )
        coverages.append(is_covered[expected > expected.max() / 1000].mean())
    assert 0.83 < np.mean(coverages) < {"priornet": 0.97, "sbl": 0.99}[model]


def test_gaps_in_frequency_are_filled_as_gaps_in_time_are(error_db):
    echo, mask = simulate_aircraft(0), MASKS["periodic"]
    in_time = form_image(echo, mask, domain="frequency")
    in_frequency = form_image(echo.conj().T, mask[:, None], domain="frequency")
    assert error_db(in_frequency.conj().T, in_time) < -30


def test_the_default_has_less_error_than_l1_with_gaps_on_both_axes(error_db):
    echo, mask = simulate_aircraft(0), (np.arange(64)[:, None] % 16 < 11) & (PULSES % 16 < 8)
    truth = form_image(echo, None, "rd", "frequency")
    default, l1 = (
        error_db(form_image(echo, mask, m, "frequency"), truth) for m in ("default", "fista")
    )
    assert default < l1 - 1


def test_decimated_pulses_give_the_central_copy_and_a_message(cli, error_db):
    profiles = np.zeros((32, 128), complex)
    profiles[12:16] = np.exp(2j * np.pi * np.outer([0.02, -0.11, 0.07, 0.13], PULSES))
    echo = add_noise(profiles, np.random.default_rng(0)) * (PULSES % 3 == 1)
    result = reconstruct(echo, domain="range")
    assert result.copies == (1, 3)
    assert error_db(result.image, form_image(profiles, model="rd")) < -20
    np.save("thin.npy", echo)
    output = cli("image", "thin.npy", "-o", "a.npz", "--domain", "range", "--pulse-axis", 1)
    assert "any of 3 places" in output


@both_models
def test_error_bars_cover_uniform_speckle(model):
    echo = draw_noise(np.random.default_rng(0), 64, 64)
    result = reconstruct(echo, domain="range", model=model)
    assert np.mean(abs(result.image - form_image(echo, model="rd")) < 1.517 * result.std) > 0.8


def test_zero_padding_is_missing():
    padded = np.pad(simulate_aircraft(0, (32, 32)), ((0, 32), (0, 0)))
    result = reconstruct(padded, domain="frequency", model="rd")
    assert result.mask[:, 0].tolist() == [True] * 32 + [False] * 32


@pytest.mark.parametrize("width", [3, 9, 20])
def test_a_smooth_blob_in_range_is_read_as_range(width):
    rng, envelope = np.random.default_rng(0), np.exp(-(((PULSES - 70) / width) ** 2))
    np.save(
        "blob.npy",
        add_noise(np.fft.ifft(np.outer(envelope, envelope) * draw_noise(rng, 128, 128)), rng),
    )
    assert reconstruct(np.load("blob.npy"), model="rd").domain == "range"
    assert read_recording("blob.npy").layout.domain == "range"


@pytest.mark.parametrize("pattern", ["periodic", "bursts"])
def test_the_held_out_error_is_not_optimistic_under_bursts(pattern, error_db):
    echo = simulate_aircraft(1)
    result = reconstruct(echo, MASKS[pattern], domain="frequency")
    true_error = error_db(result.image, form_image(echo, None, "rd", "frequency"))
    assert held_out_error_db(result) > true_error - 2


def test_skipping_cells_keeps_a_faint_second_target():
    rng, patch = np.random.default_rng(0), np.s_[10:25, 54:74]
    scene = draw_noise(rng, 128, 128)
    scene[80:95, 50:80] *= 30
    scene[patch] += 1.8 * draw_noise(rng, 15, 20)
    echo, mask = np.fft.ifft(np.fft.ifftshift(scene, axes=1)), rng.random(128) < 0.5
    models = "default", load_model(skip_empty_cells=False)
    skipped, complete = (np.linalg.norm(form_image(echo, mask, model)[patch]) for model in models)
    assert skipped > 0.9 * complete


@pytest.mark.parametrize("mask", [PULSES % 16 < 5, PULSES**2 % 13 < 3, PULSES**2 % 13 < 9])
def test_gradients_do_not_change_the_image(mask, error_db):
    aperture = Aperture(torch.from_numpy(mask)[None, None], (64, 128), "frequency")
    model, echo = load_model(), aperture.apply_mask(torch.from_numpy(simulate_aircraft(0))[None])
    with torch.no_grad():
        expected = model(echo, aperture).image
    assert error_db(model(echo, aperture).image.detach(), expected) < -45


def test_a_stack_may_mix_sampling_patterns(error_db):
    echo, line_mask = simulate_aircraft(0, (32, 32)), np.random.default_rng(0).random(32) < 0.7
    masks = np.stack(np.broadcast_arrays(line_mask, line_mask[:, None] & line_mask))
    stacked = form_image(np.stack([echo, echo]), masks, domain="frequency")
    assert error_db(stacked[1], form_image(echo, masks[1], domain="frequency")) < -40


@pytest.mark.parametrize("model", ["priornet", "sbl", "iaa"])
def test_short_bursts_on_both_axes_do_not_diverge(model, error_db):
    echo, mask = simulate_aircraft(2), (np.arange(64)[:, None] % 4 < 2) & (PULSES % 4 < 2)
    assert (
        error_db(
            form_image(echo, mask, model, "frequency"), form_image(echo, None, "rd", "frequency")
        )
        < 0
    )
