"""Compression of delayed continuous chirps."""

import numpy as np
import pytest
import torch

from isarlab import Radar, find_scatterers, reconstruct
from isarlab.data.example import simulate_example_recording
from isarlab.preprocessing.pulse_compression import compress_pulses
from tests.scenes import (
    HALF_MASK,
    ROTATION_RAD,
    assert_lists_six_points,
    reconstruct_spectrum,
    simulate_chirps,
)

BANDWIDTH_HZ = 4e8


def compress_point(product, oversampling, sign, delay_samples, fineness=1):
    """The radar, and the peak error of one point's profile. A `fineness` above 1 simulates an
    anti-aliasing filter, on a grid this many times finer."""
    rate, width, count = oversampling * BANDWIDTH_HZ, product / BANDWIDTH_HZ, 6 * product
    times = (np.arange(count * fineness) / fineness - count // 2 - delay_samples) / rate
    chirp = np.exp(sign * 1j * np.pi * BANDWIDTH_HZ / width * times**2) * (abs(times) < width / 2)
    raw = np.fft.ifft(np.fft.fft(chirp)[np.fft.fftfreq(count, 1 / count).round().astype(int)])
    radar = Radar(1e10, BANDWIDTH_HZ, sample_rate_hz=rate, pulse_width_s=width)
    spectrum, radar = compress_pulses(torch.from_numpy(raw / fineness)[None, :, None], radar)
    bins = np.arange(spectrum.shape[1]) - spectrum.shape[1] // 2
    error = spectrum[0, :, 0].numpy() - np.exp(-2j * np.pi * bins * delay_samples / count)
    return radar, abs(np.fft.fft(error, 4 * len(bins))).max() / len(bins)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("oversampling", [1.1, 1.25, 2])
@pytest.mark.parametrize("product", [16, 96, 1000])
def test_a_point_compresses_to_within_the_stated_sidelobes(product, oversampling, sign):
    for delay in np.random.default_rng(0).uniform(-5, 5, 3):
        radar, error = compress_point(product, oversampling, sign, delay)
        assert error < 1.2 * radar.sidelobe_level < 2.5 / product**0.85
        _, filtered_error = compress_point(product, oversampling, sign, delay, fineness=32)
        assert filtered_error < radar.sidelobe_level / 10


def test_simulated_chirps_compress_to_the_simulated_profiles(error_db):
    settings = {"size": 64, "snr_db": 80, "walk_cells": 3.3, "phase_error": 1, "scatterers": 20}
    raw, plain = (simulate_example_recording(raw=is_raw, **settings) for is_raw in (True, False))
    radar = Radar(9e9, BANDWIDTH_HZ, None, raw["sample_rate_hz"], raw["pulse_width_s"])
    result = reconstruct(raw["echo"], domain="raw", radar=radar, turn_rad=0.04, model="rd")
    profiles = np.fft.fftshift(np.fft.ifft(result.echo[::3], axis=0, norm="ortho"), axes=0)
    # The aliases are there, and are weak.
    assert -40 < error_db(profiles, plain["echo"]) < -20


@pytest.mark.parametrize(("product", "sign"), [(16, 1), (96, 1), (96, -1)])
@pytest.mark.parametrize("delay_samples", [0.25, 0.5])
def test_one_point_is_one_row(product, sign, delay_samples):
    rate, width = 1.2 * BANDWIDTH_HZ, product / BANDWIDTH_HZ
    times = (np.arange(256)[:, None] - 131 - delay_samples) / rate
    chirp = np.exp(sign * 1j * np.pi * BANDWIDTH_HZ / width * times**2) * (abs(times) < width / 2)
    noise = np.random.default_rng(0).normal(size=(256, 32, 2)) @ [0.01, 0.01j]
    radar = Radar(1e10, BANDWIDTH_HZ, sample_rate_hz=rate, pulse_width_s=width)
    result = reconstruct(chirp + noise, domain="raw", radar=radar, turn_rad=1e-3, model="rd")
    expected_m = (3 + delay_samples) * radar.range_cell_m
    assert find_scatterers(result)["range_m"] == pytest.approx([expected_m], abs=0.01)


@pytest.mark.parametrize(("sign", "gate"), [(1, None), (-1, None), (1, slice(85, 200))])
def test_chirps_are_compressed_and_a_gate_keeps_their_range(sign, gate):
    radar = Radar(1e10, 4e8, 100, 5e8, 3e-7)
    assert_lists_six_points(
        reconstruct_spectrum(
            simulate_chirps(sign),
            HALF_MASK,
            domain="raw",
            radar=radar,
            turn_rad=ROTATION_RAD,
            gate=gate,
        )
    )
