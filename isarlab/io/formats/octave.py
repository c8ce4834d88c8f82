"""Parser of the text format that Octave's `save` writes by default."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from isarlab.io.errors import FormatError
from isarlab.io.stored_array import SparseMatrix
from isarlab.limits import MAX_SAMPLES

_VARIABLE = re.compile(r"^# name: (.*?)\r?\n# type: (?:global )?(.*?)\r?\n", re.MULTILINE)
_KEYWORD = re.compile(r"^# (\w+): *(\d+)|^#.*", re.MULTILINE)
_SIZE = re.compile(r"^# ((rows|ndims): |base, limit)", re.MULTILINE)
_DENSE_MATRIX = re.compile(r"(?:(float )?(complex )?|(bool|u?int\d+) )matrix")
_PUNCTUATION = str.maketrans("(),", "   ")
# In steps: rounding by which the last value of a range may pass its limit.
_RANGE_TOLERANCE = 1e-9


def is_octave_text(text: str) -> bool:
    """Whether `text` is in Octave's format.

    A single variable with no size is not: it is an ordinary table under two comment lines.
    """
    variable_count = len(_VARIABLE.findall(text))
    return variable_count > 1 or (variable_count == 1 and bool(_SIZE.search(text)))


def parse_octave_text(text: str) -> dict[str, Any]:
    """The variables: matrices as arrays, structs as dicts, cells as lists, and others as None."""
    fields = _VARIABLE.split(text)[1:]
    records = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    return dict(_parse_variable(record, records) for record in records)


def expand_octave_range(base: float, limit: float, increment: float) -> np.ndarray:
    """The row `base:increment:limit`, which Octave stores as those three numbers."""
    # With an increment of 0, Octave stores the length as the limit.
    count = (limit - base) / increment + 1 + _RANGE_TOLERANCE if increment else limit
    if not count <= MAX_SAMPLES:
        raise FormatError(f"it declares a range of more than {MAX_SAMPLES:,} values")
    return base + increment * np.arange(math.floor(max(count, 0)))[None]


def _parse_variable(
    record: tuple[str, str, str], records: Iterator[tuple[str, str, str]]
) -> tuple[str, Any]:
    """The name and value of `record`, whose members, if it has any, are the next `records`."""
    name, type_name, body = record
    sizes = {key: int(value) for key, value in _KEYWORD.findall(body) if key}
    if type_name.endswith("range"):
        return name, expand_octave_range(*map(float, _KEYWORD.sub("", body).split()[:3]))
    is_container = type_name in ("cell", "struct", "scalar struct")
    matrix_type = _DENSE_MATRIX.fullmatch(type_name)
    if not (is_container or matrix_type):
        return name, SparseMatrix() if "sparse" in type_name else None

    content = re.sub(r"\bNA\b", "NaN", _KEYWORD.sub("", body)).translate(_PUNCTUATION).strip()
    numbers = np.fromstring(content, sep=" ") if content else np.empty(0)
    if "ndims" in sizes:
        shape, numbers = tuple(map(int, numbers[: sizes["ndims"]])), numbers[sizes["ndims"] :]
    elif sizes.keys() >= {"rows", "columns"}:
        shape = sizes["rows"], sizes["columns"]
    else:
        raise FormatError(f"it has several variables in Octave's format, and {name} has no size")
    if matrix_type is None:
        member_count = math.prod(shape) if type_name == "cell" else sizes["length"]
        members = [_parse_variable(next(records), records) for _ in range(member_count)]
        if type_name != "cell":
            return name, dict(members)
        return name, members[0][1] if member_count == 1 else [value for _, value in members]

    is_single, is_complex, integer_type = matrix_type.groups()
    expected_count = math.prod(shape) * (2 if is_complex else 1)
    if len(numbers) != expected_count:
        raise FormatError(
            f"its variable {name} has {len(numbers):,} numbers, not {expected_count:,}: it is "
            "truncated or damaged"
        )
    numbers = numbers.astype(integer_type or (np.float32 if is_single else np.float64))
    if is_complex:
        numbers = numbers.view(np.complex64 if is_single else np.complex128)
    return name, numbers.reshape(shape, order="F" if "ndims" in sizes else "C")
