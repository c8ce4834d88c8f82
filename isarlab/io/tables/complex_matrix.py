"""A complex matrix in a grid of text, among its titles, labels and axes.

Every cell keeps its index, whatever it holds. An axis is sorted to rise, and marks a gap where it
skips steps.
"""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from isarlab.io.errors import FormatError
from isarlab.io.tables.cell_grid import ABSENT, COMPLEX, EMPTY, REAL, WORD, CellGrid, split_cells
from isarlab.io.tables.matrix_axes import (
    MAX_SAMPLE_RATIO,
    Axis,
    MatrixLayout,
    Order,
    describe_layout,
    parse_axis,
    parse_labeled_axis,
    select_axis,
    unwrap_monotonic,
)
from isarlab.io.tables.numeric_table import MAX_HEADER_DISTANCE, is_counter, split_header
from isarlab.io.tables.titles import is_unit, parse_title
from isarlab.io.tables.uniform_axes import allocate_matrix


def extract_complex_matrix(grid: CellGrid) -> tuple[np.ndarray, MatrixLayout]:
    """The matrix in a `grid` that holds complex cells, and what its labels show.

    The matrix is complex128, sorted by rising axes, with NaN for missing samples.
    """
    values, kinds = grid.values, grid.kinds
    is_complex = np.nan_to_num(values.imag) != 0
    bounds = (np.flatnonzero(is_complex.any(axis=axis))[[0, -1]] for axis in (1, 0))
    core_rows, core_columns = (np.arange(first, last + 1) for first, last in bounds)
    # Data frames number their columns, and write a missing sample as an empty cell.
    is_data_frame = any(is_counter(row[core_columns].real) for row in values[: core_rows[0]])
    is_sample = partial(_is_real_sample, grid, core_rows, core_columns)
    rows = _select_rows(
        values, kinds, core_rows, core_columns, is_data_frame, partial(is_sample, 0)
    )
    columns = _select_rows(values.T, kinds.T, core_columns, core_rows, False, partial(is_sample, 1))

    for row, row_kinds in zip(rows, kinds[np.ix_(rows, columns)], strict=True):
        line = f"line {grid.line_numbers[row]}"
        if (kinds[row] <= EMPTY).all() and not is_data_frame:
            raise FormatError(
                f"{line} is empty: write NaN in it if a pulse is missing, or delete it"
            )
        if WORD in row_kinds:
            column = columns[row_kinds == WORD][0] + 1
            raise FormatError(f"{line} holds no number in column {column}")
        if ABSENT in row_kinds and row_kinds.max() > EMPTY:
            raise FormatError(f"{line} has too few values: it is truncated or ragged")
        if (row_kinds == REAL).all() and unwrap_monotonic(values[row, columns].real) is not None:
            raise FormatError(f"{line} is purely real, like a header, but lies among the samples")
    row_axis, column_axis = _find_axes(grid, rows, columns)
    is_data_frame_index = (
        is_data_frame
        and not row_axis.column.title
        and np.array_equal(np.sort(row_axis.values), np.arange(len(rows)))
    )
    if is_data_frame_index and row_axis.order is not Order.RISING:
        raise FormatError(
            "its untitled index does not rise: title it pulse, angle or frequency to sort by it, "
            "or delete it to keep the file's order"
        )
    shape = row_axis.indices.max() + 1, column_axis.indices.max() + 1
    matrix = allocate_matrix(*shape, rows.size * columns.size)
    matrix[np.ix_(row_axis.indices, column_axis.indices)] = values[np.ix_(rows, columns)]
    return matrix, describe_layout(row_axis, column_axis)


def _select_rows(
    values: np.ndarray,
    kinds: np.ndarray,
    core_rows: np.ndarray,
    core_columns: np.ndarray,
    empty_is_gap: bool,
    is_real_sample: Callable[[int], bool],
) -> np.ndarray:
    """`core_rows`, and the adjacent rows that are gaps or samples with no imaginary part."""
    is_empty = kinds[:, core_columns].max(axis=1) <= EMPTY
    margin = np.minimum(np.delete(kinds, core_columns, axis=1), REAL)
    is_label = (margin[core_rows[~is_empty[core_rows]]] >= WORD).all(axis=0)
    has_label = (margin == margin[core_rows[0]])[:, is_label].all(axis=1)
    if is_label.any():
        is_gap = is_empty & has_label & (kinds[:, core_columns] == EMPTY).any(axis=1)
        core_rows = core_rows[~is_empty[core_rows] | is_gap[core_rows]]
    else:
        is_gap = is_empty & (empty_is_gap or is_empty[core_rows].any())

    def is_matrix_row(row: int) -> bool:
        row_values, row_kinds = values[row, core_columns], kinds[row, core_columns]
        if is_empty[row] or WORD in row_kinds or ABSENT in row_kinds:
            return bool(is_gap[row])
        if not np.nan_to_num(row_values).any():
            return True
        if unwrap_monotonic(row_values.real) is not None:
            return False
        return COMPLEX in row_kinds or (has_label[row] and is_real_sample(row))

    first, last = core_rows[0], core_rows[-1]
    while first > 0 and is_matrix_row(first - 1):
        first -= 1
    while last + 1 < len(values) and is_matrix_row(last + 1):
        last += 1
    return np.r_[first : core_rows[0], core_rows, core_rows[-1] + 1 : last + 1]


