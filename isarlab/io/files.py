"""Atomic file writes, and content hashes."""

import hashlib
import json
import os
import platform
import re
import secrets
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_HOST_ID = hashlib.sha256(platform.node().encode()).hexdigest()[:8]
_TEMPORARY_NAME = re.compile(r"\.(?P<pid>\d{1,9})\.(?P<host>[0-9a-f]{8})\.[0-9a-f]{8}\.isarlab\b")
# One day, far longer than any write: the age at which a temporary file counts as orphaned when
# its process cannot be queried.
_MAX_TEMPORARY_AGE_S = 86_400


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds.

    A file that is replaced keeps its mode and group. Temporary files that killed processes left
    in the directory are removed.
    """
    name = f".{os.getpid()}.{_HOST_ID}.{secrets.token_hex(4)}.isarlab{path.suffix}"
    temporary = path.with_name(name)
    try:
        _remove_orphaned_files(path.parent)
        if path.exists():
            # The new content is private until it has the permissions of the old.
            temporary.touch(mode=0o600)
        yield temporary
        # Otherwise a power failure can leave the new name on a file with unwritten blocks.
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        _copy_permissions(path, temporary)
        temporary.replace(path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _copy_permissions(source: Path, destination: Path) -> None:
    """Does nothing if `source` does not exist, or the file system has no permissions."""
    with suppress(OSError):
        status = source.stat()
        if status.st_gid != destination.stat().st_gid:
            with suppress(OSError):
                os.chown(destination, -1, status.st_gid)
        destination.chmod(stat.S_IMODE(status.st_mode))


def _remove_orphaned_files(directory: Path) -> None:
    for path in directory.glob(".*.isarlab*"):
        if not (owner := _TEMPORARY_NAME.match(path.name)):
            continue
        with suppress(OSError):
            if owner["host"] == _HOST_ID and os.name == "posix":
                is_orphaned = not _is_running(int(owner["pid"]))
            else:
                is_orphaned = time.time() - path.stat().st_mtime > _MAX_TEMPORARY_AGE_S
            if is_orphaned:
                path.unlink()


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # On POSIX, signal 0 only checks that the process exists.
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def remove_temporary_files(path: Path) -> None:
    """Remove the temporary files of `path`'s type, from any host. The caller must be the only
    process that writes to the directory."""
    for temporary in path.parent.glob(f".[0-9]*{path.suffix}"):
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8 and without newline translation."""
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: object) -> None:
    """Write `content` to `path` atomically, as indented JSON."""
    write_text(path, json.dumps(content, indent=2) + "\n")


def hash_files(files: Iterable[Path]) -> str:
    """16 hex digits of a SHA-256 over the files' contents in order, independent of their paths."""
    combined = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()[:16]
