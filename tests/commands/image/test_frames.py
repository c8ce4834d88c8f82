"""Frame sequences of `isarlab image --frames`."""

import numpy as np
import pytest
import torch
from PIL import Image

from isarlab import reconstruct
from isarlab.signal import fourier
from tests.scenes import simulate_moving_points


def test_frames_are_the_images_of_their_intervals(example, cli):
    cli("image", example, "-o", "f.npz", "-o", "f.gif", "--frames", "--length", 64, "--step", 32)
    cli("image", example, "-o", "one.npz", "--pulses", "32:96")
    np.testing.assert_array_equal(np.load("f.npz")["image"][1], np.load("one.npz")["image"])
    assert Image.open("f.gif").n_frames == 3
    assert "--pulses" in cli("image", example, "-o", "s.png", "--sharpest")


@pytest.mark.parametrize("seed", [0, 1])
def test_the_target_keeps_the_same_position_and_focus_in_every_frame(seed, cli):
    echo = simulate_moving_points(512, seed)
    np.save("echo.npy", echo)
    flags = "--domain", "frequency", "--pulse-axis", 1, "--align", "--autofocus", "--model", "rd"
    cli("image", "echo.npy", "-o", "f.npz", "-o", "f.gif", "--frames", "--length", 128, *flags)
    fine = abs(fourier.interpolate_image(torch.from_numpy(np.load("f.npz")["image"]), 8)).numpy()
    positions = np.array([np.unravel_index(frame.argmax(), frame.shape) for frame in fine]) / 8
    assert len(positions) == 7 and abs(np.diff(positions, axis=0)).max() < 0.4
    steps = {"align": True, "autofocus": True, "model": "rd", "oversample": 8}
    alone = reconstruct(echo[:, -128:], domain="frequency", **steps).image
    assert fine[-1].max() > 0.95 * abs(alone).max()
    with Image.open("f.gif") as animation:
        assert animation.n_frames == 7


@pytest.mark.parametrize("threads", [1, 2])
def test_the_frames_equal_those_of_reconstruct(threads, cli, error_db):
    np.save("echo.npy", echo := simulate_moving_points(128, 2))
    steps = {"align": True, "autofocus": True, "keystone": True}
    flags = *(f"--{step}" for step in steps), "--domain", "frequency", "--pulse-axis", 1
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        cli("image", "echo.npy", "-o", "f.npz", "--frames", "--window", "taylor", *flags)
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    sequence, follows = np.load("f.npz"), None
    for index, first in enumerate((0, 32, 64)):
        part = echo[:, first : first + 64]
        frame = reconstruct(part, domain="frequency", window="taylor", follows=follows, **steps)
        follows = frame, 32
        assert error_db(sequence["image"][index], frame.image) < -35
        assert error_db(sequence["std"][index], frame.std) < -25
