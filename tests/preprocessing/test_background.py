import numpy as np

from isarlab import reconstruct
from tests.scenes import (
    HALF_MASK,
    LAYOUT_FLAGS,
    draw_noise,
    reconstruct_spectrum,
    simulate_six_points,
)


def test_fill_values_stay_missing_when_a_background_is_subtracted():
    echo, background = np.random.default_rng(0).normal(size=(2, 32, 48, 2)) @ [1, 1j]
    echo[:, 30:] = 1e-12
    result = reconstruct(echo, domain="frequency", model="rd", background=background)
    np.testing.assert_array_equal(result.mask[0], np.arange(48) < 30)


def test_an_empty_room_is_subtracted(cli, error_db):
    room = 5 * draw_noise((64, 1), np.random.default_rng(3))
    np.save("a.npy", (simulate_six_points() + room) * HALF_MASK)
    np.save("room.npy", np.tile(room, 7))
    cli("image", "a.npy", "-o", "a.npz", "--background", "room.npy", *LAYOUT_FLAGS)
    assert (
        error_db(
            np.load("a.npz")["image"], reconstruct_spectrum(simulate_six_points(), HALF_MASK).image
        )
        < -35
    )
