"""A solver's or an instrument's table with one sample in each row: two axes and a value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from isarlab.io.errors import FormatError
from isarlab.io.no_data_markers import MIN_OVERFLOW_MARKER, MODULUS_TOLERANCE, SENTINELS
from isarlab.io.tables.numeric_table import MAX_NAMED_COLUMNS
from isarlab.io.tables.titles import (
    ANGLES,
    FAST_AXES,
    RADIANS_PER_UNIT,
    Column,
    Quantity,
    convert_to_amplitude,
    convert_to_radians,
    parse_title,
)
from isarlab.io.tables.uniform_axes import (
    MIN_FREQUENCY_HZ,
    allocate_matrix,
    compute_grid_indices,
    unwrap_angles,
)

# One for each pair of polarizations. A table with more is a matrix with labels.
_MAX_COMPLEX_COLUMNS = 4
# Fraction of the grid of two columns' distinct values that must be filled for untitled axes.
_MIN_GRID_OCCUPANCY = 0.5
# Amplitude ratio (60 dB) from a fill value to the next sample. The two weakest samples of complex
# Gaussian noise are that far apart with a probability of 1e-6.
_MIN_FILL_SEPARATION = 1e3
# The real and imaginary parts of an echo span ranges within this factor of each other.
_MAX_PART_RANGE_RATIO = 3
# An untitled column whose peak is this close, relatively, to π or 180 may be a phase.
_PHASE_PEAK_TOLERANCE = 0.03

_MAGNITUDES = (Quantity.AMPLITUDE, Quantity.LEVEL, Quantity.POWER)
_VALUES = (Quantity.REAL, Quantity.IMAGINARY, Quantity.PHASE, *_MAGNITUDES)
_COUNTERS = (Quantity.INDEX, Quantity.PULSE)
_HEADER_ADVICE = "add a header such as freq,angle,re,im or freq,angle,mag_db,phase_deg"


@dataclass(frozen=True)
class SampleGrid:
    """`echo` is (frequency or range, angle), with both axes rising and NaN where there is no
    sample. `description` says which columns were used. `domain` is None if the titles name
    pulses, and neither frequency nor range."""

    echo: np.ndarray
    domain: str | None
    description: str


def is_sample_table(table: np.ndarray, titles: Sequence[str] = ()) -> bool:
    """Whether `table`, of shape (rows, columns), has one sample and its two axes in each row."""
    if table.ndim != 2 or table.shape[1] > MAX_NAMED_COLUMNS:
        return False
    is_complex = np.nan_to_num(table.imag).any(axis=0)
    if is_complex.any():
        axis_count = len(_count_repeating_values(table[:, ~is_complex].real))
        return axis_count >= 2 and is_complex.sum() <= _MAX_COMPLEX_COLUMNS
    quantities = {parse_title(title).quantity for title in titles}
    if Quantity.FREQUENCY in quantities and quantities & {*ANGLES}:
        return True
    value_counts = _count_repeating_values(table.real) if table.shape[1] >= 4 else {}
    return any(_is_grid(table.real, pair, value_counts) for pair in combinations(value_counts, 2))


def gather_samples(
    table: np.ndarray, titles: Sequence[str], column_numbers: Sequence[int] | None
) -> SampleGrid:
    """Arrange the rows of a sample `table`, of shape (rows, columns), on the grid of its axes.

    Args:
        titles: one for each column, or none.
        column_numbers: those of frequency, angle and the value's two parts, counted from 1. None
            selects them by their titles and values.
    """
    columns = [parse_title(title) for title in titles or [""] * table.shape[1]]
    if column_numbers is None:
        fast, slow = _choose_axes(table, columns)
        first, second = _choose_value_columns(table, columns, (fast, slow))
    else:
        fast, slow, first, second = _validate_column_numbers(table, column_numbers)
        if columns[second].quantity in _MAGNITUDES:
            first, second = second, first

    is_polar = columns[first].quantity in _MAGNITUDES or columns[second].quantity is Quantity.PHASE
    parts = table[:, [first, second]].T
    parts = np.where(_detect_markers(parts.real, columns[first], is_polar), np.nan, parts)
    if is_polar:
        samples = _convert_polar(columns[first], columns[second], *parts.real)
        value_roles = "magnitude in dB" if columns[first].unit == "db" else "magnitude", "phase"
    else:
        samples = parts[0] if first == second else parts[0].real + 1j * parts[1].real
        value_roles = ("real", "imaginary") if first != second else ("complex", "complex")

    rows = _compute_axis_indices(table[:, fast].real, fast, columns[fast], is_angle=False)
    pulses = _compute_axis_indices(table[:, slow].real, slow, columns[slow], is_angle=True)
    echo = allocate_matrix(rows.max() + 1, pulses.max() + 1, len(table))
    if len(np.unique(rows * echo.shape[1] + pulses)) < len(table):
        raise FormatError("it repeats a frequency and angle: keep one cut and one polarization")
    echo[rows, pulses] = np.where(_detect_fill_samples(samples), np.nan, samples)
    is_pulse = columns[slow].quantity is Quantity.PULSE
    domain: str | None = "range" if columns[fast].quantity is Quantity.RANGE else "frequency"
    if is_pulse and columns[fast].quantity not in FAST_AXES:
        domain = None
    axis_roles = domain or "sample", "pulse" if is_pulse else "angle"
    roles = dict(zip((fast, slow, first, second), (*axis_roles, *value_roles), strict=True))
    summary = ", ".join(f"{index + 1} as {role}" for index, role in roles.items())
    return SampleGrid(echo, domain, f"one sample in each row, with column {summary}")


def _count_repeating_values(table: np.ndarray) -> dict[int, int]:
    """The number of distinct values in each column that may be an axis, by its index."""
    counts = enumerate(len(np.unique(column)) for column in table.T)
    return {index: count for index, count in counts if 1 < count <= len(table) / 2}


def _is_grid(table: np.ndarray, pair: tuple[int, int], value_counts: dict[int, int]) -> bool:
    """Whether the rows of two columns are distinct, and cover most of their values' grid."""
    point_count = value_counts[pair[0]] * value_counts[pair[1]]
    is_dense = _MIN_GRID_OCCUPANCY * point_count <= len(table) <= point_count
    return is_dense and len(np.unique(table[:, pair], axis=0)) == len(table)


