import math

import pytest
import torch

from isarlab import Radar
from isarlab.motion.keystone import Keystone, fit_keystone
from isarlab.physics.band import Band

POSITIONS = (torch.arange(48) - 24) / 48


def simulate_migration(fractional_bandwidth):
    """A (48, 96) spectrum of three scatterers, whose Doppler is proportional to the frequency."""
    frequencies, times = POSITIONS[:, None], (torch.arange(96) - 48) / 96
    scaled_times = (1 + fractional_bandwidth * frequencies) * times
    return sum(
        torch.exp(1j * math.tau * (doppler_cell * scaled_times - range_cell * frequencies))
        for range_cell, doppler_cell in [(-9, 30), (2, -26), (11, 18)]
    )


def test_the_pulse_indices_scale_time_about_the_middle_pulse():
    indices = Keystone(0.5, torch.tensor([-0.4, 0, 0.5])).compute_pulse_indices(9)
    expected = 4 + torch.arange(-4, 5) / torch.tensor([[0.8], [1], [1.25]])
    torch.testing.assert_close(indices, expected)


@pytest.mark.parametrize("fractional_bandwidth", [0.08, 0.25, -0.15])
def test_the_fractional_bandwidth_is_estimated_without_a_radar(fractional_bandwidth):
    keystone = fit_keystone(simulate_migration(fractional_bandwidth), None, Band())
    assert keystone.fractional_bandwidth == pytest.approx(fractional_bandwidth, rel=0.1)


def test_an_echo_without_migration_gives_no_keystone():
    assert fit_keystone(simulate_migration(0), None, Band()).fractional_bandwidth == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_radar_gives_the_magnitude_and_the_data_the_sign(sign):
    keystone = fit_keystone(simulate_migration(sign * 0.2), Radar(5e9, 1e9), Band())
    assert keystone.fractional_bandwidth == sign * 0.2


def test_the_baseband_order_is_detected_unless_the_order_is_known():
    spectrum, radar = torch.fft.ifftshift(simulate_migration(0.2), dim=0), Radar(5e9, 1e9)
    detected = fit_keystone(spectrum, radar, Band())
    torch.testing.assert_close(detected.positions, torch.fft.ifftshift(POSITIONS))
    specified = fit_keystone(spectrum, radar, Band("rising", is_order_known=True))
    torch.testing.assert_close(specified.positions, POSITIONS)
