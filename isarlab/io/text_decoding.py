"""Decoding of the text files that users supply: echoes, masks, scatterer lists and point clouds."""

import json
from pathlib import Path

from isarlab.io.errors import FormatError
from isarlab.limits import MAX_TEXT_BYTES


def decode_text(content: bytes) -> str:
    """Decode UTF-8, or the UTF-16 or UTF-32 that a byte-order mark declares.

    Invalid bytes become U+FFFD, which is harmless in a title and an error in a number.
    """
    return content.decode(json.detect_encoding(content), errors="replace")


def read_text(path: Path) -> str:
    """The file's decoded content. Raises `FormatError` if its size exceeds `MAX_TEXT_BYTES`."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise FormatError(f"it is larger than {MAX_TEXT_BYTES >> 20} MiB: save it as .mat or .npy")
    return decode_text(path.read_bytes())
