"""An array in a file, whose shape and type are known before its values are loaded."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from isarlab.io.errors import FormatError
from isarlab.io.tables.matrix_axes import MatrixLayout
from isarlab.limits import MAX_SAMPLES, MAX_STORED_BYTES


class SparseMatrix:
    """Placeholder for a sparse variable, whose values are not read."""


@dataclass(frozen=True)
class StoredArray:
    """An array that is loaded on request.

    Attributes:
        stored_shape: the shape in the file, with any axes of length 1.
        titles: the column titles of a text table.
        is_alias: whether it is a link to another array of the file.
        is_sparse: a sparse matrix has no shape or values. It is listed so that errors can name it.
        layout: what the labels of a complex matrix in a text file show.
    """

    stored_shape: tuple[int, ...]
    dtype: np.dtype
    _read_values: Callable[[], Any]
    titles: tuple[str, ...] = ()
    is_alias: bool = False
    is_sparse: bool = False
    layout: MatrixLayout | None = None

    @classmethod
    def from_array(cls, values: np.ndarray, titles: tuple[str, ...] = ()) -> "StoredArray":
        """Wrap `values` that are already in memory."""
        return cls(values.shape, values.dtype, lambda: values, titles)

    @property
    def shape(self) -> tuple[int, ...]:
        """`stored_shape` without the axes of length 1."""
        return tuple(length for length in self.stored_shape if length != 1)

    def load(self, limit_factor: int = 1) -> np.ndarray:
        """The values, with `shape` and in native byte order.

        Raises `FormatError` if they exceed `limit_factor` times the limits in `isarlab.limits`.
        """
        count = math.prod(self.shape)
        max_count, max_bytes = limit_factor * MAX_SAMPLES, limit_factor * MAX_STORED_BYTES
        if count > max_count or count * self.dtype.itemsize > max_bytes:
            raise FormatError(
                f"it declares an array of shape {self.shape}, which is more than {max_count:,} "
                f"samples or {max_bytes >> 20:,} MiB"
            )
        array = np.asarray(self._read_values()).reshape(self.shape)
        return array.astype(array.dtype.newbyteorder("="), copy=False)


NamedArray = tuple[str, StoredArray]
SPARSE_ARRAY = StoredArray((), np.dtype(object), SparseMatrix, is_sparse=True)


def list_nested_arrays(value: Any, name: str = "") -> Iterator[NamedArray]:
    """Yield the arrays in nested structs (dicts) and cells (lists or object arrays).

    `name` is the name of `value`. A field is named as in `data.fp`, and a cell as in `passes{2}`.
    """
    if isinstance(value, dict):
        for key, field in value.items():
            yield from list_nested_arrays(field, f"{name}.{key}" if name else key)
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        for index, cell in enumerate(value if isinstance(value, list) else value.flat, start=1):
            yield from list_nested_arrays(cell, f"{name}{{{index}}}")
    elif isinstance(value, np.ndarray):
        yield name, StoredArray.from_array(value)
    elif isinstance(value, SparseMatrix) or hasattr(value, "toarray"):
        yield name, SPARSE_ARRAY


def describe_sparse_variable(arrays: dict[str, StoredArray], names: list[str] | None) -> str | None:
    """An error text for the first sparse array among `names` (None means all), or else None."""
    for name, array in arrays.items():
        if array.is_sparse and (names is None or name in names):
            return f"{name} is a sparse matrix: save it dense, with full() or toarray()"
    return None
