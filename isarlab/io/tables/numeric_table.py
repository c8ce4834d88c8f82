"""A table of numbers in a grid of text, with the titles of its columns."""

import re
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from isarlab.io.errors import FormatError
from isarlab.io.tables.block_axes import parse_block_axes
from isarlab.io.tables.cell_grid import ABSENT, EMPTY, MISSING, REAL, WORD, CellGrid, split_cells
from isarlab.io.tables.titles import ANGLES, LABELS, Quantity, is_unit, parse_title

# Lines with text, above the numbers, that are searched for the header.
MAX_HEADER_DISTANCE = 8
# Quantities that a line must name to count as the header when other lines follow it.
_MIN_NAMED_COLUMNS = 3
# Longer cells are prose.
_MAX_TITLE_LENGTH = 200
# Characters of a line that an error quotes.
_MAX_EXCERPT_LENGTH = 60
# A wider table is a matrix, whose titles name no quantities.
MAX_NAMED_COLUMNS = 64
# Values that follow x in a row of scatterers. More that are monotonic are an axis.
_MAX_POINT_VALUES = 4
_NON_QUANTITIES = (None, *LABELS)
_SPREADSHEET_ERROR = re.compile(r"#[\w/]+[!?]")
_INDEX_NAME = re.compile(r"|[ijkn]|[^\W\d][\w :]+")


@dataclass(frozen=True)
class Table:
    """`values` of shape (rows, columns), and `titles` for every column or for none.

    A single column whose first line is 0 has the title "0" and also keeps that value, since pandas
    gives a column that title.
    """

    values: np.ndarray
    titles: tuple[str, ...] = ()


def extract_table(grid: CellGrid) -> Table:
    """The grid's columns of numbers. Under a header that names them, an empty cell is NaN.

    Raises `FormatError`, with the line number, for a row that does not fit the others.
    """
    is_number, is_word = grid.kinds >= REAL, grid.kinds == WORD
    numeric_rows = np.flatnonzero(is_number.sum(axis=1) >= np.maximum(is_word.sum(axis=1), 1))
    if not len(numeric_rows):
        raise FormatError("it holds no rows of numbers")
    is_value = is_number | (grid.kinds == MISSING)
    is_column = (is_value[numeric_rows].mean(axis=0) >= 0.5) & is_number[numeric_rows].any(axis=0)
    is_complete = is_value[:, is_column].all(axis=1) & is_number[:, is_column].any(axis=1)
    if not is_complete.any():
        raise FormatError("it holds no table of numbers")
    # Above the table, a row that is mostly numbers is a damaged row and no title.
    number_fraction = is_number[:, is_column].mean(axis=1)
    is_damaged = (number_fraction > 0.5) & is_word[:, is_column].any(axis=1)
    is_damaged |= (
        (number_fraction >= 0.5)
        & is_number[:, is_column.argmax()]
        & (grid.kinds[:, is_column] != ABSENT).all(axis=1)
    )
    first_row = int((is_complete | is_damaged).argmax())
    if first_row > 0 and _has_damaged_first_cell(grid, first_row - 1, is_column):
        first_row -= 1

    titles, header_line = _find_header(grid, first_row)
    is_named = np.zeros_like(is_column)
    is_named[: len(titles)] = [
        parse_title(title).quantity not in _NON_QUANTITIES for title in titles
    ]
    is_valid = is_complete
    if is_named.sum() >= _MIN_NAMED_COLUMNS:
        is_column |= is_named & is_number[first_row:].any(axis=0)
        if (is_text := is_named & ~is_column & is_word[first_row]).any():
            raise FormatError(
                f"line {grid.line_numbers[first_row]} holds no number in column "
                f'"{titles[is_text.argmax()]}"'
            )
        is_valid = ~np.isin(grid.kinds[:, is_column], (ABSENT, WORD)).any(axis=1)
        is_below_header = np.array(grid.line_numbers) > header_line
        first_row = min(first_row, int((is_below_header & is_valid & is_number.any(1)).argmax()))
    elif not titles:
        is_valid = is_valid & ~is_number[:, is_column.nonzero()[0][-1] + 1 :].any(axis=1)

    last_row = max(numeric_rows[-1], is_complete.nonzero()[0][-1])
    rows = np.arange(first_row, last_row + 1)
    rows = rows[(grid.kinds[rows] > EMPTY).any(axis=1)]
    if header_line:
        # Concatenated files repeat their header.
        header = grid.lines[header_line - 1]
        rows = rows[[grid.lines[grid.line_numbers[row] - 1] != header for row in rows]]
    if not is_valid[rows].all():
        line_number = grid.line_numbers[rows[is_valid[rows].argmin()]]
        excerpt = grid.lines[line_number - 1].strip()[:_MAX_EXCERPT_LENGTH]
        raise FormatError(
            f"line {line_number} is not a row of {is_column.sum()} numbers: {excerpt}"
        )
    values = grid.values[np.ix_(rows, is_column)]
    values = values if np.nan_to_num(values.imag).any() else values.real
    if is_column.sum() == 1:
        *preamble, first_line = grid.lines[: grid.line_numbers[first_row]]
        may_be_title = first_line.strip(' \t"') == "0" and not "".join(preamble).strip("#% \t")
        if may_be_title:
            return Table(values, ("0",))
        return Table(values, tuple(titles) if len(titles) == 1 and titles != ["0"] else ())
    titles = [title for title, is_kept in zip(titles, is_column, strict=False) if is_kept]
    quantities = {parse_title(title).quantity for title in titles}
    has_one_axis = (Quantity.FREQUENCY in quantities) != bool(quantities & {*ANGLES})
    if len(titles) == values.shape[1] and has_one_axis and Quantity.X not in quantities:
        block_axes = parse_block_axes(grid.lines, np.array(grid.line_numbers)[rows])
        values, titles = np.column_stack([values, *block_axes.values()]), [*titles, *block_axes]
    return Table(values, tuple(titles))


