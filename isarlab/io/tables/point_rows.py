"""Tables of points: x, y and z, and for scatterers an amplitude and a phase."""

import math
from dataclasses import dataclass

import numpy as np

from isarlab.io.errors import FormatError
from isarlab.io.tables.numeric_table import Table, is_counter
from isarlab.io.tables.titles import (
    LABELS,
    METERS_PER_UNIT,
    RADIANS_PER_UNIT,
    Column,
    Quantity,
    convert_to_amplitude,
    parse_title,
)

# The largest phase in radians: 2π, plus rounding.
_MAX_PHASE_RAD = math.tau + 0.01
# An untitled table of up to 5 rows and more columns than this has one point in each column.
_MAX_POINT_COLUMNS = 7
_MAGNITUDES = (Quantity.AMPLITUDE, Quantity.POWER, Quantity.LEVEL)


@dataclass(frozen=True)
class PointColumns:
    """`positions` is (points, 3), in meters if the header names units. `others` holds the
    remaining columns in order, without any index, labels or normals that the header names.
    z is 0 unless `has_z`."""

    positions: np.ndarray
    has_z: bool
    others: list[tuple[Column, np.ndarray]]


def split_point_columns(table: Table) -> PointColumns:
    """Separate a table's coordinates from its other columns.

    The header decides which columns are x, y and z. Without one, they are the first three.
    """
    values, titles = table.values, table.titles
    if values.ndim != 2 or not values.size or values.shape[1] < 2:
        raise FormatError(f"it holds an array of shape {values.shape}, not rows of x, y and z")
    values = values.astype(np.result_type(values, float))
    if not titles and _has_numbered_header(values):
        values = values[1:]
    elif not titles and len(values) in (3, 4, 5) and values.shape[1] > _MAX_POINT_COLUMNS:
        values = values.T
    columns = [parse_title(title) for title in titles or [""] * values.shape[1]]
    # A line that names no coordinate may be prose, so only its first word can exclude a column.
    is_header = any(column.quantity in (Quantity.X, Quantity.Y, Quantity.Z) for column in columns)
    indices = [
        index
        for index, column in enumerate(columns)
        if column.quantity not in LABELS or not (is_header or index == 0)
        if not (titles and index == 0 and not column.title)
        if not (is_header and index == 0 and _is_row_number(column, values[:, 0]))
    ]
    columns = [Column(c.title, None, None) if c.quantity in LABELS else c for c in columns]

    def find_column(*quantities: Quantity) -> int | None:
        for quantity in quantities:
            matches = [index for index in indices if columns[index].quantity is quantity]
            if len(matches) > 1:
                first, second = (columns[index].title for index in matches[:2])
                raise FormatError(f'its columns "{first}" and "{second}" name one coordinate')
            if matches:
                return matches[0]
        return None

    axes = [find_column(Quantity.X), find_column(Quantity.Y, Quantity.RANGE)]
    axes.append(find_column(Quantity.Z))
    unnamed = [index for index in indices if columns[index].quantity is None]
    if axes == [None] * 3 and len(unnamed) >= 3:
        axes = [*unnamed[:3]]
    elif None in axes[:2] or (axes[2] is None and unnamed):
        found = f"the header {', '.join(titles)}" if titles else f"{values.shape[1]} columns"
        raise FormatError(f"it has {found}, where x, y and z are expected")

    positions = np.zeros((len(values), 3))
    for axis, index in enumerate(axes):
        if index is not None:
            title = columns[index].title
            unit = columns[index].unit or (None if title.endswith((")", "]")) else "m")
            if unit not in METERS_PER_UNIT or values[:, index].imag.any():
                raise FormatError(
                    f'its column {index + 1}, "{title}", must hold real lengths in '
                    f"{', '.join(METERS_PER_UNIT)}"
                )
            positions[:, axis] = values[:, index].real * METERS_PER_UNIT[unit]
    if not np.isfinite(positions).all():
        point = np.isfinite(positions).all(axis=1).argmin() + 1
        raise FormatError(f"its point {point} has a coordinate that is missing or not finite")
    others = [(columns[index], values[:, index]) for index in indices if index not in axes]
    return PointColumns(positions, axes[2] is not None, others)


def has_amplitudes(points: PointColumns) -> bool:
    """Whether the columns beside the coordinates hold amplitudes.

    Three or more unnamed columns after z do not: they are normals or colors, and a part label.
    """
    quantities = [column.quantity for column, _ in points.others]
    return quantities.count(None) in (1, 2) or any(q in _MAGNITUDES for q in quantities)


def compute_amplitudes(points: PointColumns) -> np.ndarray:
    """Each scatterer's complex, linear amplitude, of shape (points,)."""

    def find_columns(*quantities: Quantity | None) -> list[tuple[Column, np.ndarray]]:
        """The columns of the first of `quantities` that has any."""
        groups = ([entry for entry in points.others if entry[0].quantity is q] for q in quantities)
        return next(filter(None, groups), [])

    real = find_columns(Quantity.REAL, Quantity.I)
    imaginary = find_columns(Quantity.IMAGINARY, Quantity.Q)
    if len(real) == len(imaginary) == 1:
        return real[0][1] + 1j * imaginary[0][1]
    magnitudes, phases = find_columns(*_MAGNITUDES), find_columns(Quantity.PHASE, Quantity.ANGLE)
    if not magnitudes:
        unnamed = find_columns(None)
        magnitudes, phases = (unnamed, phases) if phases else (unnamed[:1], unnamed[1:])
    if len(magnitudes) != 1 or len(phases) > 1:
        raise FormatError(
            "it must have x, y, z, one amplitude and at most one phase: in that order, or under a "
            "header that names them"
        )

    (column, values), phase = magnitudes[0], 0.0
    amplitudes = convert_to_amplitude(column, values if values.imag.any() else values.real)
    if column.unit is None and not amplitudes.imag.any() and amplitudes.max() <= 0:
        raise FormatError(
            "it has no positive amplitude: for dB, give the column the title amplitude_db"
        )
    for column, values in phases:
        phase = values.real * RADIANS_PER_UNIT.get(column.unit or "rad", 1)
        if column.unit not in RADIANS_PER_UNIT and (np.abs(phase) > _MAX_PHASE_RAD).any():
            raise FormatError(
                "it has phases beyond ±2π: give the column the title phase_deg or phase_rad"
            )
    return amplitudes * np.exp(1j * phase)


def _has_numbered_header(values: np.ndarray) -> bool:
    """pandas titles unnamed columns 0, 1, 2 and so on. Among integers, that row is a point."""
    return np.array_equal(values[0], range(values.shape[1])) and bool((values.real % 1).any())


def _is_row_number(column: Column, values: np.ndarray) -> bool:
    """Whether a column numbers the rows, under a title such as "n" that names no quantity."""
    return column.quantity in (None, Quantity.I) and values[0] in (0, 1) and is_counter(values.real)
