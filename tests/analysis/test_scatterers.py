"""The scatterer table, on scenes whose truth is known."""

import runpy

import numpy as np
import pytest

import isarlab
from isarlab import Radar, find_scatterers, reconstruct
from tests.scenes import (
    AMPLITUDES,
    POSITIONS,
    PULSES,
    ROTATION_RAD,
    draw_noise,
    reconstruct_in_meters,
    simulate_echo,
    to_profiles,
)


def assert_lists_seven_points(result, level_db=0):
    table = find_scatterers(result)
    np.testing.assert_allclose(
        np.c_[table["range_m"], table["cross_range_m"]], POSITIONS, atol=0.03
    )
    np.testing.assert_allclose(table["signal_db"], 20 * np.log10(AMPLITUDES) + level_db, atol=0.2)


@pytest.mark.parametrize(
    "mask",
    [None, PULSES**2 % 17 < 6, PULSES % 16 < 5, (abs(np.arange(64) - 31.5) > 18)[:, None]],
    ids=["complete", "scattered", "bursts", "two bands"],
)
def test_migrating_points_are_listed_once_each(mask):
    assert_lists_seven_points(reconstruct_in_meters(simulate_echo(), mask))


@pytest.mark.parametrize("seed", [0, 6, 11])
@pytest.mark.parametrize("mask", [PULSES % 16 < 4, abs(PULSES - 63.5) > 48], ids=["bursts", "ends"])
def test_a_neighbor_in_the_range_cell_does_not_split_a_point_into_grating_lobes(mask, seed):
    positions = POSITIONS.copy()
    separations = np.random.default_rng(seed).uniform(2, 9, 3) * [1, -1, -1]
    positions[4:] = positions[:3] + np.c_[[0.05] * 3, separations]
    table = find_scatterers(reconstruct_in_meters(simulate_echo(positions), mask))
    np.testing.assert_allclose(
        np.c_[table["range_m"], table["cross_range_m"]], positions, atol=0.03
    )


def test_the_table_depends_on_neither_the_grid_nor_the_sample_count():
    assert_lists_seven_points(reconstruct_in_meters(simulate_echo(), oversample=3))
    assert_lists_seven_points(reconstruct_in_meters(simulate_echo(shape=(96, 65))))


@pytest.mark.parametrize("is_rate_specified", [True, False])
def test_profiles_sampled_faster_than_the_band(is_rate_specified):
    padded = np.fft.ifftshift(np.pad(simulate_echo(), ((32, 32), (0, 0))), axes=0)
    radar = Radar(1e10, 4e8, 100, 8e8 if is_rate_specified else None)
    result = reconstruct_in_meters(to_profiles(padded), domain="range", radar=radar)
    assert result.radar.sample_rate_hz == 8e8
    assert_lists_seven_points(result, 20 * np.log10(64 / 128**0.5))


def test_a_receivers_taper_makes_no_extra_rows_and_no_sample_rate():
    result = reconstruct_in_meters(
        simulate_echo() * np.hamming(64)[:, None] / np.hamming(64).mean()
    )
    assert result.radar.sample_rate_hz is None
    assert_lists_seven_points(result)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("phase", [0, 1.5, 3])
def test_two_points_half_a_cell_apart_are_two_rows(axis, phase):
    rng, ramp = np.random.default_rng(1), np.exp(0.5j * np.pi * (np.arange(64) - 32) / 64)
    pair = np.expand_dims(ramp + np.exp(1j * phase) / ramp, 1 - axis) * np.exp(0.3j * np.arange(64))
    pair = pair + draw_noise((64, 64), rng) * 10 ** (-25 / 20)
    table = find_scatterers(reconstruct(pair, domain="frequency", model="rd"))
    assert abs(np.diff(table[("row", "column")[axis]])) == pytest.approx([0.5], abs=0.08)


def test_errors_are_at_the_bound_and_are_stated(project):
    run_trial, rng = (
        runpy.run_path(project / "scripts/check_scatterers.py")["run_trial"],
        np.random.default_rng(5),
    )
    errors = np.concatenate([run_trial(18, 0.5, rng) for _ in range(10)])
    assert np.sqrt(np.mean(errors[:, :2] ** 2)) < 1.3
    assert 0.83 < errors[:, 2:5].mean() < 0.97


@pytest.mark.parametrize("order", ["rising", "baseband"])
def test_the_table_alone_reproduces_the_echo(order, error_db):
    clean, noisy = (
        e if order == "rising" else np.fft.ifftshift(e, 0)
        for e in (simulate_echo(noise_level=0), simulate_echo())
    )
    result = reconstruct_in_meters(to_profiles(noisy), PULSES % 5 > 1, domain="range")
    assert error_db(isarlab.echo_of(find_scatterers(result), result), to_profiles(clean)) < -30


def test_a_point_on_a_pixel_has_that_pixels_value():
    image = np.zeros((32, 32), complex)
    image[9, 20] = 3 - 4j
    table = find_scatterers(
        reconstruct(np.fft.ifft(np.fft.ifftshift(image, 1), norm="ortho"), domain="range")
    )
    assert (table["row"], table["column"]) == pytest.approx((9, 20), abs=1e-3)
    assert table["amplitude"] * np.exp(1j * table["phase_rad"]) == pytest.approx(3 - 4j, abs=0.02)


def test_a_negative_rotation_mirrors_the_cross_range():
    assert_lists_seven_points(
        reconstruct_in_meters(simulate_echo(rotation_rad=-ROTATION_RAD), turn_rad=-ROTATION_RAD)
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (2, 3)])
def test_a_tiny_recording_gives_a_finite_table(shape):
    table = find_scatterers(reconstruct_in_meters(simulate_echo([[0, 0]], [1], shape=shape)))
    assert all(np.isfinite(column).all() for column in table.values())
