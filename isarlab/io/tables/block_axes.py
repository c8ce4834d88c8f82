"""An axis that a solver writes once above each block of rows, as in "#Frequency: 9e9"."""

import re
from collections import defaultdict

import numpy as np

from isarlab.io.tables.titles import ANGLES, Quantity, parse_title

_PARAMETER = re.compile(
    r"(?<![\w.])([^\W\d]\w{0,40}(?: ?[(\[]\w{1,9}[)\]])?) *[:=]\s{0,20}"
    r"([-+]?\d+\.?\d*(?:[eE][-+]?\d+)?) ?([^\W\d]{0,9})"
)


def parse_block_axes(lines: list[str], line_numbers: np.ndarray) -> dict[str, np.ndarray]:
    """By title, each frequency or angle that changes between blocks, with a value for each row.

    `line_numbers`, from 1, are those of the table's rows. Only other lines are searched.
    """
    row_lines = set(line_numbers.tolist())
    values_by_title: dict[str, dict[int, float]] = defaultdict(dict)
    for line_number, line in enumerate(lines, start=1):
        if line_number not in row_lines:
            for name, number, unit in _PARAMETER.findall(line):
                values_by_title[f"{name} {unit}".strip()][line_number] = float(number)
    axes = {}
    for title, values in values_by_title.items():
        blocks = np.searchsorted(list(values), line_numbers) - 1
        if blocks[0] >= 0 and parse_title(title).quantity in (Quantity.FREQUENCY, *ANGLES):
            column = np.array(list(values.values()))[blocks]
            if np.ptp(column) > 0:
                axes[title] = column
    return axes
