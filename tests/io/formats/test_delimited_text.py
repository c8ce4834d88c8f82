"""Separators, decimal marks, titles and notations of complex numbers in text files."""

from pathlib import Path

import numpy as np
import pytest

from isarlab import read_echo

ECHO = (np.arange(30).reshape(5, 6) - 7) ** 2 * (1 - 2j) + 3j


def format_rows(cell="{0.real:.1f}{0.imag:+.1f}i", separator=","):
    return [separator.join(map(cell.format, row)) for row in ECHO]


@pytest.mark.parametrize(
    "lines",
    [
        format_rows(),
        [f"pulse {n},{line},checked" for n, line in enumerate(format_rows())],
        ["\ufeffPass 3, morning", "", *format_rows(), ",,,,,", "end of data"],
        [line.replace(".", ",") + ";" for line in format_rows(separator=";")],
        [line.upper() + "\r" for line in format_rows(separator="\t")],
        [line.replace("+", " + ").replace("-", " - ") for line in format_rows(separator="   ")],
        [",0,1,2,3,4,5", *(f"{n},{line}" for n, line in enumerate(format_rows('"({0:.1f})"')))],
        ["p1,p2,p3,p4,p5,p6", *format_rows("{0.real:e}+{0.imag:e}i")],
    ],
)
def test_common_text_dialects_are_read(lines):
    Path("echo.csv").write_text("\n".join(lines), encoding="utf-8")
    np.testing.assert_array_equal(read_echo("echo.csv"), ECHO)
