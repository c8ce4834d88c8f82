import os
import stat
import subprocess
import sys

import pytest

from isarlab.io.files import write_atomically, write_text

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and process ids")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_replacing_a_file_preserves_the_mode(mode, tmp_path):
    path = tmp_path / "result.csv"
    path.write_text("old")
    path.chmod(mode)
    with write_atomically(path) as temporary:
        temporary.write_text("new")
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_a_new_file_has_the_default_mode(tmp_path):
    (tmp_path / "plain").write_text("")
    write_text(tmp_path / "atomic", "")
    assert (tmp_path / "atomic").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_the_next_write_removes_only_orphaned_temporary_files(tmp_path):
    program = """
import os, pathlib
from isarlab.io.files import write_atomically
with write_atomically(pathlib.Path("first.npz")) as temporary:
    temporary.write_text("partial")
    os._exit(0)
"""
    (tmp_path / ".1.notes.isarlab.npz").write_text("a user's file")
    with write_atomically(tmp_path / "running.npz") as temporary:
        temporary.write_text("in progress")
        subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
        assert len(list(tmp_path.iterdir())) == 3
        write_text(tmp_path / "second.csv", "")
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {".1.notes.isarlab.npz", "running.npz", "second.csv"}
