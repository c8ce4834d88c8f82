"""The hint about missing motion steps."""

import pytest

from isarlab import reconstruct
from isarlab.analysis.diagnostics import suggest_steps
from isarlab.physics.band import Band
from isarlab.reporting.apodization import compute_display_magnitude
from tests.scenes import simulate_echo


def test_a_point_between_pixels_is_drawn_clean_and_is_not_called_unfocused():
    result = reconstruct(
        simulate_echo([[0.19, 0.19]], [1], noise_level=0.001), domain="frequency", model="rd"
    )
    assert suggest_steps(result) == []
    magnitude = compute_display_magnitude(result.image, Band(), apodize=True) / result.gain
    assert magnitude.max() == pytest.approx(1, abs=0.02)
    assert (magnitude > 0.71).sum() == (
        compute_display_magnitude(result.image, Band(), False) / result.gain > 0.71
    ).sum()
    magnitude[125:136, 253:264] = 0
    assert magnitude.max() < 0.01
