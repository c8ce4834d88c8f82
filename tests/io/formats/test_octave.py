"""Octave's text and HDF5 formats."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from isarlab import InputError, read_echo, read_recording

ECHO = np.array([[2, 3 - 1.5j, 5 - 2.5j], [2 - 1j, 4 - 2j, 6 - 3j]])
# The layout of Octave 7.3's files.
OCTAVE_HEADER = "# Created by Octave 7.3.0\n"
OCTAVE_MATRIX = """# name: {}
# type: complex matrix
# rows: 2
# columns: 3
 (2,0) (3,-1.5) (5,-2.5)
 (2,-1) (4,-2) (6,-3)


"""
OCTAVE_WORKSPACE = (
    OCTAVE_HEADER
    + "# name: s\n# type: scalar struct\n# ndims: 2\n 1 1\n# length: 2\n"
    + "# name: note\n# type: string\n# elements: 1\n# length: 5\npass1\n\n"
    + OCTAVE_MATRIX.format("fp")
    + "# name: c\n# type: cell\n# rows: 1\n# columns: 2\n"
    + "# name: <cell-element>\n# type: scalar\n3\n\n"
    + OCTAVE_MATRIX.format("<cell-element>")
    + "# name: I\n# type: int16 matrix\n# ndims: 2\n 2 3\n 2\n 2\n 3\n 4\n 5\n 6\n\n"
    + "# name: kept\n# type: bool matrix\n# rows: 1\n# columns: 3\n 1 0 1\n\n"
    + OCTAVE_MATRIX.format("y")
)


@pytest.mark.parametrize("name", ["saved.mat", "saved.txt", "octave-workspace"])
def test_octave_text_variables_are_read_separately(name):
    Path(name).write_text(OCTAVE_WORKSPACE)
    with pytest.raises(InputError, match=r"s.fp \(2×3\), c\{2\} \(2×3\), y \(2×3\)"):
        read_echo(name)
    for variable in ("s.fp", "c{2}", "y"):
        np.testing.assert_array_equal(read_echo(name, variable), ECHO)
    np.testing.assert_array_equal(read_echo(name, "I,I").real, ECHO.real)
    mask = read_recording(name, "y", domain="range", pulse_axis=1, mask="kept").mask
    assert mask.tolist() == [True, False, True]


def test_truncated_octave_text_is_rejected():
    Path("saved.mat").write_text(OCTAVE_HEADER + OCTAVE_MATRIX.format("y")[:-10])
    with pytest.raises(InputError, match="y has 10 numbers, not 12"):
        read_echo("saved.mat")


def test_octave_hdf5_axes_and_names_are_preserved():
    def create_variable(parent, name, type_name):
        group = parent.create_group(name)
        group.attrs["OCTAVE_NEW_FORMAT"] = np.uint8(1)
        group["type"] = np.bytes_(type_name)
        return group

    records = np.rec.fromarrays([ECHO.T.real, ECHO.T.imag], names="real,imag")
    with h5py.File("saved.h5", "w") as file:
        fields = create_variable(file, "s", "scalar struct").create_group("value")
        cells = create_variable(file, "c", "cell").create_group("value")
        for parent, name in ((file, "y"), (fields, "fp"), (cells, "_0"), (cells, "_1")):
            create_variable(parent, name, "complex matrix")["value"] = records
    for variable in ("y", "s.fp", "c{2}"):
        np.testing.assert_array_equal(read_echo("saved.h5", variable), ECHO)
