"""Selection of the echo among a file's arrays."""

from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from isarlab import InputError, read_echo, read_recording

ECHO = (np.arange(30).reshape(5, 6) - 7) ** 2 * (1 - 2j) + 3j
RANDOM_ECHO = np.random.default_rng(0).normal(size=(9, 6, 2)).round(3).view(complex)[..., 0]


def format_rows(cell="{0.real:.1f}{0.imag:+.1f}i", separator=","):
    return [separator.join(map(cell.format, row)) for row in ECHO]


def test_several_matrices_are_listed():
    savemat("two.mat", {"a": ECHO, "b": ECHO.T, "x": ECHO.real, "y": ECHO.imag})
    for variable in (None, "c"):
        with pytest.raises(InputError, match=r"a \(5×6\), b \(6×5\)"):
            read_echo("two.mat", variable)
    assert read_echo("two.mat", "B").shape == (6, 5)
    np.testing.assert_array_equal(read_echo("two.mat", "x,y"), ECHO)


def test_a_file_without_an_echo_is_rejected_with_the_cause():
    savemat("real.mat", {"magnitude": abs(ECHO)})
    savemat("points.mat", {"x": np.arange(9), "y": np.arange(9)})
    np.save("holes.npy", np.where(np.eye(5, 6), np.nan, ECHO))
    np.save("cube.npy", np.stack([ECHO] * 3))
    np.save("pickled.npy", np.array([{}]))
    Path("cut.mat").write_bytes(Path("real.mat").read_bytes()[:250])
    Path("ragged.csv").write_text("\n".join(format_rows())[:-30])
    Path("broken.csv").write_text("\n".join(format_rows()).replace("36.0-", "3x-"))
    causes = {
        "real.mat": "real-valued",
        "points.mat": "coordinates",
        "holes.npy": "5 NaN",
        "cube.npy": "3×5×6",
        "pickled.npy": "no array of numbers",
        "cut.mat": "truncated",
        "ragged.csv": "line 5",
        "broken.csv": "line 1 holds",
        "absent.mat": "not a file",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_echo(name)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_one_channel_of_a_cube(axis):
    cube = np.stack([2 * RANDOM_ECHO, RANDOM_ECHO, 3 * RANDOM_ECHO], axis)
    savemat("cube.mat", {"cube": cube})
    np.save("parts.npy", np.stack([cube.real, cube.imag], axis=-1))
    for name in ("cube.mat", "parts.npy"):
        np.testing.assert_array_equal(read_echo(name, channel_axis=axis, channel=1), RANDOM_ECHO)
        with pytest.raises(InputError, match="--channel-axis and --channel"):
            read_echo(name)
        with pytest.raises(InputError, match=r"channel=3 .* from 0 to 2"):
            read_echo(name, channel_axis=axis, channel=3)


def test_a_channel_of_zeros_is_named():
    np.save("cube.npy", np.stack([RANDOM_ECHO, 0 * RANDOM_ECHO]))
    layout = {"channel_axis": 0, "domain": "frequency", "pulse_axis": 1}
    np.testing.assert_array_equal(read_recording("cube.npy", channel=0, **layout).echo, RANDOM_ECHO)
    with pytest.raises(InputError, match=r"channel 1 of cube\.npy holds only zeros.* --channel"):
        read_recording("cube.npy", channel=1, option_prefix="--", **layout)
