"""A matrix's axes decide the order of its samples, as those of a long table do."""

from pathlib import Path

import numpy as np
import pytest

from isarlab import InputError, read_echo, read_recording

ECHO = np.random.default_rng(0).normal(size=(9, 12, 2)).round(3).view(complex)[..., 0]
HERTZ, DEGREES = 9e9 + 2e7 * np.arange(9), (np.arange(12) - 4) / 2
FLAGS = np.arange(12) % 5 != 0


def write_matrix(corner, row_labels, column_labels, samples):
    lines = [[corner, *column_labels]]
    lines += [[label, *row] for label, row in zip(row_labels, samples, strict=True)]
    Path("echo.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return "echo.csv"


@pytest.mark.parametrize("label", ["{}", "az={}", "{} deg", "Phi='{}deg' Theta='90deg'"])
@pytest.mark.parametrize("angles", [DEGREES, DEGREES % 360])
@pytest.mark.parametrize("order", ["rising", "falling", "as text"])
def test_axes_are_sorted_to_rise(label, angles, order):
    columns = np.argsort(angles.astype(str) if order == "as text" else angles)
    columns = columns[::-1] if order == "falling" else columns
    labels = map(label.format, angles[columns])
    path = write_matrix("freq", HERTZ[::-1], labels, ECHO[::-1, columns])
    np.testing.assert_array_equal(read_echo(path), ECHO)


@pytest.mark.parametrize("prefix", ["", "# "])
def test_a_header_needs_no_corner_cell(prefix):
    path = Path(write_matrix("", HERTZ, DEGREES[::-1], ECHO[:, ::-1]))
    path.write_text(prefix + path.read_text().removeprefix(","))
    np.testing.assert_array_equal(read_echo(path), ECHO)


def test_unordered_labels_of_another_quantity_keep_the_order():
    path = write_matrix("id", np.roll(np.arange(9), 4), DEGREES, ECHO)
    np.testing.assert_array_equal(read_echo(path), ECHO)


def test_labels_that_skip_a_step_mark_a_gap():
    labels = [f"{angle} deg" for angle in np.delete(DEGREES, 3)]
    recording = read_recording(write_matrix("freq", HERTZ, labels, np.delete(ECHO, 3, axis=1)))
    np.testing.assert_array_equal(recording.echo, ECHO * (np.arange(12) != 3))


@pytest.mark.parametrize(
    "label", ["pulse-{}".format, lambda n: f"X.{13 - n}", lambda n: f"c{13 - n}"]
)
def test_names_that_are_not_read_as_falling_axis_keep_the_order(label):
    path = write_matrix("", HERTZ, map(label, range(1, 13)), ECHO)
    np.testing.assert_array_equal(read_echo(path), ECHO)


def test_pulse_numbers_at_both_ends_are_not_read_as_angles():
    path = write_matrix("", HERTZ, [*range(6), *range(250, 256)], ECHO)
    np.testing.assert_array_equal(read_echo(path)[:, :6], ECHO[:, :6])


@pytest.mark.parametrize(
    ("corner", "labels"),
    [
        ("az", HERTZ),
        ("Frequency", HERTZ),
        ("Angle\\Frequency", HERTZ / 1e9),
        ("", [f"{frequency / 1e9} GHz" for frequency in HERTZ]),
    ],
)
def test_titles_show_the_pulse_axis(corner, labels):
    path = write_matrix(corner, DEGREES, labels, ECHO.T)
    np.testing.assert_array_equal(read_recording(path, domain="frequency").echo, ECHO)


@pytest.mark.parametrize(("corner", "step"), [(",freq", -1), ("pulse,range", 1), ("time,range", 1)])
def test_the_highest_ranked_axis_decides_the_order(corner, step):
    labels = [f"{index},{900 - 2 * index}" for index in range(9)]
    np.testing.assert_array_equal(
        read_echo(write_matrix(corner, labels, DEGREES, ECHO)), ECHO[::step]
    )


def test_ambiguous_orders_are_rejected():
    labels = [f"{2 * index},{900 - 2 * index}" for index in range(9)]
    with pytest.raises(InputError, match="different orders"):
        read_echo(write_matrix(",", labels, DEGREES, ECHO))
    with pytest.raises(InputError, match="untitled index does not rise"):
        read_echo(write_matrix("", range(8, -1, -1), range(12), ECHO))
    path = write_matrix("freq", HERTZ, np.roll(DEGREES, 3), ECHO)
    with pytest.raises(InputError, match="unordered axis"):
        read_recording(path, indices="0,1,2")


def test_masks_follow_the_files_order():
    path = write_matrix("freq", HERTZ, DEGREES[::-1], ECHO[:, ::-1])
    np.save("pulses.npy", FLAGS[::-1])
    np.save("samples.npy", np.tile(FLAGS[::-1], (9, 1)))
    np.save("indices.npy", np.flatnonzero(FLAGS[::-1]))
    for options in ({"mask": "pulses.npy"}, {"mask": "samples.npy"}, {"indices": "indices.npy"}):
        np.testing.assert_array_equal(read_recording(path, **options).echo, ECHO * FLAGS)


def test_an_axis_inside_a_binary_array_is_rejected():
    np.save("echo.npy", np.c_[HERTZ, ECHO])
    with pytest.raises(InputError, match="axis in the first row or column"):
        read_echo("echo.npy")