def _choose_axes(table: np.ndarray, columns: list[Column]) -> tuple[int, int]:
    """The indices of the frequency column and the angle column."""
    is_complex, table = np.nan_to_num(table.imag).any(axis=0), table.real
    eligible = [i for i, c in enumerate(columns) if c.quantity not in _VALUES and not is_complex[i]]
    value_counts = _count_repeating_values(table)
    repeating = [index for index in value_counts if index in eligible]
    fast = [index for index in repeating if columns[index].quantity in FAST_AXES]
    slow = [index for index in repeating if columns[index].quantity in ANGLES]
    slow = slow or [index for index in repeating if columns[index].quantity is Quantity.PULSE]
    pairs = sorted(combinations(repeating, 2), key=lambda pair: -len({*pair} & {*fast, *slow}))
    pair = next((pair for pair in pairs if _is_grid(table, pair, value_counts)), None)
    if fast and slow and not (pair and {*pair} & {*fast}):
        return fast[0], slow[0]
    if pair is None or (not fast and any(c.quantity is Quantity.FREQUENCY for c in columns)):
        raise FormatError(
            "it has no frequency and angle columns that form a grid of at least 2×2, with one "
            "cut and one polarization"
        )
    first, second = pair
    if first in slow and second in slow:
        raise FormatError("its two axes are both angles: an echo needs several frequencies")
    if {*pair} & {*fast, *slow}:
        is_swapped = first not in fast and (second in fast or first in slow)
    else:
        # Without titles, only frequencies in hertz or angles through zero show another order.
        lowest = table[:, second].min()
        is_swapped = table[:, first].min() <= 0 < lowest
        is_swapped |= table[:, first].max() <= 360 and lowest > MIN_FREQUENCY_HZ
    return (second, first) if is_swapped else (first, second)


def _choose_value_columns(
    table: np.ndarray, columns: list[Column], axes: tuple[int, int]
) -> tuple[int, int]:
    """The indices of real and imaginary part, of magnitude and phase, or twice a complex value."""
    others = [index for index in range(len(columns)) if index not in axes]
    varying = [index for index in others if len(np.unique(table[:, index])) > 1]

    def find_columns(*quantities: Quantity, among: list[int] = others) -> list[int]:
        return [index for index in among if columns[index].quantity in quantities]

    complex_columns = [index for index in others if np.nan_to_num(table[:, index].imag).any()]
    real = find_columns(Quantity.REAL) or find_columns(Quantity.I)
    imaginary = find_columns(Quantity.IMAGINARY) or find_columns(Quantity.Q)
    magnitudes = find_columns(Quantity.AMPLITUDE) or find_columns(*_MAGNITUDES)
    # An angle that is no axis and varies along frequency is a phase, as in "S21 (deg)".
    angle_count = len(np.unique(table[:, axes[1]]))
    phases = find_columns(Quantity.PHASE) or [
        index
        for index in find_columns(Quantity.ANGLE, among=varying)
        if len(np.unique(table[:, index])) > angle_count
    ]
    for firsts, seconds in ((complex_columns,) * 2, (real, imaginary), (magnitudes, phases)):
        if len(firsts) == len(seconds) == 1:
            return firsts[0], seconds[0]
        if firsts and seconds:
            listing = ", ".join(f"{i + 1} {columns[i].title}" for i in sorted({*firsts, *seconds}))
            example = ",".join(str(index + 1) for index in (*axes, firsts[0], seconds[0]))
            raise FormatError(
                f"it has several values in each row (columns {listing}): choose one, as in "
                f"--columns {example}"
            )
    if magnitudes:
        raise FormatError(
            f'it has the magnitude "{columns[magnitudes[0]].title}" and no column of phase: '
            "title that column phase_deg or phase_rad, or choose columns with --columns"
        )

    # Real and imaginary parts vary about zero alike; a magnitude and a phase do not.
    unnamed = [index for index in varying if columns[index].quantity not in _COUNTERS]
    if len(unnamed) == 2 and not (real or imaginary or find_columns(Quantity.PHASE)):
        low, high = np.nanpercentile(table.real[:, unnamed], (1, 99), axis=0)
        spans = high - low
        is_centered = (low < 0).all() and (high > 0).all()
        has_phase = any(_is_phase_like(table.real[:, index]) for index in unnamed)
        if is_centered and not has_phase and spans.max() < _MAX_PART_RANGE_RATIO * spans.min():
            return unnamed[0], unnamed[1]
    raise FormatError(
        f"it does not show what its value columns are: {_HEADER_ADVICE}. Only if they are real "
        "and imaginary parts, --columns F,A,RE,IM also selects them"
    )


