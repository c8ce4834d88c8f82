"""Finding the complex echo among a file's arrays."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from isarlab.errors import InputError, require_integer
from isarlab.io.formats.binary import Binary, join_parts
from isarlab.io.formats.registry import open_arrays
from isarlab.io.results import is_stored_result
from isarlab.io.stored_array import StoredArray, describe_sparse_variable
from isarlab.io.tables.matrix_axes import MatrixLayout, has_embedded_axis
from isarlab.io.tables.numeric_table import MAX_NAMED_COLUMNS
from isarlab.io.tables.sample_rows import gather_samples, is_sample_table

_PART_NAMES = (("i", "q"), ("re", "im"), ("real", "imag"), ("r", "i"), ("inphase", "quadrature"))
_MAX_LISTED_ARRAYS = 12


@dataclass(frozen=True)
class _Candidate:
    """A complex matrix or cube; `stored_shape` still has the axes of length 1."""

    stored_shape: tuple[int, ...]
    load: Callable[[], np.ndarray]
    layout: MatrixLayout | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(length for length in self.stored_shape if length != 1)


@dataclass(frozen=True)
class StoredEcho:
    """A file's echo, before its layout and its mask are determined.

    Attributes:
        echo: the complex matrix as stored, with a text file's axes sorted to rise.
        sample_columns: describes how a table with one sample in each row was read.
        channel_count: the length of the channel axis of the cube that `echo` came from.
        layout: what the titles and axes of a text file show.
    """

    echo: np.ndarray
    sample_columns: str | None = None
    channel_count: int = 1
    layout: MatrixLayout = field(default_factory=MatrixLayout)


def read_echo(
    path: str | Path,
    variable: str | None = None,
    *,
    binary: Binary | None = None,
    allow_nan: bool = False,
    channel: int | None = None,
    channel_axis: int | None = None,
    columns: Sequence[int] | None = None,
) -> NDArray[np.complexfloating]:
    """The complex matrix in a file, as stored, but with the axes of a text file sorted to rise.

    Args:
        variable: the name of one of several arrays, as in `data.fp`; "I,Q" joins two real ones.
        binary: the layout of a file that has no header.
        allow_nan: accept NaN that do not fill whole rows or columns, for use with a mask.
        channel, channel_axis: which matrix of a cube, and along which axis; both count from 0.
        columns: the column numbers, from 1, of frequency, angle and the value's two parts, in a
            table with one sample in each row. The parts are real and imaginary, unless the header
            names a magnitude and a phase.
    """
    return find_echo(path, variable, binary, allow_nan, channel, channel_axis, columns).echo


def find_echo(
    path: str | Path,
    variable: str | None,
    binary: Binary | None,
    allow_nan: bool,
    channel: int | None,
    channel_axis: int | None,
    columns: Sequence[int] | None,
) -> StoredEcho:
    """`read_echo` with the same arguments, returning also what the file shows about the echo."""
    path = Path(path).expanduser()
    if binary is not None:
        return _load_and_validate(
            path, _Candidate(binary.shape, partial(binary.read_samples, path)), allow_nan
        )
    # A named variable is looked for alone first, because the whole file may be too large.
    for names in [*([variable.split(",")] if variable else []), None]:
        with open_arrays(path, names) as arrays:
            prefer_cubes = channel is not None or channel_axis is not None
            echoes = {} if columns else _list_candidates(arrays, variable, prefer_cubes)
            # An exact match takes precedence over case-insensitive ones.
            matches = [n for n in echoes if variable is None or n.lower() == variable.lower()]
            matches = [variable] if variable in echoes else matches
            if variable is None and is_stored_result(arrays):
                raise InputError(f"{path} is an image that isarlab wrote, not an echo")
            if len(matches) == 1 and (table := _find_sample_table(arrays, matches[0], None)):
                return _gather_table(table, None)
            if len(matches) == 1:
                matrix = _select_channel(path, echoes[matches[0]], channel, channel_axis)
                count = 1 if channel_axis is None else echoes[matches[0]].stored_shape[channel_axis]
                return replace(_load_and_validate(path, matrix, allow_nan), channel_count=count)
            if not echoes and (table := _find_sample_table(arrays, variable, columns)):
                return _gather_table(table, columns)
            reason = describe_sparse_variable(arrays, names) if names or not echoes else None
            if reason:
                raise InputError(f"{path} cannot be read: {reason}")
    if not echoes:
        raise InputError(f"{path} is not an echo: {_describe_contents(arrays)}")
    problem = "holds several matrices" if variable is None else f"has no complex matrix {variable}"
    raise InputError(f"{path} {problem}: set the variable to one of {_format_arrays(echoes)}")


def _select_channel(
    path: Path, echo: _Candidate, channel: int | None, axis: int | None
) -> _Candidate:
    if channel is None and axis is None and len(echo.shape) == 2:
        return echo
    size = "×".join(map(str, echo.stored_shape))
    if channel is None or axis is None:
        raise InputError(
            f"{path} holds {size} samples: choose a matrix with --channel-axis and --channel"
        )
    require_integer("channel_axis", axis, minimum=0, maximum=len(echo.stored_shape) - 1)
    require_integer("channel", channel, minimum=0, maximum=echo.stored_shape[axis] - 1)
    matrix = _Candidate(
        echo.stored_shape[:axis] + echo.stored_shape[axis + 1 :],
        lambda: echo.load().reshape(echo.stored_shape).take(channel, axis).squeeze(),
    )
    if len(matrix.shape) != 2:
        raise InputError(f"{path} holds {size} samples: a channel along axis {axis} is no matrix")
    return matrix


def _find_sample_table(
    arrays: dict[str, StoredArray], variable: str | None, columns: Sequence[int] | None
) -> StoredArray | None:
    tables = [
        array
        for name, array in arrays.items()
        if variable in (None, name) and array.dtype.kind in "fiuc" and len(array.shape) == 2
        if columns
        or (array.shape[1] <= MAX_NAMED_COLUMNS and is_sample_table(array.load(), array.titles))
    ]
    return tables[0] if len(tables) == 1 else None


def _gather_table(table: StoredArray, columns: Sequence[int] | None) -> StoredEcho:
    samples = gather_samples(table.load(), table.titles, columns)
    return StoredEcho(samples.echo, samples.description, layout=MatrixLayout(samples.domain, 1))


def _list_candidates(
    arrays: dict[str, StoredArray], variable: str | None, prefer_cubes: bool
) -> dict[str, _Candidate]:
    """Complex matrices; failing those, or if `variable` is set, real pairs and then cubes."""
    complex_arrays, paired = {}, {}
    arrays = {n: a for n, a in arrays.items() if 0 not in a.shape and (variable or not a.is_alias)}
    real = {name: a for name, a in arrays.items() if a.dtype.kind in "fiu"}
    for name, array in arrays.items():
        fields = {key.lower(): key for key in array.dtype.names or ()}
        parts = next(
            ([fields[p] for p in ps] for ps in _PART_NAMES if fields.keys() == {*ps}), None
        )
        if array.dtype.kind == "c":
            complex_arrays[name] = _Candidate(array.stored_shape, array.load, array.layout)
        elif parts:
            complex_arrays[name] = _Candidate(array.stored_shape, _make_field_loader(array, parts))
    lowered = {name.lower(): name for name in real}
    for name, array in real.items():
        if len(array.shape) > 2 and 2 in (array.shape[0], array.shape[-1]):
            axis = -1 if array.shape[-1] == 2 else 0
            paired[name] = _Candidate(
                tuple(np.delete(array.shape, axis)), _make_plane_loader(array, axis)
            )
        requested = (
            [variable.split(",", 1)[1]] if variable and variable.startswith(f"{name},") else []
        )
        for other in requested + [lowered.get(guess, "") for guess in _list_imaginary_names(name)]:
            if other in real and real[other].shape == array.shape:
                paired.pop(name, None)
                paired[f"{name},{other}"] = _Candidate(
                    array.stored_shape, _make_pair_loader(array, real[other])
                )
    ranked = [
        {name: echo for name, echo in kind.items() if len(echo.shape) == axes}
        for axes in ((3, 2) if prefer_cubes else (2, 3))
        for kind in (complex_arrays, paired)
    ]
    if variable:
        return {name: echo for kind in ranked for name, echo in kind.items()}
    return next(filter(None, ranked), {})


def _list_imaginary_names(name: str) -> list[str]:
    """What the imaginary part might be called, if `name` is a real part: I, data_re, realPart."""
    name = name.lower()
    return [
        name[: match.start()] + imaginary + name[match.end() :]
        for real, imaginary in _PART_NAMES
        for match in re.finditer(f"(?<![a-z]){real}|{real}(?![a-z])", name)
    ]


def _make_field_loader(array: StoredArray, names: list[str]) -> Callable[[], np.ndarray]:
    return lambda: join_parts(*map(array.load().__getitem__, names))


def _make_plane_loader(array: StoredArray, axis: int) -> Callable[[], np.ndarray]:
    return lambda: join_parts(*np.moveaxis(array.load(), axis, 0))


def _make_pair_loader(real: StoredArray, imaginary: StoredArray) -> Callable[[], np.ndarray]:
    return lambda: join_parts(real.load(), imaginary.load())


def _describe_contents(arrays: dict[str, StoredArray]) -> str:
    numbers = {name: a for name, a in arrays.items() if a.dtype.kind in "fiucb" and a.shape}
    if complex_arrays := {name: a for name, a in numbers.items() if a.dtype.kind == "c"}:
        return f"{_format_arrays(complex_arrays)} is complex, but not a range × pulses matrix"
    if images := {name: a for name, a in numbers.items() if len(a.shape) > 1 and min(a.shape) > 4}:
        return (
            f"{_format_arrays(images)} is real-valued, like an image, and so has no phase. If it "
            "holds real and imaginary parts, join them, or write rows of freq,angle,re,im"
        )
    if numbers:
        return f"it holds only real lists, such as coordinates: {_format_arrays(numbers)}"
    return "it holds no array of numbers"


def _format_arrays(arrays: dict[str, StoredArray] | dict[str, _Candidate]) -> str:
    entries = [f"{name} ({'×'.join(map(str, a.shape))})" for name, a in arrays.items()]
    if len(entries) > _MAX_LISTED_ARRAYS:
        entries = [*entries[:_MAX_LISTED_ARRAYS], "…"]
    text = ", ".join(entries)
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _load_and_validate(path: Path, matrix: _Candidate, allow_nan: bool) -> StoredEcho:
    echo = matrix.load()
    if has_embedded_axis(echo):
        raise InputError(
            f"{path} has an axis in the first row or column of its complex matrix: save the "
            "samples in a variable of their own"
        )
    stored_echo = StoredEcho(echo, layout=matrix.layout or MatrixLayout())
    if allow_nan:
        return stored_echo
    is_nan = np.isnan(echo)
    if is_nan.all():
        raise InputError(f"{path} holds nothing but NaN")
    is_in_gap = is_nan.all(axis=0) | is_nan.all(axis=1, keepdims=True)
    if count := int((~np.isfinite(echo) & ~is_in_gap).sum()):
        raise InputError(
            f"{path} has {count} NaN or Inf samples scattered through it, not whole missing "
            "pulses: expected finite samples, or a mask that excludes those"
        )
    return stored_echo