def _has_damaged_first_cell(grid: CellGrid, row: int, is_column: np.ndarray) -> bool:
    """Whether the row above a table is its first, with text or nothing in place of a number."""
    kinds, values = grid.kinds[row, is_column], grid.values[row:, is_column].real
    if kinds[0] not in (EMPTY, WORD) or not (kinds[1:] >= REAL).all():
        return False
    if (grid.kinds[row, ~is_column] >= REAL).any():
        return False
    cell = split_cells(grid.lines[grid.line_numbers[row] - 1], grid.separator)[is_column.argmax()]
    if _SPREADSHEET_ERROR.fullmatch(cell.strip()):
        return True
    numbers, below = values[0, 1:], values[1:, 1:]
    if not len(numbers):
        return False
    if np.array_equal(numbers, range(len(numbers))):
        # pandas numbers its columns from 0, after the name of its index if that has one.
        has_header = row > 0 and (grid.kinds[row - 1, is_column] == WORD).all()
        return bool(has_header or not _INDEX_NAME.fullmatch(cell.strip()))
    steps = np.diff(numbers)
    is_monotonic = len(steps) > 1 and ((steps > 0).all() or (steps < 0).all())
    if is_monotonic and (len(numbers) > _MAX_POINT_VALUES or np.allclose(steps, steps[0])):
        return False
    # A setting such as "points,24" lies outside the range of the column below it.
    is_in_range = (np.nanmin(below, axis=0) <= numbers) & (numbers <= np.nanmax(below, axis=0))
    return bool(kinds[0] == EMPTY or is_in_range.all())


