"""Jammed lines are masked and reported, and a target is not."""

import numpy as np
import pytest

from isarlab import read_recording, reconstruct
from tests.scenes import (
    LAYOUT_FLAGS,
    draw_noise,
    reconstruct_spectrum,
    simulate_echo,
    simulate_six_points,
)


def test_jammed_pulses_and_frequencies_are_left_out_and_named(cli, error_db):
    jammed = simulate_six_points()
    jammed[:, [5, 40, 41]] += 30 * draw_noise((64, 3))
    jammed[[9, 50]] += 30 * draw_noise((2, 128))
    result = reconstruct_spectrum(jammed)
    assert np.flatnonzero(result.jammed_pulses).tolist() == [5, 40, 41]
    assert np.flatnonzero(result.jammed_frequencies).tolist() == [9, 50]
    assert (
        error_db(
            result.image, reconstruct_spectrum(simulate_six_points(noise_level=0), model="rd").image
        )
        < -20
    )
    assert reconstruct_spectrum(jammed, keep_interference=True).mask.all()
    np.save("a.npy", jammed)
    assert "3 of the pulses: 5, 40, 41" in cli("image", "a.npy", "-o", "a.npz", *LAYOUT_FLAGS)


@pytest.mark.parametrize("noise_level", [0, 0.1])
def test_a_flash_and_a_row_of_scatterers_are_target(noise_level):
    plate = np.c_[np.full(60, 3.19), np.linspace(-4, 4, 60)]
    row = np.c_[np.linspace(-9, 9, 13), np.zeros(13)]
    for positions in (plate, row):
        assert (
            reconstruct_spectrum(
                simulate_echo(positions, np.ones(len(positions)), noise_level=noise_level),
                model="rd",
            ).applied
            == ()
        )


def test_clean_recordings_lose_nothing(third_party):
    for name in ("Yak42", "mig25", "drone", "Esplanorteta60", "data_3dsar_pass1_az001_HH"):
        recording = read_recording(third_party / "echoes" / f"{name}.mat")
        result = reconstruct(recording.echo, domain=recording.layout.domain, model="rd")
        assert (result.applied, result.clipped_share) == ((), 0)
