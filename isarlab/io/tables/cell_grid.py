"""Parsing of delimited text into a grid of typed cells."""

import csv
import re
from array import array
from dataclasses import dataclass

import numpy as np

from isarlab.io.errors import FormatError
from isarlab.limits import MAX_SAMPLES

# Cell kinds. Their order matters: `kind > EMPTY` has content, and `kind >= REAL` is a number.
ABSENT = 0  # Past the end of its line.
EMPTY = 1
MISSING = 2  # NaN, or a word for it such as "#N/A".
WORD = 3
REAL = 4
COMPLEX = 5

_NUMBER = r"(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan?|inf)"
_CHARACTER_MAP = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " "} | dict.fromkeys("'[]*"))
_COMPLEX_PAIR = re.compile(rf"\( *([-+]?{_NUMBER}) *, *([-+]?{_NUMBER}) *\)")
_IMAGINARY_UNIT = re.compile(r"i(?:(?<=[-+\d.]i)|(?<=nani)|(?<=infi))m?\b")
_FORTRAN_EXPONENT = re.compile(r"d(?<=\dd)(?=[-+]\d)")
_DETACHED_PART = re.compile(rf"(?<! ) *([-+]) *(?=-?{_NUMBER}j)|([-+]) +(?=\d)")
# A spreadsheet's "(1.5)" is −1.5 and another program's is 1.5, so it is read as no number.
_ACCOUNTING_NEGATIVE = re.compile(r"\([\d.,]+\)")
_GROUPED_DIGITS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_QUOTED = re.compile(r'"[^"]*"')
_COMMENT = re.compile(r"\s*(%|!|#(?!n/a|nv\s*(?:[;,\t]|$)|[\w/]+[!?]))")
_REAL_CELL = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?")
_MISSING_WORDS = (
    *("na", "n/a", "<na>", "null", "none", "missing", "-", "na+naj"),
    # Excel's, in English, German and French.
    *("#n/a", "#num!", "#nv", "#zahl!", "#nombre!"),
)
_BOOLEANS = {"true": 1, "false": 0, "wahr": 1, "falsch": 0, "vrai": 1, "faux": 0}
_NUMERIC_ROW = re.compile("|".join((r"\d", *_BOOLEANS)))
_NAN = complex("nan+nanj")
# Lines from which the separator is detected.
_SAMPLED_LINE_COUNT = 32
# Padding of short lines that is always allowed, in cells; it bounds memory at 17 MiB.
_MAX_PADDING_CELLS = 2**20


@dataclass(frozen=True)
class CellGrid:
    """A row for each line that is neither blank nor a comment.

    Attributes:
        values: complex, (rows, columns); NaN where the cell is not a number.
        kinds: (rows, columns), each one of `ABSENT` to `COMPLEX`.
        line_numbers: each row's line number in `lines`, from 1.
        lines: every line of the file, as written.
        separator: None for runs of whitespace.
    """

    values: np.ndarray
    kinds: np.ndarray
    line_numbers: list[int]
    lines: list[str]
    separator: str | None


