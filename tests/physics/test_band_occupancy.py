"""Metres from profiles of unstated sample rate are right, or withheld."""

import numpy as np
import pytest
from scipy.signal import get_window

from isarlab import Radar, read_recording, reconstruct

RADAR, PEAK_CELL = Radar(1e10, 4e8), 27
PEDESTAL_WINDOWS = ["boxcar", "hamming", ("taylor", 4, 35)]
VANISHING_WINDOWS = ["hann", "blackman", ("kaiser", 8), ("chebwin", 80)]


def draw_noise(rng, shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5


def draw_spectrum(rng, window):
    rows, columns = np.c_[[PEAK_CELL, 4], rng.uniform(-14, 14, (2, 6))]
    ranges = np.exp(-2j * np.pi * np.outer(np.arange(-40, 40) / 80, rows))
    histories = np.exp(2j * np.pi * np.outer(columns, np.arange(48) / 48))
    echo = ranges * np.r_[3, 0.7 * np.ones(6)] @ histories + 0.3 * draw_noise(rng, (80, 48))
    return echo * get_window(window, 80)[:, None]


def make_profiles(spectrum, padding, order="baseband"):
    padded = np.pad(spectrum, ((padding, padding), (0, 0)))
    padded = np.fft.ifftshift(padded, axes=0) if order == "baseband" else padded
    return np.fft.fftshift(np.fft.ifft(padded, axis=0, norm="ortho"), axes=0)


def measure_peak_cell(echo, domain="range", radar=RADAR):
    result = reconstruct(echo, domain=domain, radar=radar, turn_rad=0.03, model="rd")
    return result.range_m[abs(result.image).max(axis=1).argmax()] / RADAR.range_cell_m


@pytest.mark.parametrize("order", ["rising", "baseband"])
@pytest.mark.parametrize("window", PEDESTAL_WINDOWS + VANISHING_WINDOWS, ids=str)
def test_range_is_right_or_withheld(window, order):
    rng = np.random.default_rng(0)
    for padding in (0, 4, 13, 120):
        for noise_level in (0, 0.02, 1):
            profiles = make_profiles(draw_spectrum(rng, window), padding, order)
            cell = measure_peak_cell(profiles + noise_level * draw_noise(rng, profiles.shape))
            may_withhold = window in VANISHING_WINDOWS or (noise_level == 1 and window != "boxcar")
            assert abs(cell - PEAK_CELL) < 0.6 or (may_withhold and np.isnan(cell))


def test_a_stated_sample_rate_or_frequency_samples_keep_their_metres():
    spectrum = draw_spectrum(np.random.default_rng(1), "hann")
    profiles, radar = make_profiles(spectrum, 20), Radar(1e10, 4e8, sample_rate_hz=6e8)
    assert np.isnan(measure_peak_cell(profiles))
    assert measure_peak_cell(profiles, radar=radar) == pytest.approx(PEAK_CELL, abs=0.5)
    assert measure_peak_cell(spectrum, "frequency") == pytest.approx(PEAK_CELL)


@pytest.mark.parametrize("order", ["rising", "baseband"])
@pytest.mark.parametrize("window", ["hann", "blackman", "hamming"])
def test_a_stated_sample_rate_shows_the_order_of_a_tapered_band(window, order):
    rng = np.random.default_rng(2)
    for padding, noise_level, offset in ((10, 0, 0), (4, 0, 0), (4, 0.1, 0), (10, 0.1, 2)):
        profiles = make_profiles(draw_spectrum(rng, window), padding, order)
        profiles += noise_level * draw_noise(rng, profiles.shape) + offset
        radar = Radar(1e10, 4e8, sample_rate_hz=4e8 * len(profiles) / 80)
        assert reconstruct(profiles, domain="range", radar=radar, model="rd").band == order


def test_a_stated_sample_rate_shows_no_order_in_white_noise():
    radar = Radar(1e10, 4e8, sample_rate_hz=5e8)
    for seed in range(4):
        profiles = draw_noise(np.random.default_rng(seed), (80, 48))
        assert reconstruct(profiles, domain="range", radar=radar, model="rd").band is None


def test_a_jammed_frequency_does_not_hide_the_sample_rate():
    rng = np.random.default_rng(3)
    spectrum = draw_spectrum(rng, "boxcar")
    spectrum[17] += 100 * draw_noise(rng, (48,))
    assert measure_peak_cell(make_profiles(spectrum, 10)) == pytest.approx(PEAK_CELL, abs=0.5)


def test_measured_profiles_keep_their_metres(third_party):
    echo = read_recording(third_party / "echoes" / "Yak42.mat").echo
    result = reconstruct(echo, domain="range", radar=RADAR, turn_rad=0.05, model="rd")
    np.testing.assert_allclose(np.diff(result.range_m), RADAR.range_cell_m)