def _find_header(grid: CellGrid, first_row: int) -> tuple[list[str], int]:
    """A title for each cell of `first_row`, or none, and the number of the line that holds them.

    The header is the nearest line above that names quantities, or else the line directly above.
    It may be a comment, and a line of units may follow it.
    """
    width = int((grid.kinds[first_row] > EMPTY).nonzero()[0][-1]) + 1
    if width > MAX_NAMED_COLUMNS:
        return [], 0
    preamble = list(enumerate(grid.lines[: grid.line_numbers[first_row] - 1], start=1))
    preamble = [(number, line) for number, line in preamble if re.search(r"\w|°", line)]
    # Data frames omit the title of their row labels.
    has_row_labels = grid.kinds[first_row, 0] == WORD or is_counter(grid.values[first_row:, 0].real)
    units, fallback = [""] * width, (list[str](), 0)
    with_text = [entry for entry in preamble[:-1] if re.search(r"[^\W\de]", entry[1])]
    for number, line in reversed(with_text[-MAX_HEADER_DISTANCE:] + preamble[-1:]):
        for cells in split_header(line, grid.separator, width):
            if has_row_labels and len(cells) == width - 1:
                cells = ["", *cells]
            if len(cells) < width or any(len(cell) > _MAX_TITLE_LENGTH for cell in cells):
                continue
            if grid.separator is None and len(cells) > width:
                continue
            cells = cells[: min(grid.kinds.shape[1], MAX_NAMED_COLUMNS)]
            if sum(map(is_unit, cells)) > sum(bool(c) and not is_unit(c) for c in cells):
                units, fallback = cells[:width], (cells, number)
                break
            titles = [f"{c} {u}".strip() for c, u in zip_longest(cells, units, fillvalue="")]
            if (
                sum(parse_title(t).quantity not in _NON_QUANTITIES for t in titles)
                >= _MIN_NAMED_COLUMNS
            ):
                return titles, number
            # A spreadsheet pads a title line with empty cells.
            if number == preamble[-1][0] and not fallback[0] and all(titles[1:width]):
                fallback = titles, number
    return fallback


def split_header(line: str, separator: str | None, width: int) -> list[list[str]]:
    """The candidate splits of a header `line` above `width` columns, most likely first.

    A header in a comment may use a separator other than the table's `separator`.
    """
    line = line.lstrip("#%!/ ")
    splits = [
        [cell.strip() for cell in split_cells(line, candidate)]
        for candidate in dict.fromkeys((separator or "\t", "\t", ",", ";"))
        if candidate in line
    ]
    words = [word.strip('"') for word in re.findall(r'"[^"]*"|[^\s"]+', line)]
    joined: list[str] = []
    for word in words:
        if joined and is_unit(word):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    # Other words may precede or follow the titles, as in "columns: x y z".
    ends = joined[:width], joined[-width:]
    named = [
        end
        for end in ends
        if all(parse_title(w[:_MAX_TITLE_LENGTH]).quantity not in _NON_QUANTITIES for w in end)
    ]
    return [*splits, *named, joined, words]


def drop_frame_labels(table: Table) -> Table:
    """`table` without the numbered header and the index column that a data frame writes."""
    values, titles = table.values, table.titles
    if values.shape[1] == 1:
        return table
    if len(values) == 1:
        # One row under the header ",0,1,2" starts with its index.
        has_index = titles[:2] == ("", "0")
        return Table(values[:, 1:]) if has_index else table
    if is_counter(values[0].real) and not any(parse_title(title).quantity for title in titles):
        values = values[1:]
    if len(values) > 1 and (is_counter(values[:, 0].real) or (titles[:1] == ("",) and any(titles))):
        values, titles = values[:, 1:], titles[1:]
    return Table(values, titles if titles != ("0",) else ())


def is_counter(values: np.ndarray) -> bool:
    """Whether these are consecutive integers, as spreadsheets and data frames number rows."""
    return (
        len(values) > 2
        and float(values[0]).is_integer()
        and np.array_equal(values, values[0] + np.arange(len(values)))
    )
