"""Formats that have no reader, recognized by signature so that the error can name them."""

import zipfile
from pathlib import Path

from isarlab.io.errors import FormatError

ZIP_SIGNATURE = b"PK\x03\x04"
# Enough for the longest signature, here or in `registry.py`.
_SIGNATURE_BYTES = 16
_SPREADSHEET_REASON = "it is a spreadsheet (.xlsx, .xls or .ods): save the sheet as CSV"
_SPREADSHEET_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_REASON_BY_SIGNATURE = {
    b"\xd0\xcf\x11\xe0": _SPREADSHEET_REASON,
    b"Octave-1-": "it is in Octave's -binary format: write it with save -v7",
    b"\x1f\x8b\x08": "it is compressed with gzip, as by Octave's save -zip: decompress it",
}


def read_signature(path: Path) -> bytes:
    """The first bytes of a file, enough to identify its format."""
    with path.open("rb") as file:
        return file.read(_SIGNATURE_BYTES)


def reject_unsupported_format(path: Path) -> None:
    """Raise a `FormatError` that names the file's format, if that is a known, unsupported one."""
    first_bytes = read_signature(path)
    for signature, reason in _REASON_BY_SIGNATURE.items():
        if first_bytes.startswith(signature):
            raise FormatError(reason)
    if first_bytes.startswith(ZIP_SIGNATURE):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        if _SPREADSHEET_MEMBERS.intersection(members):
            raise FormatError(_SPREADSHEET_REASON)
        if not any(member.endswith(".npy") for member in members):
            raise FormatError("it is a ZIP archive with no .npy arrays: extract or convert it")
