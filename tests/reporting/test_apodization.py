"""Interpolation and apodization of an image for display."""

import numpy as np
import pytest

from isarlab.physics.band import Band
from isarlab.reporting.apodization import compute_display_magnitude

IMAGE = np.random.default_rng(0).normal(size=(16, 24, 2)).view(complex)[..., 0]


@pytest.mark.parametrize("upsampling", [1, 2, 4])
def test_interpolation_preserves_the_original_pixels(upsampling):
    magnitude = compute_display_magnitude(IMAGE, Band(), False, upsampling)
    np.testing.assert_allclose(magnitude[::upsampling, ::upsampling], abs(IMAGE), atol=1e-5)


def test_a_region_equals_that_part_of_the_whole():
    region = slice(0, 20), slice(50, 96)
    expected = compute_display_magnitude(IMAGE, Band(), True)[region]
    actual = compute_display_magnitude(IMAGE, Band(), True, region=region)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
