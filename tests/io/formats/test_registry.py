"""Every format gives the same matrix, and every damaged file gives one error."""

import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from isarlab import InputError, read_echo, read_recording

ECHO = (np.arange(30).reshape(5, 6) - 7) ** 2 * (1 - 2j) + 3j


def write_every_container():
    real, imaginary = ECHO.real.astype(np.int16), ECHO.imag.astype(np.int16)
    savemat("v4.mat", {"y": ECHO}, format="4")
    savemat("packed.mat", {"y": ECHO, "note": "text", "row": ECHO[0]}, do_compression=True)
    savemat("struct.MAT", {"data": {"fp": ECHO, "axis": np.arange(4.0)}, "z": 1j}, appendmat=False)
    savemat("cell.mat", {"passes": np.array([ECHO, "name"], dtype=object)})
    savemat("iq.mat", {"I": real, "Q": imaginary, "window": abs(ECHO)})
    savemat("parts.mat", {"s": {"data_Re": real, "data_Im": imaginary}})
    np.save("plain.npy", ECHO.astype(">c16")[None])
    np.save("last_axis.npy", np.stack([real, imaginary], axis=-1))
    np.savez_compressed("bundle.npz", y=ECHO, magnitude=abs(ECHO), notes=np.array([{}]))
    with h5py.File("v73.mat", "w", userblock_size=512) as file:
        file["y"] = np.rec.fromarrays([ECHO.T.real, ECHO.T.imag], names="real,imag")
    with h5py.File("plain.h5", "w") as file:
        file["radar/echo"] = ECHO
    with h5py.File("records.hdf5", "w") as file:
        file["echo"] = np.rec.fromarrays([real, imaginary], names="I,Q")
    np.savetxt("numpy.txt", ECHO, header="a title")


def test_every_container_gives_the_matrix_as_stored(tmp_path):
    write_every_container()
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_echo(path), ECHO, err_msg=path.name)


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
def test_corrupt_and_oversized_files_end_in_one_error_under_a_memory_cap(tmp_path):
    write_every_container()
    header = Path("cell.mat").read_bytes()[:128]
    matrix_header = struct.pack("<10I", 14, 2**32 - 8, 6, 8, 0x806, 0, 5, 8, 16000, 16000)
    compressed = zlib.compress(matrix_header + struct.pack("<HH4s", 1, 1, b"y") + bytes(2**20))
    Path("oversized.mat").write_bytes(header + struct.pack("<II", 15, len(compressed)) + compressed)
    with zipfile.ZipFile("oversized.npz", "w") as archive, archive.open("y.npy", "w") as member:
        declared = {"descr": "<c16", "fortran_order": False, "shape": (10**5, 10**5)}
        np.lib.format.write_array_header_1_0(member, declared)
    with h5py.File("oversized.h5", "w") as file:
        file.create_dataset("y", (10**5, 10**5), "c16", compression="gzip")
    program = """
import resource, sys, pathlib, numpy as np
from isarlab import InputError, read_echo
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
rng = np.random.default_rng(0)
for path in sorted(pathlib.Path().glob("*.*")):
    content, oversized = path.read_bytes(), path.stem == "oversized"
    for trial in range(1 if oversized else 120):
        damaged = np.frombuffer(content, np.uint8).copy()
        if not oversized and trial % 3:
            damaged[rng.integers(len(content), size=2)] = rng.integers(256, size=2)
        elif not oversized:
            damaged = damaged[: rng.integers(len(content))]
        copy = pathlib.Path("damaged" + path.suffix)
        copy.write_bytes(damaged)
        try:
            assert read_echo(copy).ndim == 2 and not oversized
        except InputError as error:
            assert "\\n" not in str(error) and (not oversized or "declares" in str(error)), error
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_a_sparse_matrix_is_named():
    matrix = sparse.csc_matrix(ECHO)
    savemat("v5.mat", {"y": matrix}, do_compression=True)
    savemat("v4.mat", {"y": matrix}, format="4")
    savemat("struct.mat", {"s": {"y": matrix}})
    sparse.save_npz("y.npz", matrix)
    with h5py.File("v73.mat", "w", userblock_size=512) as file:
        file.create_group("y").attrs["MATLAB_sparse"] = 2
    for path in Path().iterdir():
        with pytest.raises(InputError, match="y is a sparse matrix"):
            read_echo(path)
    savemat("both.mat", {"y": matrix, "dense": ECHO})
    np.testing.assert_array_equal(read_echo("both.mat"), ECHO)
    for options in ({"variable": "y"}, {"mask": "y"}):
        with pytest.raises(InputError, match="y is a sparse matrix"):
            read_recording("both.mat", **options)


def test_the_signature_takes_precedence_over_the_suffix():
    write_every_container()
    for name in ("plain.npy", "bundle.npz", "plain.h5"):
        for suffix in (".mat", ".npz", ".csv", ".unknown"):
            Path(f"renamed{suffix}").write_bytes(Path(name).read_bytes())
            np.testing.assert_array_equal(read_echo(f"renamed{suffix}"), ECHO)


@pytest.mark.parametrize(
    ("name", "cause"), [("echo.h5", "not an HDF5 file"), ("echo.bin", r'".bin" is none of \.mat')]
)
def test_content_without_a_signature_is_rejected_by_suffix(name, cause):
    Path(name).write_bytes(bytes(range(64)))
    with pytest.raises(InputError, match=cause):
        read_echo(name)
