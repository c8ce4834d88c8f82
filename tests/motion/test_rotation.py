"""The rotation steps, through `reconstruct`."""

import numpy as np
import pytest
from scipy.ndimage import maximum_filter

from isarlab import InputError, Radar, find_scatterers, reconstruct, sharpest_interval
from isarlab.data.example import simulate_example_recording

RADAR = Radar(4e9, 1e9, 100)
POINTS = np.array([[0, 0], [2.0, 2.6], [-2.4, 1.2], [1.1, -2.9], [-1.5, -1.8], [2.6, -0.7]])


def simulate_turntable(angles, points=POINTS):
    """Return the far-field echo of unit scatterers, each of which would peak at 1."""
    frequency = RADAR.carrier_hz + (np.arange(64)[:, None, None] - 32) * RADAR.bandwidth_hz / 64
    ranges_m = points[:, 1] * np.cos(angles)[:, None] - points[:, 0] * np.sin(angles)[:, None]
    echo = np.exp(-4j * np.pi * frequency * ranges_m / 299_792_458).sum(axis=2)
    return echo / np.sqrt(echo.size)


def find_peak_heights(echo, mask=None, **options):
    """Return the image's highest peaks, one for each point."""
    magnitudes = abs(
        reconstruct(echo, mask, domain="frequency", model="sbl", oversample=2, **options).image
    )
    return -np.sort(-magnitudes[magnitudes == maximum_filter(magnitudes, 3)])[: len(POINTS)]


def test_keystone_keeps_the_amplitude_of_a_scatterer_at_the_edge_in_doppler():
    ratio, time = 1 + 0.04 * (np.arange(64)[:, None] - 32) / 64, np.arange(256) - 128
    echo = np.exp(2j * np.pi * 120 / 256 * time * ratio)
    radar = {"radar": Radar(1e10, 4e8, 100), "turn_rad": 0.05}
    result = reconstruct(echo, domain="frequency", model="rd", keystone=True, **radar)
    assert abs(result.image).max() / result.gain == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("ratio", [1, 0.5])
def test_polar_format_gives_the_true_positions(ratio):
    echo = simulate_turntable((np.arange(160) - 80) * 0.6 / 160)
    mask = np.random.default_rng(0).random(160) < ratio
    polar = {"polar": True, "radar": RADAR, "turn_rad": 0.6}
    table = find_scatterers(reconstruct(echo, mask, domain="frequency", **polar))
    positions = np.stack([table["cross_range_m"], table["range_m"]], axis=1)
    assert np.linalg.norm(positions[:, None] - POINTS, axis=2).min(axis=0).max() < 0.04
    assert (
        find_peak_heights(echo, mask, **polar).min() > 0.6 > 2 * find_peak_heights(echo, mask).min()
    )


@pytest.mark.parametrize("radar", [RADAR, None])
def test_keystone_focuses_a_migrating_scatterer(radar):
    echo = simulate_turntable(np.linspace(-0.14, 0.14, 128), np.array([[5.0, 0]]))
    assert find_peak_heights(echo, keystone=True, radar=radar)[0] > 0.8
    assert find_peak_heights(echo)[0] < 0.4


@pytest.mark.parametrize("ratio", [1, 0.5])
def test_an_accelerating_rotation_is_refocused(ratio):
    time = np.linspace(-1, 1, 128)
    echo, mask = (
        simulate_turntable(0.08 * (time + 0.25 * time**2)),
        np.random.default_rng(0).random(128) < ratio,
    )
    assert find_peak_heights(echo, mask, keystone=True, manoeuvre=True).min() > 0.75
    assert find_peak_heights(echo, mask, keystone=True).min() < 0.5


@pytest.mark.parametrize("ratio", [1, 0.4])
def test_the_cross_range_scale_is_estimated(ratio):
    example = simulate_example_recording(ratio=ratio, snr_db=10)
    result = reconstruct(example["echo"], radar=Radar(9e9, 4e8, 100))
    assert result.turn_rad == pytest.approx(example["turn_rad"], rel=0.05)
    assert np.diff(result.cross_range_m) == pytest.approx(0.0333 / (2 * result.turn_rad), rel=1e-3)
    assert np.diff(result.range_m) == pytest.approx(0.3747, rel=1e-3)


def test_an_unobservable_rotation_angle_is_nan():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(64, 128)).view(complex)
    for echo in (simulate_turntable(np.linspace(0, 0.01, 64)) + noise / 300, noise):
        assert np.isnan(reconstruct(echo, domain="frequency", radar=RADAR).turn_rad)
    with pytest.raises(InputError, match="polar needs turn_rad"):
        reconstruct(echo, domain="frequency", polar=True, radar=RADAR)


def test_the_sharpest_interval_is_the_one_without_phase_errors():
    echo = simulate_example_recording((64, 256))["echo"]
    phase_errors = np.random.default_rng(0).uniform(-3, 3, 256) * (abs(np.arange(256) - 150) > 48)
    best = sharpest_interval(echo * np.exp(1j * phase_errors), domain="range")
    assert 95 <= best.start < best.start + 64 <= best.stop <= 205


def test_the_list_has_one_entry_for_a_scatterer_that_migrates_through_many_cells():
    echo = simulate_turntable(np.linspace(-0.14, 0.14, 128), np.array([[5.0, 0]]))
    table = find_scatterers(reconstruct(echo, domain="frequency", model="rd"), 25)
    assert table["amplitude"] == pytest.approx([1], abs=0.03)
