"""Errors from the file parsers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from isarlab.errors import InputError


class FormatError(ValueError):
    """The reason why a file cannot be read. The message follows "PATH cannot be read: "."""


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise any failure to read `path` as a one-line `InputError` that names it."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Third-party parsers do not document their exceptions.
        reason = " ".join(str(error).split())
        if isinstance(error, OSError) and error.strerror and error.filename:
            reason = error.strerror
        elif not isinstance(error, FormatError):
            reason = f"it is truncated or damaged ({reason[:120] or type(error).__name__})"
        reason = "".join(character if character.isprintable() else "?" for character in reason)
        raise InputError(f"{path} cannot be read: {reason}") from error