def split_cells(line: str, separator: str | None) -> list[str]:
    """A line's cells without their quotes, inside which a separator does not split."""
    if '"' not in line:
        return line.split(separator)
    if separator is None or _QUOTED.fullmatch(line):
        return line.replace('"', "").split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def parse_grid(text: str) -> CellGrid:
    """Split decoded `text` into cells, detecting the separator and the decimal mark.

    Raises `FormatError` if it holds no numbers, has thousands separators, or is too large.
    """
    normalized = _COMPLEX_PAIR.sub(r"\1+\2j", text.lower().translate(_CHARACTER_MAP))
    lines = _FORTRAN_EXPONENT.sub("e", _IMAGINARY_UNIT.sub("j", normalized)).splitlines()
    line_numbers = [
        number
        for number, line in enumerate(lines, start=1)
        if line.strip(" ") and not _COMMENT.match(line)
    ]
    rows = [lines[number - 1].partition(" # ")[0] for number in line_numbers]
    separator = _detect_separator(rows)
    if "." in normalized and ('"' if separator == "," else ",") in normalized:
        _reject_thousands_separators(rows, line_numbers, separator)

    # Flat buffers, because a Python object for each cell would take ten times the memory.
    parts, cell_kinds, row_lengths = array("d"), bytearray(), []
    for row in rows:
        cells = _split_numbers(row, separator)
        row_lengths.append(len(cells))
        for value, kind in map(_parse_cell, cells):
            parts.extend((value.real, value.imag))
            cell_kinds.append(kind)
        if len(cell_kinds) > MAX_SAMPLES:
            raise FormatError(f"it has more than {MAX_SAMPLES:,} cells")
    column_count = max(row_lengths)
    if len(rows) * column_count > 2 * len(cell_kinds) + _MAX_PADDING_CELLS:
        longest = line_numbers[row_lengths.index(column_count)]
        raise FormatError(f"line {longest} has {column_count:,} cells, far more than the others")
    is_present = np.arange(column_count) < np.array(row_lengths)[:, None]
    values, kinds = np.full(is_present.shape, _NAN), np.full(is_present.shape, ABSENT, np.int8)
    values[is_present] = np.frombuffer(parts, complex)
    kinds[is_present] = np.frombuffer(cell_kinds, np.int8)
    return CellGrid(values, kinds, line_numbers, text.splitlines(), separator)


def _detect_separator(rows: list[str]) -> str | None:
    numeric = [row for row in rows if _NUMERIC_ROW.search(row)]
    if not numeric:
        raise FormatError("it holds no rows of numbers")
    typical = numeric[len(numeric) // 2].strip()
    cells = typical.split()
    if len(cells) > 1 and all(map(_REAL_CELL.fullmatch, cells)):
        # Spaces around decimal commas, or tabs that only align the columns.
        sampled = numeric[:: max(1, len(numeric) // _SAMPLED_LINE_COUNT)]
        complete = [row.strip() for row in sampled if len(row.split()) == len(cells)]
        tab_counts = {row.count("\t") for row in (typical, *complete)}
        if len(tab_counts) > 1 or min(tab_counts) < len(cells) - 1:
            return None
    unquoted = _QUOTED.sub("", typical) or typical
    return next((separator for separator in ";\t|," if separator in unquoted), None)


def _reject_thousands_separators(
    rows: list[str], line_numbers: list[int], separator: str | None
) -> None:
    """Refuse numbers with both marks, of which one only ever precedes three digits."""
    first_uses: dict[str, tuple[int, str]] = {}
    decimal_marks = set()
    for line_number, row in zip(line_numbers, rows, strict=True):
        numbers = [_REAL_CELL.fullmatch(cell.strip()) for cell in split_cells(row, separator)]
        if 2 * numbers.count(None) >= len(numbers):
            continue
        for number in numbers:
            if number and number[1]:
                first_uses.setdefault(mark := number[1][0], (line_number, number[0]))
                if not _GROUPED_DIGITS.fullmatch(number[0]):
                    decimal_marks.add(mark)
    for mark, (line_number, cell) in first_uses.items():
        if len(first_uses) > 1 and mark not in decimal_marks:
            raise FormatError(
                f'line {line_number} has {cell}, whose "{mark}" may separate thousands: save the '
                "numbers without digit grouping"
            )


def _split_numbers(row: str, separator: str | None) -> list[str]:
    """The cells of a row, spelled as Python's `complex` reads them."""
    if "(" in row:
        row = _ACCOUNTING_NEGATIVE.sub("?", row).replace("(", "").replace(")", "")
    if separator is not None:
        row = row.replace(" ", "")
    elif "j" in row or "- " in row or "+ " in row:
        row = _DETACHED_PART.sub(r"\1\2", row)
    return [cell.replace(",", ".") for cell in split_cells(row.replace("+-", "-"), separator)]


def _parse_cell(text: str) -> tuple[complex, int]:
    """The cell's value, or NaN, and its kind."""
    try:
        value = complex(text) if text != "j" else None
    except ValueError:
        value = _BOOLEANS.get(text.strip())
    if value is not None and value == value:
        return value, COMPLEX if "j" in text else REAL
    if value is not None or text.strip() in _MISSING_WORDS:
        return _NAN, MISSING
    return _NAN, WORD if text.strip() else EMPTY
