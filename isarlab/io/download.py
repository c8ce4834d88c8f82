"""Download of public recordings from pinned sources into the user's cache."""

import hashlib
import http.client
import os
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from isarlab.errors import InputError
from isarlab.io.files import write_atomically

_MAX_DOWNLOAD_BYTES = 2**26
_TIMEOUT_S = 30


@dataclass(frozen=True)
class DownloadSource:
    """A file's name in the cache, its `url`, its `sha256` in hex, and its `origin` as a credit."""

    file_name: str
    url: str
    sha256: str
    origin: str


SOURCES = {
    "yak42": DownloadSource(
        "Yak42.mat",
        "https://raw.githubusercontent.com/rezarhp/2D-ADMM/"
        "a1982188a1708e3bffe8a9644d5f6c543f09bd06/2D_ADMM_Codes/Yak42.mat",
        "b218ac73847deccb58622f5a8b5067b93d848a6941081e2feeab697d0d1e94f7",
        "a measured Yak-42 echo, published in github.com/rezarhp/2D-ADMM; its terms are theirs",
    )
}


def get_cache_directory() -> Path:
    """`ISARLAB_CACHE`, or else `isarlab` under `XDG_CACHE_HOME` or `~/.cache`. It may not exist."""
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("ISARLAB_CACHE") or Path(base) / "isarlab").expanduser().absolute()


def download_to_cache(source: DownloadSource) -> Path:
    """The path of `source` in the cache, after downloading it if it is absent.

    Raises `InputError` if the download fails or a SHA-256 differs. A mismatching download is not
    stored, and a mismatching cached file is not replaced.
    """
    path = get_cache_directory() / source.file_name
    if path.exists():
        _verify_hash(path.read_bytes(), source, str(path), "move or delete it")
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with urllib.request.urlopen(source.url, timeout=_TIMEOUT_S) as response:
            content = response.read(_MAX_DOWNLOAD_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"cannot download ({error}): save {source.url} as {path}") from None
    _verify_hash(content, source, source.url, "nothing was stored")
    with write_atomically(path) as temporary:
        temporary.write_bytes(content)
    return path


def _verify_hash(content: bytes, source: DownloadSource, location: str, advice: str) -> None:
    if (actual := hashlib.sha256(content).hexdigest()) != source.sha256:
        raise InputError(
            f"{location} has the SHA-256 {actual}, where {source.sha256} is expected: {advice}"
        )
