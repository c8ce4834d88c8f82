"""The interface that the reader of every file format implements."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from isarlab.io.stored_array import NamedArray


@dataclass(frozen=True)
class ReadRequest:
    """The argument of a reader.

    Attributes:
        path: an existing, non-empty file.
        names: the arrays that the caller needs, or None for all. A reader may list others too.
        limit_factor: multiplies the size limits in `isarlab.limits`, for a reader that has to
            load arrays in order to list them.
        exit_stack: closes the handles that a reader leaves open for `StoredArray.load`.
    """

    path: Path
    names: list[str] | None
    limit_factor: int
    exit_stack: ExitStack


Reader = Callable[[ReadRequest], Iterator[NamedArray]]
"""Yields a `(name, StoredArray)` pair for each array of a file, as `npy.py` does.

`StoredArray.from_array` wraps an array that is already loaded. The caller finds the echo among the
arrays, and infers its layout. Invalid content raises `isarlab.io.errors.FormatError`.
"""
