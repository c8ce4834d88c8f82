"""Scatterer lists: the header decides what the columns are."""

from pathlib import Path

import numpy as np
import pytest

from isarlab import InputError
from isarlab.io.shapes import read_scatterers

# x counts the rows, as an index would.
POSITIONS = np.array([[0, 4, 0.25], [1, -2.5, 0.5], [2, 0, -1], [3, 1.5, 2]])
AMPLITUDES = np.array([1, 0.4j, -0.3 + 0.1j, 2 - 1j])
COLUMNS = {
    **dict(zip("xyz", POSITIONS.T, strict=True)),
    **dict(zip(("x_cm", "y_mm", "z_ft"), (POSITIONS / [0.01, 0.001, 0.3048]).T, strict=True)),
    "abs": abs(AMPLITUDES),
    "db": 20 * np.log10(abs(AMPLITUDES)),
    "power": abs(AMPLITUDES) ** 2,
    "rad": np.angle(AMPLITUDES),
    "deg": np.angle(AMPLITUDES, deg=True),
    "re": AMPLITUDES.real,
    "im": AMPLITUDES.imag,
    "complex": AMPLITUDES,
    "index": range(4),
    "extra": [7, 3, 9, 1],
    "text": ["nose", "tail", '"wing, left"', "fin"],
}


def read_list(header, names, separator=",", decimal=".", encoding="utf-8"):
    rows = zip(*(COLUMNS[name] for name in names.split()), strict=True)
    body = "\n".join(separator.join(map(str, row)) for row in rows).replace(".", decimal)
    Path("target.csv").write_text(f"{header}\n{body}\n", encoding=encoding)
    return read_scatterers(Path("target.csv"))


@pytest.mark.parametrize(
    ("header", "names", "options"),
    [
        ("", "x y z abs rad", {}),
        ("Run no 3,,,,", "x y z abs rad", {}),
        ("Scatterer list of part B", "x y z abs rad", {"separator": " "}),
        ("# columns: z y x re im", "z y x re im", {"separator": " "}),
        ("0,1,2,3,4", "x y z abs rad", {}),
        (",0,1,2,3,4", "index x y z abs rad", {}),
        ('"V1" "V2" "V3" "V4" "V5"', "index x y z abs rad", {"separator": " "}),
        (",x,y,z,amplitude,phase", "index x y z abs rad", {}),
        ("Unnamed: 0,x,y,z,a,p", "extra x y z abs rad", {}),
        ("n,x,y,z,weight,phi", "index x y z abs rad", {}),
        ("Phase (deg),Amplitude,Z,Y,X", "deg abs z y x", {}),
        ("name,id,x,y,z,level_db,phase_rad,speed", "text extra x y z db rad extra", {}),
        (
            "Target 2\n\nx [cm];y_mm;Z (ft);RCS (m^2);phase/°",
            "x_cm y_mm z_ft power deg",
            {"separator": ";", "decimal": ","},
        ),
        (
            "range_m\tcross_range_m\theight_m\tRe\tIm",
            "y x z re im",
            {"separator": "\t", "encoding": "utf-16"},
        ),
        ("# amp x y z", "complex x y z", {}),
    ],
)
def test_the_header_decides_columns_and_units(header, names, options):
    positions, amplitudes = read_list(header, names, **options)
    np.testing.assert_allclose(positions, POSITIONS)
    np.testing.assert_allclose(amplitudes, AMPLITUDES, atol=1e-12)


def test_a_header_without_z_gives_a_flat_target():
    positions, amplitudes = read_list("x,y,amplitude,phase", "x y abs rad")
    np.testing.assert_allclose(positions, POSITIONS * [1, 1, 0])
    np.testing.assert_allclose(amplitudes, AMPLITUDES, atol=1e-12)


@pytest.mark.parametrize(
    ("header", "names", "cause"),
    [
        ("x,y,z,rcs", "x y z power", "rcs_dbsm or rcs_m2"),
        ("x,y,z,amplitude,phase", "x y z abs deg", "phase_deg"),
        ("x,y,z,amplitude,phase", "x y z abs text", 'no number in column "phase"'),
        ("x,y,speed,amplitude", "x y z abs", "x, y and z are expected"),
        ("x,y,z,x2,amplitude", "x y z x abs", "name one coordinate"),
        ("x (yd),y,z,amplitude", "x y z abs", "lengths in m, cm"),
        ("id,x,y,z", "index x y z", "one amplitude"),
    ],
)
def test_an_ambiguous_list_is_rejected_with_the_cause(header, names, cause):
    with pytest.raises(InputError, match=f"target.csv.*{cause}"):
        read_list(header, names)


def test_quoted_decimal_commas_stay_in_their_cells():
    Path("target.csv").write_text('x,y,z,amplitude\n"1,5","-2,25",0,"0,5"\n')
    positions, amplitudes = read_scatterers(Path("target.csv"))
    assert (positions.tolist(), amplitudes.tolist()) == ([[1.5, -2.25, 0]], [0.5])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('"1,250",2,3,0.5', "1,250.*thousands"),
        ("1.250;2;3;0,5", "1.250.*thousands"),
        ("(1.5),2,3,0.5", r"line 2 is not a row of 4 numbers: \(1.5\)"),
    ],
)
def test_a_spreadsheets_ambiguous_number_formats_are_rejected(row, cause):
    separator = ";" if ";" in row else ","
    Path("target.csv").write_text("\n".join([separator.join("4211"), row, separator.join("5211")]))
    with pytest.raises(InputError, match=cause):
        read_scatterers(Path("target.csv"))


def test_a_damaged_first_point_is_not_read_as_header():
    with pytest.raises(InputError, match="line 1 is not a row of 4 numbers"):
        read_list(",2,3,1", "x y z abs")


def test_positions_in_wavelengths_are_rejected():
    with pytest.raises(InputError, match="must hold real lengths"):
        read_list("x/lambda,y/lambda,z/lambda,amp", "x y z abs")
