"""Masks and indices in tables: their titles and pulse numbers decide what they mean."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from isarlab import InputError, read_recording

ECHO = np.random.default_rng(0).normal(size=(6, 9, 2)).view(complex)[..., 0]
FLAGS = [True, True, False, False, True, False, True, True, False]
PULSES_BY_RANGE = np.random.default_rng(0).normal(size=(9, 6, 2)).round(3).view(complex)[..., 0]


def read_flags(text, option="mask", name="flags.csv", **options):
    np.save("echo.npy", ECHO)
    if text is not None:
        Path(name).write_text(text)
    options |= {"domain": "range", "pulse_axis": 1, option: name}
    return read_recording("echo.npy", **options).mask.tolist()


def format_rows(header, format_row, pulses=range(9)):
    return "\n".join([header, *(format_row(pulse, FLAGS[pulse]) for pulse in pulses)])


@pytest.mark.parametrize(
    "text",
    [
        format_rows("pulse,mask", "{},{:d}".format, range(8, -1, -1)),
        format_rows("pulse,ok", "{},{:d}".format, np.argsort(FLAGS)),
        format_rows("pulse,0", "{},{:d}".format),
        format_rows("points,9", "{},{:d}".format),
        format_rows("# 0 where missing", "{1:d}".format),
        format_rows("not_missing", "{1:d}".format),
        format_rows("pulse,is_missing", lambda pulse, flag: f"{pulse},{not flag}"),
        format_rows("dropped", lambda _, flag: f"{not flag:d}"),
        format_rows("angle,valid", lambda pulse, flag: f"{pulse / 4},{flag:d}"),
        format_rows("Puls;Maske", lambda pulse, flag: f"{pulse};{'WAHR' if flag else 'FALSCH'}"),
        format_rows("", lambda _, flag: "VRAI" if flag else "FAUX"),
        ",0,1,2,3,4,5,6,7,8\n0," + ",".join(map(str, FLAGS)),
    ],
)
def test_mask_tables(text):
    assert read_flags(text) == FLAGS


@pytest.mark.parametrize("first_row", ["O,1", ",1", "1x,0", "#REF!,0", "pulse,mask\n,0"])
def test_a_damaged_first_pulse_number_is_not_read_as_header(first_row):
    with pytest.raises(InputError, match=r"line \d is not a row of 2 numbers"):
        read_flags(format_rows(first_row, "{},{:d}".format, range(1, 9)))


def test_contradictory_tables_are_rejected():
    with pytest.raises(InputError, match="skip or repeat"):
        read_flags(format_rows("pulse,mask", "{},{:d}".format, [0, 1, 2, 3, 4, 5, 6, 8, 8]))
    with pytest.raises(InputError, match="titled as the missing pulses"):
        read_flags("missing_pulses\n2\n3\n5\n", "indices", index_base=0)


def test_octaves_ranges_are_expanded():
    expected = [pulse % 3 == 0 for pulse in range(9)]
    text = "# Created by Octave\n# name: r\n# type: double_range\n# base, limit, increment\n1 9 3\n"
    assert read_flags(text, "indices", index_base=1) == expected
    with h5py.File("range.h5", "w") as file:
        file["r/type"] = np.bytes_("double_range")
        file["r/value"] = np.array((1, 9, 3), [(n, float) for n in ("base", "limit", "increment")])
        file["r"].attrs["OCTAVE_NEW_FORMAT"] = 1
    assert read_flags(None, "indices", "range.h5", index_base=1) == expected


@pytest.mark.parametrize(
    "format_flags",
    [
        lambda flags: "0\n" + "".join(f"{flag}\n" for flag in flags),
        lambda flags: "0\n" + "".join(f"{flag:d}\n" for flag in flags),
        lambda flags: "".join(f"{flag:d}\n" for flag in flags),
        lambda flags: ",0\n" + "".join(f"{n},{flag}\n" for n, flag in enumerate(flags)),
        lambda flags: '"","x"\n' + "".join(f'"{n}",{f}\n'.upper() for n, f in enumerate(flags, 1)),
        lambda flags: "0,1,2,3,4,5,6,7,8\n" + ",".join(map(str, flags)),
    ],
)
def test_masks_as_data_frames_write_them(format_flags):
    flags = [False, True, True, False, True, False, False, True, True]
    np.save("echo.npy", PULSES_BY_RANGE.T)
    Path("mask.csv").write_text(format_flags(flags))
    assert read_recording("echo.npy", domain="range", mask="mask.csv").mask.tolist() == flags


def test_a_header_of_0_is_never_read_as_a_pulse_index():
    def read_received_pulses(indices, echo=PULSES_BY_RANGE, **options):
        np.save("echo.npy", echo.T)
        Path("kept.csv").write_text("\n".join(map(str, indices)))
        layout = {"domain": "range", "pulse_axis": 1, "indices": "kept.csv"}
        return read_recording("echo.npy", **layout, **options).mask.nonzero()[0].tolist()

    with pytest.raises(InputError, match="a pulse or a header"):
        read_received_pulses([0, 1, 2, 5])
    assert read_received_pulses([0, 1, 2, 5], index_base=1) == [0, 1, 4]
    assert read_received_pulses([0, 1, 2, 5], index_base=0) == [0, 1, 2, 5]
    assert read_received_pulses([0, 0, 2, 5]) == [0, 2, 5]
    assert read_received_pulses([0, 1, 2, 9]) == [0, 1, 8]
    assert read_received_pulses([0, 1, 2, 5], PULSES_BY_RANGE[:3]) == [0, 1, 4]
    assert read_received_pulses(
        [0, 1, 2, 5], PULSES_BY_RANGE * np.isin(np.arange(9), (0, 1, 4))[:, None]
    ) == [0, 1, 4]


def test_a_mask_column_is_found_by_title():
    np.save("echo.npy", PULSES_BY_RANGE.T)
    Path("mask.csv").write_text("Mask,gain\n" + "1,0.5\n0,0.25\n1,1\n" * 3)
    mask = read_recording("echo.npy", domain="range", mask="mask.csv").mask
    assert mask.tolist() == [True, False, True] * 3


@pytest.mark.parametrize("cell", ["", "#REF!"])
def test_a_damaged_first_row_of_a_mask_is_not_read_as_title(cell):
    np.save("echo.npy", PULSES_BY_RANGE.T)
    Path("mask.csv").write_text(
        f"pulse,mask\n0,{cell}\n" + "".join(f"{n},1\n" for n in range(1, 9))
    )
    with pytest.raises(InputError, match="line 2"):
        read_recording("echo.npy", domain="range", mask="mask.csv")
