"""Detection of receiver saturation."""

import torch
from torch import Tensor

_LIMIT_LEVEL = 0.9999  # of the largest value; parts above this lie at the limit
_NEAR_LIMIT_LEVEL = 0.9  # of the largest value; the limit must hold half of the parts above this
_MIN_CLIPPED_COUNT = 8  # real or imaginary parts
# A pure tone also has many samples at its largest value, but only a few distinct values.
_MIN_DISTINCT_COUNT = 64
_PROBE_COUNT = 4096  # nonzero parts among which the distinct values are counted


def measure_clipped_fraction(echo: Tensor) -> float:
    """The fraction of the nonzero real and imaginary parts of a complex `echo` that accumulate at
    its largest value, or 0 if there is no such accumulation."""
    parts = torch.view_as_real(echo).abs().flatten()
    limit = parts.max()
    clipped_count = int((parts >= _LIMIT_LEVEL * limit).count_nonzero())
    near_count = int((parts >= _NEAR_LIMIT_LEVEL * limit).count_nonzero())
    if (
        clipped_count < _MIN_CLIPPED_COUNT
        or 2 * clipped_count < near_count
        or len(parts[parts > 0][:_PROBE_COUNT].unique()) < _MIN_DISTINCT_COUNT
    ):
        return 0
    return clipped_count / int(parts.count_nonzero())
