"""Selection of a file's reader, by its signature or else by its suffix."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from isarlab.errors import InputError
from isarlab.io.errors import FormatError, translate_read_errors
from isarlab.io.formats.delimited_text import list_text_arrays
from isarlab.io.formats.hdf5 import find_hdf5_offset, list_hdf5_arrays
from isarlab.io.formats.matlab import list_matlab_arrays
from isarlab.io.formats.npy import NPY_SIGNATURE, list_npy_arrays, list_npz_arrays
from isarlab.io.formats.reader import Reader, ReadRequest
from isarlab.io.formats.unsupported import (
    ZIP_SIGNATURE,
    read_signature,
    reject_unsupported_format,
)
from isarlab.io.stored_array import StoredArray

READER_BY_SUFFIX: dict[str, Reader] = {
    ".mat": list_matlab_arrays,
    ".npy": list_npy_arrays,
    ".npz": list_npz_arrays,
    ".h5": list_hdf5_arrays,
    ".hdf5": list_hdf5_arrays,
    ".hdf": list_hdf5_arrays,
    ".csv": list_text_arrays,
    ".tsv": list_text_arrays,
    ".txt": list_text_arrays,
    ".dat": list_text_arrays,
    ".asc": list_text_arrays,
    ".ffe": list_text_arrays,
}
SUPPORTED_SUFFIXES = tuple(READER_BY_SUFFIX)

# A file's first bytes take precedence over its suffix.
_READER_BY_SIGNATURE: dict[bytes, Reader] = {
    ZIP_SIGNATURE: list_npz_arrays,
    NPY_SIGNATURE: list_npy_arrays,
    # Octave's `save` writes text under any suffix, `.mat` included.
    b"# Created by": list_text_arrays,
    b"# name: ": list_text_arrays,
}


@contextmanager
def open_arrays(
    path: Path, names: list[str] | None = None, limit_factor: int = 1
) -> Iterator[dict[str, StoredArray]]:
    """Yield the file's arrays by name; a struct's field is `data.fp`, and a cell is `passes{2}`.

    The arrays can be loaded until the block ends.

    Args:
        names: the arrays that are needed. Others may then be omitted.
        limit_factor: multiplies the size limits for a MATLAB file, which is loaded at once.

    Raises:
        InputError: for any failure to read, also inside the block.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    with (
        translate_read_errors(path),
        ExitStack() as exit_stack,
        warnings.catch_warnings(action="ignore"),
    ):
        reader = _select_reader(path)
        yield dict(reader(ReadRequest(path, names, limit_factor, exit_stack)))


def _select_reader(path: Path) -> Reader:
    first_bytes, suffix = read_signature(path), path.suffix.lower()
    if not first_bytes:
        raise FormatError("it is empty")
    reject_unsupported_format(path)
    for signature, reader in _READER_BY_SIGNATURE.items():
        if first_bytes.startswith(signature):
            return reader
    # HDF5's signature may follow a user block, as it does in MATLAB's version 7.3.
    if find_hdf5_offset(path) is not None:
        return list_hdf5_arrays
    if suffix not in READER_BY_SUFFIX:
        raise FormatError(
            f'its suffix "{suffix}" is none of {", ".join(SUPPORTED_SUFFIXES)}. For headerless '
            "binary, give its shape and layout"
        )
    return READER_BY_SUFFIX[suffix]
