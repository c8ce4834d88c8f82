"""The order of a band, and windows over it."""

import numpy as np
import pytest
import torch
from scipy.signal import get_window

from isarlab import reconstruct
from isarlab.physics.band import Band, estimate_receiver_taper
from tests.scenes import simulate_echo


@pytest.mark.parametrize("order", ["rising", "baseband"])
@pytest.mark.parametrize("model", ["rd", "default"])
def test_a_window_lowers_the_sidelobes_in_either_order(order, model):
    point = simulate_echo([[0.19, 0.19]], [1], noise_level=0.03)
    point = point if order == "rising" else np.fft.ifftshift(point, 0)
    magnitude = abs(reconstruct(point, domain="frequency", model=model, window="taylor").image)
    peak, magnitude[29:37, 61:69] = magnitude.max(), 0
    assert magnitude.max() < peak / 40


def test_an_order_that_the_data_does_not_show_is_rising_unless_specified():
    spectrum, mask = torch.randn(64, 64, dtype=torch.cfloat), torch.ones(1, 64, dtype=torch.bool)
    assert Band.from_spectrum(spectrum, mask) == Band("rising", is_order_known=False)
    assert Band.from_spectrum(spectrum, mask, "baseband") == Band("baseband", is_order_known=True)


@pytest.mark.parametrize("window", ["hamming", "boxcar"])
def test_a_receivers_taper_is_found_only_if_there_is_one(window):
    weights = get_window(window, 64, fftbins=False)
    taper = estimate_receiver_taper(torch.tensor(simulate_echo() * weights[:, None]).cfloat())
    if window == "boxcar":
        assert taper is None
    else:
        np.testing.assert_allclose(taper, weights / weights.mean(), atol=0.1)
