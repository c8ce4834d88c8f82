"""Echoes of rotating points whose truth is known, for the tests of imaging and measuring."""

import numpy as np

from isarlab import Radar, find_scatterers, reconstruct

LIGHT_SPEED = 299_792_458
RADAR = Radar(1e10, 4e8, 100)
ROTATION_RAD = 0.04
PULSES = np.arange(128)
TIMES = PULSES / 128 - 0.5
# Range and cross-range, in meters.
POSITIONS = np.c_[[0.2, 7.1, -8.3, 4.4, -5.2, -2.7, 9], [0.1, 6.3, 3.2, -8.1, -6.6, 8.4, -2]]
AMPLITUDES = 10 ** (-np.arange(7) * 2 / 20)
TRANSLATION_M = 9 * TIMES + 3 * TIMES**2
HALF_MASK = PULSES**2 % 17 < 9
LAYOUT_FLAGS = ["--domain", "frequency", "--pulse-axis", 1]
RADAR_FLAGS = [*LAYOUT_FLAGS, "--carrier-hz", "1e10", "--bandwidth-hz", "4e8"]


def draw_noise(shape, rng=None):
    """Complex Gaussian samples of unit power; without `rng`, the same ones on every call."""
    rng = rng or np.random.default_rng(0)
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5


def compute_ranges(positions, angles):
    """(points, pulses), in meters."""
    return np.asarray(positions) @ [np.cos(angles), -np.sin(angles)]


def simulate_echo(
    positions=POSITIONS,
    amplitudes=AMPLITUDES,
    *,
    rotation_rad=ROTATION_RAD,
    rate_change=0,
    translation_m=0,
    shape=(64, 128),
    noise_level=0.1,
):
    """Rising frequency samples of `RADAR`, (frequencies, pulses)."""
    band, times = ((np.arange(n) - n // 2) / n for n in shape)
    angles = rotation_rad * (times + rate_change / 2 * times**2)
    ranges = compute_ranges(positions, angles) + translation_m
    wavenumbers = 4 * np.pi * (1e10 + 4e8 * band[:, None, None]) / LIGHT_SPEED
    echo = np.asarray(amplitudes) @ np.exp(-1j * wavenumbers * ranges)
    return echo + noise_level * draw_noise(shape)


def simulate_six_points(**options):
    return simulate_echo(POSITIONS[:6], AMPLITUDES[:6], **options)


def simulate_chirps(sign):
    """Raw samples of the six points, at 500 MHz, of a 0.3 µs chirp that rises if `sign` is 1."""
    fast_times, samples = (np.arange(256)[:, None] - 128) / 5e8, 0
    point_ranges = compute_ranges(POSITIONS[:6], ROTATION_RAD * TIMES)
    for amplitude, ranges in zip(AMPLITUDES[:6], point_ranges, strict=True):
        lags = fast_times - 2 * ranges / LIGHT_SPEED
        phases = np.pi * (sign * 4e8 / 3e-7 * lags**2 - 4e10 * ranges / LIGHT_SPEED)
        samples = samples + amplitude * (abs(lags) < 1.5e-7) * np.exp(1j * phases)
    return samples + draw_noise((256, 128))


def simulate_moving_points(pulse_count, seed):
    """64 frequencies of 14 fading points with a range walk, phase errors and missing pulses."""
    rng, times = np.random.default_rng(seed), np.arange(pulse_count)
    positions = rng.uniform(-12, 12, (14, 2)) / 64
    fading = 1 + 0.3 * np.sin(times / 40 + positions[:, :1] * 99)
    amplitudes = np.r_[3, rng.uniform(0.5, 1.5, 13)][:, None] * fading
    band = np.arange(-32, 32)[:, None]
    histories = amplitudes * np.exp(2j * np.pi * positions[:, 1:] * times)
    echo = np.exp(-2j * np.pi * band * positions[:, 0]) @ histories
    walk_cells = 25 * np.sin(times / 150)
    echo = echo * np.exp(2j * np.pi * (rng.random(pulse_count) - band * walk_cells / 64))
    echo = echo + 0.5 * rng.normal(size=(64, 2 * pulse_count)).view(complex)
    return echo * (rng.random(pulse_count) < 0.6)


def to_profiles(spectrum):
    return np.fft.fftshift(np.fft.ifft(spectrum, axis=0, norm="ortho"), axes=0)


def reconstruct_spectrum(samples, mask=None, **options):
    return reconstruct(samples, mask, **{"domain": "frequency"} | options)


def reconstruct_in_meters(samples, mask=None, **options):
    """The range-Doppler image, with the true radar and rotation unless `options` override them."""
    defaults = {"model": "rd", "radar": RADAR, "turn_rad": ROTATION_RAD}
    return reconstruct_spectrum(samples, mask, **defaults | options)


def assert_lists_six_points(result, allows_offset=False):
    table = find_scatterers(result, 30)
    errors = np.c_[table["range_m"], table["cross_range_m"]] - POSITIONS[:6]
    assert abs(errors - errors[0] if allows_offset else errors).max() < 0.12
    np.testing.assert_allclose(table["signal_db"], 20 * np.log10(AMPLITUDES[:6]), atol=0.4)
