"""The Doppler spread, and the search for the sharpest interval."""

import numpy as np
import pytest
import torch

from isarlab import InputError, sharpest_interval
from isarlab.analysis.intervals import estimate_doppler_spread
from tests.scenes import draw_noise, simulate_echo


@pytest.mark.parametrize("expected", [0.005, 0.03])
def test_the_doppler_spread_does_not_depend_on_a_common_phase(expected):
    rng, pulses = np.random.default_rng(0), np.arange(256)
    dopplers = rng.normal(size=48)
    dopplers *= expected / dopplers.std()
    tones = np.exp(2j * np.pi * (np.outer(dopplers, pulses) + rng.random(256)))
    profiles = np.pad(tones, ((8, 8), (0, 0))) + 0.01 * draw_noise((64, 256))
    received = torch.ones(256, dtype=torch.bool)
    spread = estimate_doppler_spread(torch.tensor(profiles).cfloat(), received, 32)
    np.testing.assert_allclose(spread, expected, rtol=0.05)


def test_a_focused_recording_is_used_whole():
    assert sharpest_interval(simulate_echo(rotation_rad=0.01), domain="frequency") == slice(0, 128)


def test_an_interval_of_fixed_length_avoids_phase_errors():
    echo = simulate_echo(rotation_rad=0.01)
    echo[:, :64] *= np.exp(7j * np.random.default_rng(0).random(64))
    interval = sharpest_interval(echo, domain="frequency", length=48)
    assert interval.start >= 64 and interval.stop - interval.start == 48


def test_a_stack_and_an_excessive_length_are_refused():
    with pytest.raises(InputError, match="not a stack"):
        sharpest_interval(np.stack([simulate_echo()] * 2), domain="frequency")
    with pytest.raises(InputError, match="length=129"):
        sharpest_interval(simulate_echo(), domain="frequency", length=129)
