"""The axes that label a matrix's rows and columns: their order, their gaps and their quantity."""

import math
import re
from dataclasses import dataclass
from enum import Enum

import numpy as np

from isarlab.io.errors import FormatError
from isarlab.io.tables.numeric_table import is_counter
from isarlab.io.tables.titles import (
    ANGLES,
    FAST_AXES,
    RADIANS_PER_UNIT,
    Column,
    Quantity,
    parse_title,
)
from isarlab.io.tables.uniform_axes import MIN_FREQUENCY_HZ, compute_grid_indices, unwrap_angles

_NUMBER = re.compile(r"([-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)")
_SLOW_AXES = (*ANGLES, Quantity.PULSE)
_MAX_LABEL_LENGTH = 200
# Fewer values lie on a uniform grid, or rise, too often by chance.
_MIN_UNTITLED_COUNT = 8
# Fraction of a grid's points that unordered, untitled values must fill to be an axis.
_MIN_UNTITLED_OCCUPANCY = 0.8
# In steps: the longest interval across 360° that shows untitled values to be angles.
_MAX_SEAM_STEPS = 1.5
# Amplitude ratio (20 dB) to the largest complex sample, above which real values are labels.
MAX_SAMPLE_RATIO = 10


class Order(Enum):
    """The order of an axis's values in its file."""

    RISING = "rising"
    FALLING = "falling"
    UNORDERED = "unordered"


@dataclass(frozen=True)
class Axis:
    """The `values` that label a matrix's rows or columns, in the file's order.

    `indices` are their positions on the uniform, rising grid, and `column` is their parsed title.
    """

    values: np.ndarray
    indices: np.ndarray
    column: Column

    @property
    def order(self) -> Order:
        steps = np.diff(self.indices)
        if (steps > 0).all():
            return Order.RISING
        return Order.FALLING if (steps < 0).all() else Order.UNORDERED


@dataclass(frozen=True)
class MatrixLayout:
    """What a matrix's labels show; `domain` and `pulse_axis` are None where they do not.

    `orders` are those of its rows and its columns in the file, before sorting.
    """

    domain: str | None = None
    pulse_axis: int | None = None
    orders: tuple[Order, Order] = (Order.RISING, Order.RISING)


def unwrap_monotonic(values: np.ndarray) -> np.ndarray | None:
    """`values`, unwrapped as angles if necessary, if they are strictly monotonic; else None."""
    if len(values) < 3 or not np.isfinite(values).all():
        return None
    for axis in (values, unwrap_angles(values, None), np.unwrap(values, period=360)):
        steps = np.diff(axis)
        if (steps > 0).all() or (steps < 0).all():
            return axis
    return None


def parse_axis(values: np.ndarray, title: str) -> Axis | None:
    """The axis that real `values` form under `title`, which may be ""; None if they form none."""
    if len(values) < 3 or not np.isfinite(values).all():
        return None
    column = parse_title(title[:_MAX_LABEL_LENGTH])
    if column.unit in RADIANS_PER_UNIT:
        values = unwrap_angles(values, math.tau / RADIANS_PER_UNIT[column.unit])
    elif column.quantity in ANGLES or (column.quantity is None and _has_wraparound(values)):
        values = unwrap_angles(values, None)
    monotonic = unwrap_monotonic(values)
    values = values if monotonic is None else monotonic
    distinct, inverse = np.unique(values, return_inverse=True)
    if monotonic is not None:
        return Axis(values, compute_grid_indices(distinct)[inverse], column)
    if len(distinct) < len(values):
        return None
    if not (_is_axis_title(column) if title else _is_dense_grid(distinct)):
        return None
    try:
        return Axis(values, compute_grid_indices(distinct)[inverse], column)
    except FormatError:
        # Unordered and off any grid, as a measured elevation is.
        return None


def parse_labeled_axis(labels: list[str]) -> Axis | None:
    """The axis that numbers, or labels such as "az=-4" or "9 GHz", form; None if they form none."""
    parts = [_NUMBER.split(label[:_MAX_LABEL_LENGTH].replace("−", "-").strip()) for label in labels]
    if len({len(part) for part in parts}) != 1:
        return None
    fields = list(zip(*parts, strict=True))
    varying = [index for index, field in enumerate(fields) if len(set(field)) > 1]
    if len(varying) != 1 or varying[0] % 2 == 0:
        return None
    prefix, _, suffix = parts[0][varying[0] - 1 : varying[0] + 2]
    if prefix.endswith("."):
        # R writes the name -4 as X.4, so the sign is lost.
        return None
    title = " ".join([*prefix.rstrip("=: '\"").split()[-1:], *suffix.split()[:1]])
    values = np.array([float(number.replace(",", ".")) for number in fields[varying[0]]])
    if prefix[-1:].isalpha() and (values < 0).all() and not (values % 1).any():
        # A hyphen, as in "pulse-1".
        values = -values
    is_number = len(fields) == 3 and not (prefix or suffix)
    return parse_axis(values, title) if is_number or _is_axis_title(parse_title(title)) else None


