"""Reading which samples of a recording were received, from a mask or a list of pulse indices."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from isarlab.errors import InputError
from isarlab.io.errors import FormatError
from isarlab.io.formats.registry import open_arrays
from isarlab.io.stored_array import describe_sparse_variable
from isarlab.io.tables.titles import ANGLES, Quantity, parse_title
from isarlab.limits import MAX_SAMPLES

_MASK_NAMES = ("mask", "received")
_INDEX_NAMES = ("indices", "index", "idx")
# Titles under which a flag or an index marks a pulse that was not received.
_MISSING_TITLE = re.compile(
    r"(?<![a-z])(missing|dropped|lost|invalid|bad|rejected|excluded|jammed)(?![a-z])", re.IGNORECASE
)
_NEGATION = re.compile(r"(?<![a-z])(not|non|without)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class _Entries:
    """`may_have_header` if the first value may be a title. `marks_missing` if their title says
    that the values mark the pulses that were not received."""

    values: np.ndarray
    may_have_header: bool = False
    marks_missing: bool = False


def read_mask(source: str, recording: Path | None, echo_shape: tuple[int, ...]) -> np.ndarray:
    """A boolean mask, true where received: (pulses,), or a matrix in the file's orientation.

    Args:
        source: a file, a variable of `recording`, or a list such as "1,0,1".
        recording: the file in which `source` may be a variable, or None.
        echo_shape: decides whether a first entry of 0 is a header. With (), it is a value.
    """
    entries = _read_entries(source, recording, _MASK_NAMES)
    values = entries.values
    if entries.may_have_header and echo_shape and len(values) not in echo_shape:
        if len(values) - 1 not in echo_shape:
            raise InputError(f"{source} starts with 0, which may be a header: add a title line")
        values = values[1:]
    if (invalid := values[~np.isin(values, (0, 1))]).size:
        raise InputError(
            f"a mask holds only 0 and 1, but {source} holds {invalid[0]:g}: for a list of pulse "
            "numbers, use --indices"
        )
    return values.astype(bool) != entries.marks_missing


def read_indices(
    source: str, recording: Path, is_filled: np.ndarray, base: int | None
) -> np.ndarray:
    """A boolean mask over the pulses, from a list of the indices of those received.

    It is longer than `is_filled` if the file stores only the pulses that were received.

    Args:
        source: a file, a variable of `recording`, or a list such as "3,5,9".
        is_filled: (pulses,), true for each stored pulse that is not all zeros.
        base: the index of the first pulse, 0 or 1. None infers it.
    """
    entries = _read_entries(source, recording, _INDEX_NAMES)
    values, pulse_count = entries.values, len(is_filled)
    if entries.marks_missing:
        raise InputError(
            f"{source} is titled as the missing pulses, and --indices takes those received: list "
            "them, or give --mask"
        )
    if entries.may_have_header and len(values) != pulse_count:
        # A data frame titles its one column "0", so that value is the first index or a header.
        rest = values[1:]
        if base == 1 or 0 in rest or pulse_count in (len(rest), rest.max()):
            values = rest
        elif base is None:
            indices_by_base = {0: values, 1: rest}
            consistent_bases = [
                first
                for first, indices in indices_by_base.items()
                if is_filled[_convert_indices_to_mask(indices, pulse_count, first)].all()
            ]
            if len(consistent_bases) != 1:
                raise InputError(
                    f"{source} starts with 0, which may be a pulse or a header: set --index-base"
                )
            values, base = indices_by_base[consistent_bases[0]], consistent_bases[0]
    return _convert_indices_to_mask(values, pulse_count, base)


def _read_entries(source: str, recording: Path | None, titles: tuple[str, ...]) -> _Entries:
    """Real numbers from a typed list, a file that holds one array, or the recording's variable.

    `titles` select one of several columns.
    """
    if re.fullmatch(r"\d{1,9}([, ]+\d{1,9})+", source.strip()):
        return _Entries(np.array(re.findall(r"\d+", source), dtype=np.int64))
    path = Path(source).expanduser()
    is_file = path.is_file()
    if not is_file:
        if recording is None:
            raise InputError(f"{source} is not a file")
        path = recording
    with open_arrays(path, None if is_file else [source]) as arrays:
        real = {name: a for name, a in arrays.items() if a.dtype.kind in "fiub" and a.shape}
        names = list(real) if is_file else [name for name in real if name == source]
        if len(names) > 1:
            names = [name for name in names if name.lower() in (*_MASK_NAMES, *_INDEX_NAMES)]
        if not names and (
            reason := describe_sparse_variable(arrays, None if is_file else [source])
        ):
            raise InputError(f"{path} cannot be read: {reason}")
        if len(names) != 1 and is_file:
            raise InputError(f"{source} must hold one real array, or one named mask or indices")
        if not names:
            raise InputError(f"{source} is neither a file nor a real variable in {recording}")
        array = real[names[0]]
        if len(array.titles) > 1:
            return _select_column(array.load().reshape(array.stored_shape), array.titles, titles)
        marks_missing = any(map(_is_missing_title, array.titles))
        return _Entries(array.load(), array.titles == ("0",), marks_missing)


def _select_column(table: np.ndarray, titles: tuple[str, ...], names: tuple[str, ...]) -> _Entries:
    """The column that has one of `names`, or the flags beside pulse numbers or angles; failing
    those, the whole table. Flags are put in the order of their pulse numbers."""
    quantities = [parse_title(title).quantity for title in titles]
    columns = [index for index, title in enumerate(titles) if title.lower() in names]
    if names == _MASK_NAMES and not columns and {*quantities} & {Quantity.PULSE, *ANGLES}:
        columns = [index for index in range(len(titles)) if np.isin(table[:, index], (0, 1)).all()]
    if len(columns) != 1:
        return _Entries(table.squeeze())
    values = table[:, columns[0]]
    numbering = [
        column
        for index, column in enumerate(table.T)
        if quantities[index] is Quantity.PULSE and index != columns[0] and not (column % 1).any()
    ]
    if names == _MASK_NAMES and numbering:
        if (np.diff(np.sort(numbering[0])) != 1).any():
            raise FormatError("its pulse numbers skip or repeat: a mask has a row for each pulse")
        values = values[numbering[0].argsort()]
    return _Entries(values, marks_missing=_is_missing_title(titles[columns[0]]))


def _is_missing_title(title: str) -> bool:
    """Whether `title` says that its column marks the pulses that were not received.

    A title of more than two words is prose, such as "0 where missing", and does not.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", title)
    is_name = len(words.split()) <= 2 and not re.search(r"\d", words)
    return is_name and bool(_MISSING_TITLE.search(words)) and not _NEGATION.search(words)


