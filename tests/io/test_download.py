import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from isarlab.io.download import SOURCES


@pytest.fixture
def served_file(tmp_path, monkeypatch):
    """The `yak42` source, pointed at a file on a loopback server."""
    file = tmp_path / "served"
    file.write_bytes(b"echo")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url, digest = f"http://127.0.0.1:{server.server_port}/served", hashlib.sha256(b"echo")
    monkeypatch.setitem(
        SOURCES, "yak42", replace(SOURCES["yak42"], url=url, sha256=digest.hexdigest())
    )
    monkeypatch.setenv("ISARLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield file
    server.shutdown()
    server.server_close()


def test_a_download_is_cached_and_credited(served_file, cli, tmp_path):
    assert "rezarhp/2D-ADMM" in cli("fetch", "yak42")
    served_file.unlink()
    assert cli("fetch", "yak42").endswith(f"{tmp_path}/cache/Yak42.mat\n")


def test_a_mismatching_or_missing_download_is_not_cached(served_file, cli, tmp_path):
    served_file.write_bytes(b"other")
    with pytest.raises(SystemExit, match="SHA-256"):
        cli("fetch", "yak42")
    served_file.unlink()
    with pytest.raises(SystemExit, match=r"save http.* as .*cache/Yak42.mat"):
        cli("fetch", "yak42")
    assert not list((tmp_path / "cache").iterdir())


def test_the_pinned_hash_matches_the_recording(third_party):
    content = (third_party / "echoes/Yak42.mat").read_bytes()
    assert hashlib.sha256(content).hexdigest() == SOURCES["yak42"].sha256


def test_a_mismatching_cached_file_is_not_replaced(served_file, cli, tmp_path):
    (tmp_path / "cache").mkdir()
    (cached_path := tmp_path / "cache/Yak42.mat").write_bytes(b"edited")
    with pytest.raises(SystemExit, match=hashlib.sha256(b"edited").hexdigest()):
        cli("fetch", "yak42")
    assert cached_path.read_bytes() == b"edited"
