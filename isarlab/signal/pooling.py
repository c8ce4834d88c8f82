"""Moving sums and means along the first axis."""

import torch
from torch import Tensor


def compute_moving_sum(rows: Tensor, radius: int) -> Tensor:
    """Sum each of `rows` with the `radius` rows to either side. The window is truncated at the
    ends, and the shape is unchanged."""
    if not radius:
        return rows
    totals = torch.cat([torch.zeros_like(rows[:1]), rows.cumsum(dim=0)])
    indices = torch.arange(len(rows), device=rows.device)
    starts, stops = (indices - radius).clamp_min(0), (indices + radius + 1).clamp_max(len(rows))
    return totals[stops] - totals[starts]


def compute_moving_mean(rows: Tensor, radius: int) -> Tensor:
    """Average the rows of a real matrix over the windows of `compute_moving_sum`."""
    counts = compute_moving_sum(torch.ones_like(rows[:, :1]), radius)
    # In single precision, one large row would cancel the precision of the small ones after it.
    return compute_moving_sum(rows.double(), radius).to(rows.dtype) / counts