def _convert_indices_to_mask(indices: np.ndarray, pulse_count: int, base: int | None) -> np.ndarray:
    """A mask of length `pulse_count`; or a longer one, if every stored pulse has an index."""
    is_integer = np.isfinite(indices).all() and (indices == indices.round()).all()
    if indices.ndim != 1 or not is_integer or indices.min() < 0 or indices.max() > MAX_SAMPLES:
        raise InputError(
            f"pulse indices must be a list of integers from 0 to {MAX_SAMPLES:,}, but they are "
            f"{_format_values(indices)}"
        )
    indices = indices.astype(np.int64)
    distinct, counts = np.unique(indices, return_counts=True)
    if (repeated := distinct[counts > 1]).size:
        raise InputError(
            f"the pulse index {repeated[0]} is repeated: for a list of 0 and 1, use --mask"
        )
    is_packed = len(indices) == pulse_count
    if is_packed and (np.diff(indices) < 0).any():
        raise InputError(
            f"with an index for each of the {pulse_count} stored pulses, the indices must rise, "
            f"but they are {_format_values(indices)}"
        )
    if base is None:
        if indices.min() > 0 and indices.max() != pulse_count and not is_packed:
            raise InputError(
                f"the indices, from {indices.min()} to {indices.max()}, may count from 0 or 1: set "
                "--index-base"
            )
        base = min(int(indices.min()), 1)
    indices = indices - base
    if indices.min() < 0 or (indices.max() >= pulse_count and not is_packed):
        raise InputError(
            f"a pulse index is outside {base} to {pulse_count - 1 + base}: they run from "
            f"{indices.min() + base} to {indices.max() + base}"
        )
    mask = np.zeros(max(pulse_count, indices.max() + 1), dtype=bool)
    mask[indices] = True
    return mask


def _format_values(values: np.ndarray) -> str:
    """An abbreviated listing on one line, for an error message."""
    return " ".join(np.array2string(values, threshold=12, separator=", ").split())


def expand_pulses(echo: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`echo`, (range, pulses), with zero columns inserted where the 1-D `mask` is false.

    It is returned unchanged unless it has exactly one column for each true entry of `mask`.
    """
    if mask.ndim != 1 or len(mask) == echo.shape[1] or mask.sum() != echo.shape[1]:
        return echo
    if len(echo) * len(mask) > MAX_SAMPLES:
        raise InputError(
            f"the mask would make {len(echo):,}×{len(mask):,} samples, more than {MAX_SAMPLES:,}"
        )
    expanded = np.zeros((len(echo), len(mask)), dtype=echo.dtype)
    expanded[:, mask] = echo
    return expanded