def _is_real_sample(
    grid: CellGrid, core_rows: np.ndarray, core_columns: np.ndarray, axis: int, index: int
) -> bool:
    """Whether a real row (`axis` 0) or column at the matrix's edge, which is no axis, is data.

    Excel writes a complex number with no imaginary part as a real one. Programs that put complex
    numbers in parentheses never do.
    """
    first_line = grid.line_numbers[core_rows[0]]
    if "(" in grid.lines[first_line - 1]:
        return False
    if axis == 1 and first_line > 1:
        # The titles of sample columns differ only in their numbers.
        titles = split_cells(re.sub(r"[-+\d.]", "", grid.lines[first_line - 2]), grid.separator)
        if len(titles) > max(index, core_columns[0]) and titles[index] != titles[core_columns[0]]:
            return False
    core = np.nan_to_num(grid.values[np.ix_(core_rows, core_columns)])
    edge = grid.values[core_rows, index] if axis else grid.values[index, core_columns]
    edge = edge.real[np.isfinite(edge)]
    if np.abs(edge).max(initial=0) > MAX_SAMPLE_RATIO * np.abs(core).max():
        return False
    is_integer_only_here = not (edge % 1).any() and (core.real % 1).any()
    if len(np.unique(edge)) < 2 or is_integer_only_here:
        location = f"column {index + 1}" if axis else f"line {grid.line_numbers[index]}"
        raise FormatError(
            f"{location} is purely real, and may be samples or labels: write samples as in "
            "1+0i, and give labels a title or delete them"
        )
    return True


def _find_axes(grid: CellGrid, rows: np.ndarray, columns: np.ndarray) -> tuple[Axis, Axis]:
    """The axes of the matrix's rows and of its columns, from the cells around it."""
    width = grid.kinds.shape[1]
    other_rows = np.setdiff1d(np.arange(len(grid.kinds)), rows)
    other_columns = np.setdiff1d(np.arange(width), columns)
    # Lines above the samples, which may be comments, from the nearest.
    first_line = grid.line_numbers[rows[0]]
    preamble = grid.lines[: first_line - 1][::-1][:MAX_HEADER_DISTANCE]
    headers = [
        cells
        for line in preamble
        for cells in split_header(line, grid.separator, width)
        if len(cells) in (width, len(columns)) and cells[len(cells) // 2]
    ]
    titles = next((cells for cells in headers if len(cells) == width), [""] * width)

    row_axes: list[Axis | None] = []
    corner_title = ""
    for column in other_columns:
        # A corner cell may title both axes, as in "angle\\frequency".
        title, *rest = re.split(r"[\\/]", titles[column], maxsplit=1)
        if rest and parse_title(title).quantity and not is_unit(rest[0].strip()):
            corner_title = rest[0]
        else:
            title = titles[column]
        if (grid.kinds[rows, column] == WORD).all():
            labels = ["".join(_split_row(grid, row)[column : column + 1]) for row in rows]
            row_axes.append(parse_labeled_axis(labels))
        else:
            row_axes.append(parse_axis(grid.values[rows, column].real, title))

    column_axes = [
        parse_labeled_axis(cells if len(cells) < width else [cells[index] for index in columns])
        for cells in headers
    ]
    for row in other_rows:
        # A cell that heads no labels is the title of its own row.
        title = _split_row(grid, row)[0] if columns[0] > 0 and not any(row_axes) else corner_title
        column_axes.append(parse_axis(grid.values[row, columns].real, title))
    return (
        select_axis(list(filter(None, row_axes)), len(rows)),
        select_axis(list(filter(None, column_axes)), len(columns)),
    )


def _split_row(grid: CellGrid, row: int) -> list[str]:
    return split_cells(grid.lines[grid.line_numbers[row] - 1], grid.separator) or [""]
