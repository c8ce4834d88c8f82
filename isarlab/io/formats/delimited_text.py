"""Reader of text files whose cells are separated by commas, semicolons, tabs or spaces."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from isarlab.io.errors import FormatError
from isarlab.io.formats.octave import is_octave_text, parse_octave_text
from isarlab.io.formats.reader import ReadRequest
from isarlab.io.stored_array import NamedArray, StoredArray, list_nested_arrays
from isarlab.io.tables.cell_grid import parse_grid
from isarlab.io.tables.complex_matrix import extract_complex_matrix
from isarlab.io.tables.numeric_table import drop_frame_labels, extract_table
from isarlab.io.tables.sample_rows import is_sample_table
from isarlab.io.text_decoding import read_text


def list_text_arrays(request: ReadRequest) -> Iterator[NamedArray]:
    """Yield the file's complex matrix or table, named by its stem, or Octave's variables."""
    text = read_text(request.path)
    if "\0" in text:
        raise FormatError(
            "it is not UTF-8 or UTF-16 text. For headerless binary, give its shape and layout"
        )
    if is_octave_text(text):
        yield from list_nested_arrays(parse_octave_text(text))
        return
    grid = parse_grid(text)
    is_complex_row = np.nan_to_num(grid.values.imag).any(axis=1)
    if is_complex_row.any() and not is_sample_table(grid.values[is_complex_row]):
        matrix, layout = extract_complex_matrix(grid)
        yield request.path.stem, replace(StoredArray.from_array(matrix), layout=layout)
    else:
        table = drop_frame_labels(extract_table(grid))
        yield request.path.stem, StoredArray.from_array(table.values, table.titles)
