"""One recording through `isarlab image`: its outputs and its messages."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat

from isarlab import InputError
from tests.scenes import (
    AMPLITUDES,
    HALF_MASK,
    LAYOUT_FLAGS,
    POSITIONS,
    RADAR,
    TRANSLATION_M,
    reconstruct_spectrum,
    simulate_chirps,
    simulate_echo,
)

EXAMPLE_RADAR_FLAGS = ["--carrier-hz", 9e9, "--bandwidth-hz", 4e8, "--prf-hz", 100]


def measure_contrast(path):
    power = abs(np.load(path)["image"].astype(complex)) ** 2
    return (power**2).mean() / power.mean() ** 2


def test_every_output_holds_the_same_image(example, cli):
    outputs = [word for kind in ("png", "npz", "mat", "csv") for word in ("-o", f"out/a.{kind}")]
    output = cli(
        "image",
        example,
        *outputs,
        *EXAMPLE_RADAR_FLAGS,
        "--turn-deg",
        2.3,
        "--compare",
        "--held-out",
    )
    assert "96 range cells × 128 pulses, 60% received, pulses along axis 1" in output
    assert "unfocused" not in output
    arrays, table = np.load("out/a.npz"), np.genfromtxt("out/a.csv", delimiter=",", names=True)
    np.testing.assert_array_equal(arrays["image"], loadmat("out/a.mat")["image"])
    np.testing.assert_array_equal(arrays["mask"], loadmat(example)["mask"][0])
    assert arrays["held_out_db"] < -8
    assert json.loads(str(arrays["settings"]))["turn_deg"] == 2.3
    row, column = np.unravel_index(abs(arrays["image"]).argmax(), (96, 128))
    offsets = (
        table["range_m"] - arrays["range_m"][row],
        table["cross_range_m"] - arrays["cross_range_m"][column],
    )
    assert np.hypot(*offsets)[:5].min() < 0.3
    assert np.asarray(Image.open("out/a.png")).std() > 20


def test_an_unfocused_recording_names_the_flags_that_then_focus_it(cli):
    cli("simulate", "-o", "e.npz", "--size", "128x128", "--walk-cells", 20, "--phase-error", 3)
    assert "try --align --autofocus" in cli("image", "e.npz", "-o", "blurred.npz")
    assert "try" not in cli("image", "e.npz", "-o", "sharp.npz", "--align", "--autofocus")
    assert measure_contrast("sharp.npz") > 10 * measure_contrast("blurred.npz")


def test_chirps_that_are_read_as_profiles_get_a_hint(cli):
    np.save("a.npy", simulate_chirps(-1))
    assert "--domain raw" in cli("image", "a.npy", "-o", "a.npz", "--domain", "range")
    with pytest.raises(InputError, match="pulse width"):
        reconstruct_spectrum(simulate_chirps(1), domain="raw", radar=RADAR)


def test_simulated_raw_samples_give_their_true_image(cli):
    output = cli("simulate", "-o", "a.mat", "--truth", "t.mat", "--raw", "--size", "64x64")
    cli(
        "image",
        "a.mat",
        "-o",
        "b.npz",
        "--model",
        "rd",
        "--gate",
        "80:160",
        *output.split("with")[1].split(),
    )
    actual, truth = abs(np.load("b.npz")["image"]), abs(loadmat("t.mat")["true_image"])
    assert np.corrcoef(actual.ravel(), truth.ravel())[0, 1] > 0.99


def test_an_assumed_pulse_axis_is_tried_in_both_orientations(cli):
    np.save("a.npy", simulate_echo(POSITIONS[:6] / 4, AMPLITUDES[:6], rotation_rad=0.2).T)
    output = cli(
        "image",
        "a.npy",
        "-o",
        "a.npz",
        "--domain",
        "frequency",
        "--polar",
        "--carrier-hz",
        1e10,
        "--bandwidth-hz",
        4e8,
        "--turn-deg",
        np.degrees(0.2),
    )
    assert "128 pulses" in output


def test_channels_have_common_motion_and_keep_their_phase(cli):
    other = AMPLITUDES[5::-1] * np.exp(0.8j)
    np.save(
        "cube.npy",
        np.stack(
            [
                simulate_echo(POSITIONS[:6], amplitudes, translation_m=TRANSLATION_M)
                for amplitudes in (AMPLITUDES[:6], other)
            ],
            axis=2,
        )
        * HALF_MASK[:, None],
    )
    outputs = ["-o", "a.npz", "-o", "a.png", "-o", "a.csv"]
    assert "2 channels" in cli(
        "image", "cube.npy", *outputs, *LAYOUT_FLAGS, "--channel-axis", 2, "--auto"
    )
    assert np.angle(np.vdot(*np.load("a.npz")["image"])) == pytest.approx(0.8, abs=0.05)
    channels = np.genfromtxt("a.csv", delimiter=",", names=True)["channel"]
    assert np.bincount(channels.astype(int)).tolist() == [6, 6]


@pytest.mark.parametrize("window", ["taylor", "hamming"])
def test_a_window_lowers_the_sidelobes(window, cli):
    index = np.arange(64)
    np.save("point.npy", np.exp(2j * np.pi * (3.5 * index[:, None] + 5.5 * index) / 64))
    cli("image", "point.npy", "-o", "w.npz", "--model", "rd", "--window", window)
    magnitude = np.sort(abs(np.load("w.npz")["image"]), axis=None)
    assert magnitude[-17] < 0.025 * magnitude[-1]


def test_yak42_is_the_same_from_every_container(third_party, cli, error_db):
    images = []
    for name, *flags in (
        ["Yak42.mat"],
        ["Yak42_transposed.mat", "--conjugate"],
        ["Copy_of_Yak42.dat", "--shape", "256x256", "--parts", "planar", "--order", "column"],
    ):
        assert "try" not in cli("image", third_party / "echoes" / name, "-o", "y.npz", *flags)
        images.append(np.load("y.npz")["image"])
    assert max(error_db(image, images[0]) for image in images) < -60


@pytest.mark.parametrize(
    ("name", "flags", "gain"),
    [("drone", "--align --autofocus", 50), ("mig25", "--keystone --manoeuvre", 2)],
)
def test_real_recordings_come_into_focus(name, flags, gain, third_party, cli):
    path = third_party / "echoes" / f"{name}.mat"
    assert f"try {flags}" in cli("image", path, "-o", "before.npz")
    cli("image", path, "-o", "after.npz", *flags.split())
    assert measure_contrast("after.npz") > gain * measure_contrast("before.npz")
