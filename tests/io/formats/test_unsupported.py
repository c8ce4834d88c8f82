"""The error for a known format without a reader names that format."""

import gzip
import zipfile
from pathlib import Path

import pytest

from isarlab import InputError, read_echo
from isarlab.io.shapes import read_scatterers


@pytest.mark.parametrize("read_file", [read_echo, read_scatterers])
def test_an_unsupported_format_is_named(read_file):
    for name, member in (("book.xlsx", "xl/workbook.xml"), ("files.zip", "echo.csv")):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr(member, "")
    Path("book.xls").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1"))
    Path("binary.mat").write_bytes(b"Octave-1-L\0")
    Path("zipped.mat").write_bytes(gzip.compress(b"# Created by Octave 7.3.0\n"))
    causes = {
        "book.xlsx": "spreadsheet.*CSV",
        "book.xls": "spreadsheet.*CSV",
        "files.zip": "ZIP archive",
        "binary.mat": "Octave's -binary",
        "zipped.mat": "gzip",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_file(Path(name))
