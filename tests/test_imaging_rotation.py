"""The rotation angle that `reconstruct` estimates."""

import numpy as np
import pytest

import isarlab
from isarlab import Radar, find_scatterers
from tests.scenes import (
    PULSES,
    ROTATION_RAD,
    TIMES,
    draw_noise,
    reconstruct_in_meters,
    simulate_echo,
)


@pytest.mark.parametrize("change", [0, 0.04, -0.2])
def test_a_nonuniform_rate_is_not_mistaken_for_a_larger_rotation(change):
    result = reconstruct_in_meters(simulate_echo(rate_change=change), turn_rad=None)
    assert abs(result.turn_rad - ROTATION_RAD) < min(3 * result.turn_std_rad, 0.05 * ROTATION_RAD)
    assert result.rate_change == pytest.approx(change, abs=0.015)


def test_the_rotation_of_a_crowded_target_is_known_to_a_few_percent():
    rng = np.random.default_rng(3)
    positions, amplitudes = rng.uniform(-6, 6, (120, 2)), draw_noise((120,), rng)
    result = reconstruct_in_meters(
        simulate_echo(positions, amplitudes, noise_level=0.3), turn_rad=None
    )
    assert abs(result.turn_rad - ROTATION_RAD) < 3 * result.turn_std_rad < 0.09 * ROTATION_RAD


def test_the_rotation_of_a_pitching_target_is_withheld():
    rng, times = np.random.default_rng(0), TIMES
    positions, amplitudes = rng.uniform(-10, 10, (40, 2)), draw_noise((40,), rng)
    # The height rises with the range, so the pitch bends the phase as another rotation would.
    pitch = 1e-4 * np.sin(2 * np.pi * times + 2.6)
    parts = [
        simulate_echo(position[None], [amplitude], noise_level=0)
        for position, amplitude in zip(positions, amplitudes, strict=True)
    ]
    bends = np.exp(4j * np.pi / 0.03 * positions[:, :1, None] * pitch)
    assert reconstruct_in_meters(sum(parts), turn_rad=None).turn_rad == pytest.approx(
        ROTATION_RAD, rel=0.03
    )
    assert np.isnan(reconstruct_in_meters((parts * bends).sum(axis=0), turn_rad=None).turn_rad)


def test_intervals_of_yak42_state_consistent_rotation_rates(third_party):
    profiles = isarlab.read_echo(third_party / "echoes/Yak42.mat")
    options = {"domain": "range", "radar": Radar(5.52e9, 4e8, 100), "turn_rad": None}
    results = [
        reconstruct_in_meters(profiles[:, :128], autofocus=focus, **options)
        for focus in (False, True)
    ]
    results.append(reconstruct_in_meters(profiles[:, 64:], autofocus=True, **options))
    rates = [result.rotation_rad_s for result in results if np.isfinite(result.turn_rad)]
    assert not rates or max(rates) < 1.1 * min(rates)


def test_noise_has_no_rotation_and_no_scatterer():
    noise = draw_noise((64, 128))
    for steps in ({}, {"align": True, "autofocus": True}):
        result = reconstruct_in_meters(noise, PULSES % 3 > 0, turn_rad=None, **steps)
        assert np.isnan([result.turn_rad, result.turn_std_rad]).all()
        assert len(find_scatterers(result)["row"]) == 0
