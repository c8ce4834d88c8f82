"""The preprocessing stage."""

import numpy as np
import pytest
import torch

from isarlab import InputError, reconstruct
from isarlab.preprocessing.band_estimation import estimate_band
from isarlab.preprocessing.pipeline import create_state_without_cleaning, preprocess_echo
from tests.scenes import (
    HALF_MASK,
    RADAR,
    draw_noise,
    simulate_echo,
    simulate_moving_points,
    to_profiles,
)


@pytest.mark.parametrize("domain", ["range", "frequency", "image"])
def test_the_callers_array_is_neither_changed_nor_shared(domain):
    echo = simulate_moving_points(32, 0).astype(np.complex64)
    before = echo.copy()
    result = reconstruct(echo, domain=domain, model="rd", autofocus=True)
    np.testing.assert_array_equal(echo, before)
    assert not np.shares_memory(result.echo, echo) and not np.shares_memory(result.image, echo)


def test_the_state_is_the_normalized_zero_filled_echo():
    echo = 1e6 * simulate_echo()
    state = preprocess_echo(echo, HALF_MASK, domain="frequency")
    assert state.echo.dtype == torch.complex64 and torch.view_as_real(state.echo).abs().max() == 1
    np.testing.assert_allclose((state.echo * state.scale)[0], echo * HALF_MASK, atol=1)
    np.testing.assert_array_equal(state.aperture.received_pulses[0], HALF_MASK)
    assert state.applied == () and state.band is None and not state.is_compensated


def test_a_gate_keeps_the_range_of_the_cells():
    echo = simulate_echo()
    state = preprocess_echo(echo, domain="frequency", gate=slice(10, 30))
    assert (state.first_cell, state.ungated_cell_count) == (10 - 32, 64)
    assert state.recorded_shape == (20, 128) and not state.is_centered
    np.testing.assert_allclose((state.echo * state.scale)[0], to_profiles(echo)[10:30], atol=1e-4)


@pytest.mark.parametrize("channels", [False, True])
def test_only_channels_have_common_jammed_pulses(channels):
    stack = np.stack([simulate_echo(), simulate_echo()])
    stack[0, :, 5] += 30 * draw_noise((64,))
    state = preprocess_echo(stack, domain="frequency", channels=channels)
    assert state.applied == ("interference",)
    assert state.jammed_pulses[:, 5].tolist() == [True, channels]
    assert state.aperture.received_pulses[:, 5].tolist() == [False, not channels]


def test_the_strongest_item_is_chosen_in_the_units_of_the_input():
    stack = np.stack([draw_noise((64, 128)), 100 * simulate_echo()])
    masks = np.stack([HALF_MASK, ~HALF_MASK])[:, None]
    item = preprocess_echo(stack, masks, domain="frequency").select_strongest_item()
    np.testing.assert_allclose((item.echo * item.scale)[0], stack[1] * masks[1], atol=1e-3)
    np.testing.assert_array_equal(item.aperture.mask[0], masks[1])


def test_the_band_is_estimated_once_and_gives_the_sample_rate():
    padded = np.fft.ifftshift(np.pad(simulate_echo(), ((32, 32), (0, 0))), axes=0)
    state = estimate_band(preprocess_echo(to_profiles(padded), domain="range", radar=RADAR))
    assert (state.band_order, state.radar.sample_rate_hz) == ("baseband", 8e8)
    assert estimate_band(state) is state


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gate": slice(0, 65)}, "within 0:64"),
        ({"gate": slice(0, 20, 2)}, "gate="),
        ({"band": "falling"}, "band=falling"),
        ({"radar": (1e10, 4e8)}, "not a tuple"),
        ({"channels": 1}, "channels=1"),
        ({"background": np.ones((3, 5), complex)}, "background has the shape"),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises(InputError, match=message):
        preprocess_echo(simulate_echo(), domain="frequency", **options)


def test_a_state_without_cleaning_equals_one_whose_steps_are_off():
    arguments = {"domain": "frequency", "oversample": 2, "band": "baseband"}
    echo = simulate_echo()
    state = create_state_without_cleaning(echo, HALF_MASK, **arguments)
    expected = preprocess_echo(echo, HALF_MASK, keep_interference=True, **arguments)
    assert torch.equal(state.echo, expected.echo)
    assert torch.equal(state.scale, expected.scale)
    assert state.aperture.image_shape == expected.aperture.image_shape
    assert state.band_order == "baseband"
