import numpy as np
import pytest
import torch

from isarlab import read_echo, reconstruct
from isarlab.data.example import simulate_example_recording
from isarlab.motion.alignment import _ChebyshevSeries, estimate_alignment
from isarlab.physics.band import Band
from isarlab.signal.fourier import compress_range

TIME = np.linspace(0, 1, 128)
PATHS = {
    "slow": 7.3 * TIME,
    "wrapping": 150 * TIME**3 - 20 * TIME,
    "jumping": 5 * TIME + np.random.default_rng(0).uniform(-4, 4, 128),
}


def simulate_misaligned_echo(path, snr_db):
    spectrum = np.fft.fft(simulate_example_recording(128, snr_db=snr_db)["echo"], axis=0)
    phase = np.random.default_rng(1).random(128) - np.arange(128)[:, None] / 128 * path
    return np.fft.ifft(spectrum * np.exp(2j * np.pi * phase), axis=0)


def measure_error_cells(echo, path, ratio):
    mask = np.random.default_rng(2).random(128) < ratio
    shift = reconstruct(echo, mask, domain="range", model="rd", align=True).shift
    errors = np.exp(2j * np.pi * (shift - path)[mask] / 128)
    return np.angle(errors / errors.mean()).std() * 128 / (2 * np.pi)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("ratio", [1, 0.5])
def test_an_injected_path_is_recovered_to_a_fraction_of_a_cell(path, ratio):
    assert measure_error_cells(simulate_misaligned_echo(PATHS[path], 15), PATHS[path], ratio) < 0.3


def test_a_smooth_path_is_recovered_at_negative_snr():
    assert measure_error_cells(simulate_misaligned_echo(PATHS["slow"], -7), PATHS["slow"], 1) < 0.6


def test_whole_cell_shifts_are_removed_exactly(error_db):
    rng = np.random.default_rng(0)
    profile = (rng.normal(size=64) + 1j * rng.normal(size=64)) * (abs(np.arange(64) - 32) < 9)
    echo = np.stack([np.roll(profile, n) for n in range(32)], axis=1)
    aligned = reconstruct(echo, domain="range", model="rd", align=True).echo
    assert error_db(aligned, np.repeat(aligned[:, :1], 32, axis=1)) < -25


def test_alignment_does_not_shift_a_static_target_whose_scatterers_interfere(third_party):
    echo = read_echo(third_party / "echoes/mig25.mat")[:, 64:128]
    shift = reconstruct(echo, domain="frequency", model="rd", align=True).shift
    assert np.ptp(shift) < 0.3


def test_the_series_fit_is_exact_despite_outliers_and_gaps():
    times = torch.linspace(0, 1, 64)
    pulse_indices = (torch.rand(64) < 0.7).nonzero()[:, 0]
    expected = (3 - 8 * times + 20 * times**3)[pulse_indices]
    measured = expected + 15.0 * (torch.arange(len(expected)) % 10 == 4)
    series = _ChebyshevSeries(pulse_indices, 64)
    line, cubic = series.compute_path(series.fit_coefficients(pulse_indices, measured, (1, 3)))
    torch.testing.assert_close(cubic, expected, atol=0.01, rtol=0)
    assert (line - expected).abs().max() > 1


@pytest.mark.parametrize("order", ["rising", "baseband"])
@pytest.mark.parametrize("jitter_cells", [0, 2])
def test_the_shifts_equal_an_injected_path(order, jitter_cells):
    times = torch.linspace(0, 1, 64)
    positions = (torch.arange(48)[:, None] - 24) / 48
    profile = torch.randn(17, 1, 1, dtype=torch.complex64)
    ranges = torch.arange(-8, 9)[:, None, None]
    path = 6 * times - 9 * times**2 + jitter_cells * torch.randn(64)
    rising = (profile * torch.exp(-1j * 2 * torch.pi * positions * (ranges + path))).sum(dim=0)
    received = torch.rand(64) < 0.7
    spectrum = Band(order).from_rising_order(rising) * received
    phasors, shifts = estimate_alignment(spectrum, received, Band())
    assert (shifts - path)[received].std() < 0.03
    assert not shifts[~received].any()
    envelopes = compress_range(spectrum * phasors)[:, received].abs()
    assert (envelopes - envelopes[:, :1]).norm() < 0.05 * envelopes.norm()


def test_two_pulses_are_not_aligned(point_spectrum):
    received = torch.arange(64) < 2
    phasors, shifts = estimate_alignment(point_spectrum * received, received, Band())
    assert (phasors == 1).all() and not shifts.any()
