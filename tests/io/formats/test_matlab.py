"""Validation of MATLAB files before version 7.3."""

import contextlib
import struct
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from isarlab import InputError, read_echo
from isarlab.io.formats import matlab

ECHO = (np.arange(30).reshape(5, 6) - 7) ** 2 * (1 - 2j) + 3j


def test_damaged_compressed_data_is_never_returned():
    savemat("whole.mat", {"y": ECHO}, do_compression=True)
    content = Path("whole.mat").read_bytes()
    for offset in range(136, len(content)):
        Path("damaged.mat").write_bytes(
            content[:offset] + bytes([content[offset] ^ 4]) + content[offset + 1 :]
        )
        with contextlib.suppress(InputError):
            np.testing.assert_array_equal(read_echo("damaged.mat"), ECHO)


@pytest.mark.parametrize("version", ["4", "5"])
def test_a_named_variable_is_read_from_a_file_past_the_limit(version, monkeypatch):
    savemat("large.mat", {"other": np.ones((100, 100)), "y": ECHO}, format=version)
    monkeypatch.setattr(matlab, "MAX_STORED_BYTES", struct.calcsize("1000d"))
    np.testing.assert_array_equal(read_echo("large.mat", "y"), ECHO)
    with pytest.raises(InputError, match="name one variable"):
        read_echo("large.mat")
