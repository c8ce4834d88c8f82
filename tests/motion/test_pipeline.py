"""The motion stage as a whole: requested steps, `auto`, and frame sequences."""

import numpy as np
import pytest

from isarlab import InputError, load_model, reconstruct
from isarlab.data.build import build_data
from isarlab.motion.pipeline import MotionOptions, compensate_motion
from isarlab.preprocessing.pipeline import preprocess_echo
from tests.scenes import (
    HALF_MASK,
    RADAR,
    ROTATION_RAD,
    TRANSLATION_M,
    assert_lists_six_points,
    draw_noise,
    reconstruct_spectrum,
    simulate_echo,
    simulate_moving_points,
    simulate_six_points,
)


@pytest.mark.parametrize("extra", ["nothing", "offset", "building"])
def test_auto_finds_a_moving_target(extra):
    building = simulate_echo([[10.5, 0]], [2.3], rotation_rad=0, noise_level=0)
    static = {"nothing": 0, "offset": 1.5, "building": building}[extra]
    result = reconstruct_spectrum(
        simulate_six_points(translation_m=TRANSLATION_M) + static,
        HALF_MASK,
        auto=True,
        radar=RADAR,
        turn_rad=ROTATION_RAD,
    )
    assert ("clutter" in result.applied) == (extra != "nothing")
    assert_lists_six_points(result, allows_offset=True)


def test_auto_applies_no_step_to_a_still_target_or_to_noise():
    for samples in (
        simulate_six_points(rotation_rad=0),
        simulate_six_points(rotation_rad=0.008),
        draw_noise((64, 128)),
    ):
        assert reconstruct_spectrum(samples, HALF_MASK, auto=True).applied == ()


def test_auto_removes_a_receivers_offset_from_profiles(error_db):
    profiles = np.fft.ifft(simulate_six_points(rotation_rad=0.008), axis=0)
    result = reconstruct(profiles + 0.3 - 0.2j, domain="range", auto=True, keep_interference=True)
    assert result.applied == ("offset",)
    assert error_db(result.image, reconstruct(profiles, domain="range").image) < -20


def test_manoeuvre_does_not_degrade_one_dominant_point():
    samples = simulate_echo([[0, -8], [0, 8], [2, 3]], [1, 0.2, 0.1], rotation_rad=0.01)
    for seed in range(4):
        mask = np.random.default_rng(seed).random(128) < 0.3
        plain, actual = (
            abs(
                reconstruct_spectrum(samples, mask, model="sbl", oversample=2, manoeuvre=flag).image
            ).max()
            for flag in (False, True)
        )
        assert actual > 0.93 * plain


def test_alignment_does_not_scatter_jumping_pulses_in_noise():
    spectrum = build_data("aircraft", ratio=1, snr_db=-8).make_sample("test", 0).echo[0].numpy()
    walk = np.linspace(-10, 10, 256) + np.random.default_rng(0).uniform(-4, 4, 256)
    moved = spectrum * np.exp(-2j * np.pi * np.outer(np.arange(256) / 256, walk))
    assert np.std(reconstruct_spectrum(moved, model="rd", align=True).shift - walk) < 3


def test_scaling_the_echo_scales_the_focused_image(error_db):
    samples = simulate_six_points() * np.exp(6j * np.random.default_rng(0).random(128))
    first, second = (
        reconstruct_spectrum(c * samples, HALF_MASK, autofocus=True).image for c in (1, 3j)
    )
    assert error_db(second, 3j * first) < -25


def test_a_frame_that_shares_no_pulse_is_compensated_independently():
    echo = simulate_moving_points(128, 0)
    steps = {"domain": "frequency", "autofocus": True, "model": "rd"}
    first = reconstruct(echo[:, :64], **steps)
    alone, following = (reconstruct(echo[:, 64:], follows=f, **steps) for f in (None, (first, 64)))
    np.testing.assert_array_equal(following.image, alone.image)
    with pytest.raises(InputError, match="follows"):
        reconstruct(echo[:, 64:], follows=first, **steps)


def test_the_stage_removes_a_known_walk_and_keeps_the_input_state():
    echo = simulate_six_points(rotation_rad=0, translation_m=TRANSLATION_M)
    state = preprocess_echo(echo, domain="frequency", band="rising")
    before = state.echo.clone()
    aligned = compensate_motion(state, MotionOptions(align=True), load_model("rd"))
    assert np.std(aligned.shift[0].numpy() - TRANSLATION_M / RADAR.range_cell_m) < 0.05
    assert aligned.applied == ("align",) and aligned.unresampled is None
    assert state.echo.equal(before) and not state.is_compensated


def test_without_steps_the_stage_only_records_the_angle():
    state = preprocess_echo(simulate_echo(), domain="frequency", radar=RADAR)
    after = compensate_motion(state, MotionOptions(turn_rad=0.1), load_model("rd"))
    assert after.echo is state.echo and after.rotation_rad.tolist() == [0.1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"auto": True, "align": True}, "not both"),
        ({"polar": True}, "needs turn_rad"),
        ({"polar": True, "keystone": True, "turn_rad": 0.1}, "choose one"),
        ({"turn_rad": 0}, "turn_rad=0"),
        ({"turn_rad": 0.1}, "needs a radar"),
        ({"autofocus": "best"}, "autofocus"),
        ({"align": True}, "8 range cells"),
    ],
)
def test_wrong_options_are_named(options, message):
    state = preprocess_echo(draw_noise((4, 16)), domain="range")
    with pytest.raises(InputError, match=message):
        compensate_motion(state, MotionOptions(**options), load_model("rd"))


def test_a_model_name_is_rejected_by_the_motion_stage():
    state = preprocess_echo(simulate_echo(), domain="frequency")
    with pytest.raises(InputError, match="model='default' is not allowed"):
        compensate_motion(state, MotionOptions(autofocus=True), "default")