def _is_phase_like(values: np.ndarray) -> bool:
    """Whether values fill ±π or ±180 evenly: uniform ones have a deviation of 0.58 of that."""
    peak = np.nanmax(np.abs(values))
    is_half_circle = np.isclose(peak, (math.pi, 180), _PHASE_PEAK_TOLERANCE).any()
    return bool(is_half_circle and np.nanstd(values) > peak / 2)


def _validate_column_numbers(table: np.ndarray, column_numbers: Sequence[int]) -> list[int]:
    indices = [number - 1 for number in column_numbers]
    if len(indices) == 4 and all(0 <= index < table.shape[1] for index in indices):
        is_complex = np.nan_to_num(table[:, indices[2:]].imag).any()
        distinct_count = 3 if is_complex else 4
        if len({*indices}) == distinct_count and is_complex == (indices[2] == indices[3]):
            return indices
    raise FormatError(
        f"columns={','.join(map(str, column_numbers))} does not fit its {table.shape[1]} columns "
        "of numbers: give those of frequency, angle and the value's two parts, as in --columns "
        "1,2,3,4, or a complex column twice"
    )


def _convert_polar(
    magnitude_column: Column, phase_column: Column, magnitudes: np.ndarray, phases: np.ndarray
) -> np.ndarray:
    amplitudes = convert_to_amplitude(magnitude_column, magnitudes)
    if (amplitudes < 0).any():
        raise FormatError(
            f'its column "{magnitude_column.title}" has negative magnitudes: if they are in dB, '
            "name the unit, as in mag_db"
        )
    return amplitudes * np.exp(1j * convert_to_radians(phase_column, phases))


def _detect_markers(parts: np.ndarray, first_column: Column, is_polar: bool) -> np.ndarray:
    """Flags for rows with a no-data marker in both `parts`, or as an impossible magnitude."""
    is_marker = np.isin(np.abs(parts), SENTINELS) | (np.abs(parts) >= MIN_OVERFLOW_MARKER)
    if is_polar:
        return is_marker[0] & (is_marker[1] | (parts[0] < 0) | (first_column.unit == "db"))
    # In counts from a converter, a marker within the range of the other values is a sample.
    is_outlier = np.abs(parts[0]) > np.nanmax(np.abs(parts), initial=0, where=~is_marker)
    return is_marker.all(axis=0) & is_outlier


def _detect_fill_samples(samples: np.ndarray) -> np.ndarray:
    """Flags for samples at one floor level, far below every other sample."""
    modulus = np.abs(samples)
    ceiling = (1 + MODULUS_TOLERANCE) * modulus[modulus > 0].min(initial=np.inf)
    recorded = modulus[modulus > ceiling]
    if recorded.size and recorded.min() > _MIN_FILL_SEPARATION * ceiling:
        return modulus <= ceiling
    return np.zeros(len(samples), bool)


def _compute_axis_indices(
    values: np.ndarray, index: int, column: Column, is_angle: bool
) -> np.ndarray:
    """Each row's index on the uniform, rising grid of one axis."""
    if not np.isfinite(values).all() or np.ptp(values) == 0:
        raise FormatError(f"its column {index + 1} is no axis: it is constant, or lacks values")
    if is_angle and column.unit in RADIANS_PER_UNIT:
        values = unwrap_angles(values, math.tau / RADIANS_PER_UNIT[column.unit])
    elif is_angle and (column.quantity in ANGLES or not column.title):
        values = unwrap_angles(values, None)
    distinct, inverse = np.unique(values, return_inverse=True)
    return compute_grid_indices(distinct)[inverse]
