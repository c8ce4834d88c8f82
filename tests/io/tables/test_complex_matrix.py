"""A complex matrix in text is separated from its labels, or the error names the cause."""

from pathlib import Path

import numpy as np
import pytest

from isarlab import InputError, read_echo, read_recording

ECHO = np.random.default_rng(0).normal(size=(9, 6, 2)).round(3).view(complex)[..., 0]
NUMBERED_HEADER = "0,1,2,3,4,5\n"


def format_lines(
    cell="{0.real:.3f}{0.imag:+.3f}j",
    separator=",",
    row_prefix="",
    missing_text=None,
    missing_rows=(),
):
    rows = [
        [missing_text if n in missing_rows else cell.format(v) for v in row]
        for n, row in enumerate(ECHO)
    ]
    return "".join(
        row_prefix.format(64 + n, n / 300) + separator.join(row) + "\n"
        for n, row in enumerate(rows)
        if missing_text is not None or n not in missing_rows
    )


def read_from_text(text, **options):
    Path("echo.csv").write_text(text, encoding="utf-8")
    return read_echo("echo.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "," + NUMBERED_HEADER + format_lines(row_prefix="{0},"),
        format_lines(row_prefix="{0},{1:.4f},"),
        format_lines("{0.real:.3f}{0.imag:+.3f}i", row_prefix="{1:.4f}+0i,"),
        "time,0,0.375,0.75,1.125,1.5,1.875\n" + format_lines(row_prefix="{1},"),
        "2024\n9,6\n" + format_lines(),
        '"V1" "V2" "V3" "V4" "V5" "V6"\n' + format_lines(separator=" ", row_prefix='"{0}" '),
        "# name: y\n# type: complex matrix\n" + format_lines("({0.real},{0.imag})", " ", " "),
        format_lines("{0.real} {0.imag:+}im", "\t"),
        format_lines("({0.real:9.4f}+{0.imag:9.4f}j)", " "),
        format_lines("{0.real:9.4f}{0.imag:+9.4f}j", " "),
        ",,,,,,\n" + format_lines(row_prefix=",") + ",,,,,,\n",
        format_lines(row_prefix="{0},").replace("67,", ",,,,,,\n67,"),
    ],
)
def test_labels_are_skipped_and_all_notations_are_read(text):
    np.testing.assert_array_equal(read_from_text(text), ECHO)


@pytest.mark.parametrize("missing_rows", [(3, 4), (0, 5, 8)])
@pytest.mark.parametrize("missing_text", ["NaN", "NA", "#N/A", "(nan+nanj)", "NaN+NaNi", ""])
@pytest.mark.parametrize("row_prefix", ["", "{0},"])
def test_a_missing_pulse_does_not_shift_the_others(missing_rows, missing_text, row_prefix):
    header = "" if missing_text else "," * bool(row_prefix) + NUMBERED_HEADER
    echo = read_from_text(
        header
        + format_lines(row_prefix=row_prefix, missing_text=missing_text, missing_rows=missing_rows)
    )
    expected = np.where(np.isin(np.arange(9), missing_rows)[:, None], np.nan, ECHO)
    np.testing.assert_array_equal(np.nan_to_num(echo), np.nan_to_num(expected))


@pytest.mark.parametrize("row_prefix", ["{0},", "{1:.4f},"])
def test_an_axis_that_skips_steps_inserts_gaps(row_prefix):
    echo = read_from_text(format_lines(row_prefix=row_prefix, missing_rows=(3, 4, 6)))
    assert np.isnan(echo[:, 0]).nonzero()[0].tolist() == [3, 4, 6]
    np.testing.assert_array_equal(echo[7], ECHO[7])


def test_samples_that_happen_to_be_real_stay():
    echo = np.exp(0.3j * np.outer(np.arange(5), np.arange(6)))
    np.savetxt("echo.txt", echo)
    np.testing.assert_allclose(read_echo("echo.txt"), echo)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (format_lines(missing_text="", missing_rows=(3,)), "line 4 is empty"),
        (format_lines(row_prefix="{0},").replace("67,", "67.45,"), "unevenly spaced"),
        (format_lines() + NUMBERED_HEADER + format_lines(), "line 10 is purely real"),
    ],
)
def test_an_ambiguous_table_names_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_from_text(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_echoes_and_masks_in_excels_encodings(encoding):
    Path("echo.txt").write_text("Mesure à 3°\n" + format_lines(separator="\t"), encoding=encoding)
    Path("mask.txt").write_text("reçu\n" + "1\n0\n1\n" * 3, encoding=encoding)
    recording = read_recording("echo.txt", domain="range", pulse_axis=0, mask="mask.txt")
    np.testing.assert_array_equal(recording.echo, ECHO.T * np.tile([1, 0, 1], 3))


def format_as_excel(echo):
    cells = [[f"{v.real:g}{v.imag:+g}i" if v.imag else f"{v.real:g}" for v in row] for row in echo]
    return "".join(",".join(row).replace("+1i", "+i") + "\n" for row in cells)


@pytest.mark.parametrize("real_part", [np.s_[0], np.s_[4], np.s_[-2:], np.s_[:, 0], np.s_[:, -1]])
def test_real_samples_in_excels_notation_stay(real_part):
    echo = ECHO.copy()
    echo[real_part], echo[2, 2] = echo[real_part].real, 3 + 1j
    np.testing.assert_array_equal(read_from_text(format_as_excel(echo)), echo)


def test_a_real_edge_that_may_be_labels_needs_a_title():
    text = format_as_excel(np.c_[np.full(9, 5), ECHO])
    with pytest.raises(InputError, match="column 1 is purely real"):
        read_from_text(text)
    np.testing.assert_array_equal(read_from_text("gain,c1,c2,c3,c4,c5,c6\n" + text), ECHO)


def test_gaps_in_a_wrapping_angle_axis_are_preserved():
    angles = np.array([356, 357, 358, 359, 0, 2, 3, 4, 5])
    echo = read_from_text(format_as_excel(np.c_[angles, ECHO]))
    np.testing.assert_array_equal(echo, np.insert(ECHO, 5, np.nan, axis=0))


def test_one_long_line_allocates_no_large_grid():
    with pytest.raises(InputError, match="line 1 has 8,000 cells"):
        read_from_text("," * 7999 + "\n" + "1,2\n" * 8000)


def test_a_row_of_german_missing_values_is_not_read_as_comment():
    echo = read_from_text(
        format_lines(separator=";", missing_text="#NV", missing_rows=(3,)).replace(".", ",")
    )
    assert np.isnan(echo[:, 0]).nonzero()[0].tolist() == [3]
