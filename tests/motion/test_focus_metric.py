import math

import pytest
import torch

from isarlab.motion.focus_metric import (
    Focus,
    compute_blockwise_sharpness,
    compute_sharpness,
    measure_focus,
)


@pytest.mark.parametrize("pixel_count", [1, 5, 48])
def test_equal_pixels_have_the_entropy_of_their_count(pixel_count):
    image = 7j * (torch.arange(48) < pixel_count).view(6, 8)
    assert float(compute_sharpness(image)) == pytest.approx(-math.log(pixel_count), abs=1e-5)


def test_blockwise_sharpness_equals_that_of_the_whole_image():
    image = torch.randn(7, 9, dtype=torch.complex64) * torch.arange(7)[:, None]
    expected = compute_sharpness(image)
    torch.testing.assert_close(compute_blockwise_sharpness(image.split(2)), expected)


def test_the_area_is_proportional_to_the_scatterer_count():
    diagonal = (torch.arange(64)[:, None] + torch.arange(64)) / 64
    echoes = [torch.exp(1j * math.tau * cell * diagonal) for cell in (0, 16, 32, 48)]
    gain_db = measure_focus(echoes[0]).compute_gain_db(measure_focus(sum(echoes)))
    assert gain_db == pytest.approx(10 * math.log10(4), abs=0.2)


def test_speckle_has_the_area_and_the_spread_of_the_closed_form():
    log_areas = torch.tensor(
        [math.log(measure_focus(torch.randn(16, 32, dtype=torch.cfloat)).area) for _ in range(200)]
    )
    euler_gamma = 0.5772
    assert float(log_areas.mean()) == pytest.approx(math.log(512) - 1 + euler_gamma, abs=0.01)
    assert log_areas.std() < math.sqrt((math.pi**2 / 3 - 3) / 512)


def test_the_significance_threshold_is_3_09_standard_deviations():
    baseline, std = Focus(100), math.sqrt(math.pi**2 / 3 - 3) / 10
    assert Focus(100 * math.exp(-3.1 * std)).is_sharper_than(baseline)
    assert not Focus(100 * math.exp(-3.08 * std)).is_sharper_than(baseline)
