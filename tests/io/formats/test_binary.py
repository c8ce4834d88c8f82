"""Headerless binary files, and unsigned samples."""

from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from isarlab import Binary, InputError, read_echo

ECHO = (np.arange(30).reshape(5, 6) - 7) ** 2 * (1 - 2j) + 3j
RANDOM_ECHO = np.random.default_rng(0).normal(size=(9, 6, 2)).round(3).view(complex)[..., 0]


@pytest.mark.parametrize("parts", ["interleaved", "planar"])
@pytest.mark.parametrize("order", ["row", "column"])
def test_headerless_binary(parts, order):
    flat = ECHO.ravel("C" if order == "row" else "F")
    values = np.stack([flat.real, flat.imag], axis=int(parts == "interleaved"))
    Path("echo.bin").write_bytes(b"head" + values.astype(">i2").tobytes())
    layout = Binary((5, 6), parts, order, "int16", big_endian=True, offset=4)
    np.testing.assert_array_equal(read_echo("echo.bin", binary=layout), ECHO)
    with pytest.raises(InputError, match="124 bytes where 5×6 complex float32 needs 240"):
        read_echo("echo.bin", binary=Binary((5, 6), parts, order))


@pytest.mark.parametrize(("dtype", "middle"), [("u1", 128), ("u2", 2048), ("u2", 32768)])
def test_the_offset_of_unsigned_samples_is_subtracted(dtype, middle):
    signed = (20 * RANDOM_ECHO).round()
    parts = (np.stack([signed.real, signed.imag], axis=-1) + middle).astype(dtype)
    np.save("echo.npy", parts)
    savemat("echo.mat", {"I": parts[..., 0], "Q": parts[..., 1]})
    parts.reshape(-1, 2, 2).swapaxes(1, 2).tofile("ti.bin")
    layout = Binary(RANDOM_ECHO.shape, "iiqq", "row", np.dtype(dtype).name)
    for echo in (read_echo("echo.npy"), read_echo("echo.mat"), read_echo("ti.bin", binary=layout)):
        np.testing.assert_array_equal(echo, signed)