def select_axis(candidates: list[Axis], length: int) -> Axis:
    """Combine the `candidates` for one dimension of `length` entries into its axis.

    The most specific candidate sets the order, and the gaps come from the candidate in that order
    that spans the most steps. With no candidate, the file's order is kept.
    """
    if not candidates:
        return Axis(np.arange(length), np.arange(length), parse_title(""))

    def rank_axis(axis: Axis) -> tuple[bool, ...]:
        # Beside pulse numbers or times, a range is the target's distance at each pulse.
        return (
            axis.column.quantity in (Quantity.FREQUENCY, *ANGLES),
            axis.column.quantity is Quantity.PULSE or "time" in axis.column.title.lower(),
            _is_axis_title(axis.column),
            axis.order is not Order.UNORDERED,
            not is_counter(np.sort(axis.values)),
        )

    best = max(candidates, key=rank_axis)
    ordering, consistent = best.indices.argsort(), []
    for axis in candidates:
        sorted_indices = axis.indices[ordering]
        if (np.diff(sorted_indices) > 0).all():
            consistent.append(axis.indices)
        elif rank_axis(axis) == rank_axis(best):
            raise FormatError(
                f"its axes from {best.values[0]:g} and from {axis.values[0]:g} run in different "
                "orders: title only the one to sort by as frequency, range or angle"
            )
        elif (np.diff(sorted_indices) < 0).all():
            consistent.append(axis.indices.max() - axis.indices)
    return Axis(best.values, max(consistent, key=np.max), best.column)


def describe_layout(rows: Axis, columns: Axis) -> MatrixLayout:
    """The domain, the pulse axis and the orders that a matrix's two axes show."""
    axes = rows, columns
    quantities = [axis.column.quantity for axis in axes]
    domain = next((q.name.lower() for q in FAST_AXES if q in quantities), None)
    # The corner cell may title either axis, so values in hertz decide before it does.
    is_in_hertz = [
        np.ptp(axis.values) > MIN_FREQUENCY_HZ and axis.column.quantity is not Quantity.PULSE
        for axis in axes
    ]
    is_fast = [quantity in FAST_AXES for quantity in quantities]
    is_not_slow = [quantity not in _SLOW_AXES for quantity in quantities]
    evidence = (is_in_hertz, is_fast, is_not_slow)
    pulse_axis = next((1 if first else 0 for first, second in evidence if first != second), None)
    return MatrixLayout(domain, pulse_axis, (rows.order, columns.order))


def has_embedded_axis(matrix: np.ndarray) -> bool:
    """Whether a complex array's first row or column is an axis, as in `[0 az; f echo]`."""
    for edge, samples in ((matrix[1:, 0], matrix[1:, 1:]), (matrix[0, 1:], matrix[1:, 1:])):
        if len(edge) < _MIN_UNTITLED_COUNT or edge.imag.any():
            continue
        is_axis = unwrap_monotonic(edge.real) is not None and _is_dense_grid(np.sort(edge.real))
        if is_axis and np.abs(edge).min() > MAX_SAMPLE_RATIO * np.nanmax(np.abs(samples)):
            return True
    return False


def _is_axis_title(column: Column) -> bool:
    return column.quantity in (*FAST_AXES, *_SLOW_AXES)


def _has_wraparound(values: np.ndarray) -> bool:
    """Whether `values`, read as degrees, continue across 360°."""
    distinct = np.unique(values)
    step = np.diff(distinct).min(initial=np.inf)
    return bool(0 < 360 - np.ptp(distinct) < _MAX_SEAM_STEPS * step)


def _is_dense_grid(distinct: np.ndarray) -> bool:
    step_count = np.ptp(distinct) / np.median(np.diff(distinct))
    return len(distinct) >= max(_MIN_UNTITLED_COUNT, _MIN_UNTITLED_OCCUPANCY * step_count)
