"""Exit status and output encoding of a command."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from isarlab.errors import USER_ERRORS, translate_memory_errors


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Exit with status 1 and a one-line message on any of `USER_ERRORS`, and with 130 on Ctrl-C.

    It also makes stdout escape the characters that its encoding lacks.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows has a code page, which lacks most of Unicode.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with translate_memory_errors():
            yield
    except USER_ERRORS as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
