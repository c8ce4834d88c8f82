"""Reader of headerless binary recordings, whose layout the caller specifies."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from isarlab.errors import InputError, require_choice, require_integer
from isarlab.limits import MAX_SAMPLES

SAMPLE_TYPES = ("float32", "float64", "int8", "int16", "int32", "uint8", "uint16", "uint32")


@dataclass(frozen=True)
class Binary:
    """How a file with no header is laid out.

    Attributes:
        shape: (rows, columns) of the complex matrix.
        parts: "interleaved" is I, Q, I, Q, …; "planar" is every I and then every Q; "iiqq" is
            I, I, Q, Q, …, as Texas Instruments' capture cards write.
        order: "row" by row, as C and NumPy write, or "column" by column, as MATLAB does.
        dtype: the type of one real or imaginary part.
        offset: bytes to skip at the start.
    """

    shape: tuple[int, int]
    parts: str
    order: str
    dtype: str = "float32"
    big_endian: bool = False
    offset: int = 0

    def __post_init__(self) -> None:
        rows, columns = self.shape
        require_integer("rows", rows, minimum=2, maximum=MAX_SAMPLES)
        require_integer("columns", columns, minimum=2, maximum=MAX_SAMPLES // rows)
        require_choice("dtype", self.dtype, SAMPLE_TYPES)
        require_choice("parts", self.parts, ("interleaved", "planar", "iiqq"))
        require_choice("order", self.order, ("row", "column"))
        require_integer("offset", self.offset, minimum=0)
        if self.parts == "iiqq" and rows * columns % 2:
            raise InputError(f"parts=iiqq needs an even number of samples, not {rows}×{columns}")

    def read_samples(self, path: Path) -> np.ndarray:
        """The complex matrix of `shape` in the file, whose size must match this layout exactly."""
        if not path.is_file():
            raise InputError(f"{path} is not a file")
        dtype = np.dtype(self.dtype).newbyteorder(">" if self.big_endian else "<")
        rows, columns = self.shape
        expected_size = 2 * rows * columns * dtype.itemsize
        size = path.stat().st_size - self.offset
        if size != expected_size:
            raise InputError(
                f"{path} has {size:,} bytes where {rows}×{columns} complex {self.dtype} needs "
                f"{expected_size:,}: it is truncated, or the shape or type is wrong"
            )
        values = np.fromfile(path, dtype, offset=self.offset)
        run_length = {"interleaved": 1, "iiqq": 2, "planar": rows * columns}[self.parts]
        flat = join_parts(*values.reshape(-1, 2, run_length).swapaxes(0, 1))
        return flat.reshape(self.shape, order="C" if self.order == "row" else "F")


def join_parts(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    """I + jQ from two real arrays of one shape, in a type that holds every value exactly.

    The mid-scale offset is subtracted from unsigned parts.
    """
    joined = real.astype(np.result_type(real.dtype, imaginary.dtype, np.complex64), order="C")
    joined.imag = imaginary
    if real.dtype.kind == imaginary.dtype.kind == "u":
        joined -= _estimate_mid_scale(real, imaginary) * (1 + 1j)
    return joined


def _estimate_mid_scale(*parts: np.ndarray) -> int:
    """The power of two nearest to the parts' mean.

    A converter may have fewer bits than its samples' type: 12 bits stored in 16 give 2048.
    """
    mean = np.mean([part.mean() for part in parts])
    min_bits = max(int(max(part.max() for part in parts)).bit_length(), 1)
    candidates = (1 << (bits - 1) for bits in range(min_bits, 8 * parts[0].itemsize + 1))
    return min(candidates, key=lambda candidate: abs(candidate - mean))
