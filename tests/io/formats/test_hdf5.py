"""HDF5 files with references, user blocks and links."""

import h5py
import numpy as np
import pytest

from isarlab import InputError, read_echo

ECHO = np.random.default_rng(0).normal(size=(9, 6, 2)).round(3).view(complex)[..., 0]


def test_cell_references_and_internal_links_are_followed():
    with h5py.File("cells.mat", "w", userblock_size=512) as file:
        parts = [np.rec.fromarrays([y.T.real, y.T.imag], names="real,imag") for y in (-ECHO, ECHO)]
        cells = [file.create_dataset(f"#refs#/{n}", data=y).ref for n, y in enumerate(parts)]
        file.create_dataset("passes", data=[cells], dtype=h5py.ref_dtype)
    np.testing.assert_array_equal(read_echo("cells.mat", "passes{2}"), ECHO)
    with h5py.File("odd.h5", "w", userblock_size=4096) as file:
        file[b"m\xe9sure/y"] = ECHO
        file["latest"] = h5py.SoftLink("/run")
        file["run"] = file[b"m\xe9sure"]
        file["echo"] = h5py.SoftLink("run/y")
        file["loop"] = h5py.SoftLink("/")
        file["outside"] = h5py.ExternalLink("cells.mat", "/#refs#")
        file["through"] = h5py.SoftLink("/outside/0")
    for variable in (None, "echo", "latest.y"):
        np.testing.assert_array_equal(read_echo("odd.h5", variable), ECHO)
    with pytest.raises(InputError, match="no complex matrix through"):
        read_echo("odd.h5", "through")
