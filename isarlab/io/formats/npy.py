"""Readers of NumPy's `.npy` and `.npz` files. Nothing is unpickled."""

import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from isarlab.io.formats.reader import ReadRequest
from isarlab.io.stored_array import SPARSE_ARRAY, NamedArray, StoredArray

NPY_SIGNATURE = b"\x93NUMPY"
# The members that `scipy.sparse.save_npz` always writes.
_SCIPY_SPARSE_MEMBERS = {"format.npy", "shape.npy", "data.npy"}


def list_npy_arrays(request: ReadRequest) -> Iterator[NamedArray]:
    """Yield the one array of a `.npy` file, named by the file's stem."""
    yield request.path.stem, _read_header(partial(request.path.open, "rb"))


def list_npz_arrays(request: ReadRequest) -> Iterator[NamedArray]:
    """Yield the arrays of a `.npz` archive, without loading their values."""
    archive = request.exit_stack.enter_context(zipfile.ZipFile(request.path))
    if _SCIPY_SPARSE_MEMBERS.issubset(archive.namelist()):
        yield request.path.stem, SPARSE_ARRAY
    for member in archive.namelist():
        if member.endswith(".npy"):
            yield member.removesuffix(".npy"), _read_header(partial(archive.open, member))


def _read_header(open_stream: Callable[[], Any]) -> StoredArray:
    """The array in the binary stream that each call of `open_stream` opens."""
    with open_stream() as stream:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(stream)

    def read_values() -> np.ndarray:
        with open_stream() as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    return StoredArray(shape, dtype, read_values)
