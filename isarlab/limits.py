"""Sizes above which input is rejected. Real recordings are a hundred times smaller."""

MAX_SAMPLES = 8192**2
"""Samples in one matrix, and pixels in one image."""

MAX_STORED_BYTES = 2**30 + 2**20
"""Total decompressed size of the variables that are read from one file."""

MAX_TEXT_BYTES = 2**28
"""Size of one text file."""
