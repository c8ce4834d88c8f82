"""The learned shrinkage of 2D-ADN, S_PLF in its (16), which ADMM-Net also uses."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class PiecewiseLinear(nn.Module):
    """A piecewise-linear function with evenly spaced knots over [−1, 1], and slope 1 outside."""

    def forward(self, values: Tensor, heights: Tensor) -> Tensor:
        """Apply the function whose values at the knots are `heights`, (knot count,).

        `values` is (batch, ...). If it is complex, Re and Im are mapped separately.
        """
        knots = torch.linspace(-1, 1, len(heights), dtype=heights.dtype, device=heights.device)
        slopes = functional.pad(heights.diff() * (len(heights) - 1) / 2, (1, 1), value=1.0)
        intercepts = torch.cat([heights[:1] + 1, heights - slopes[1:] * knots])
        if not values.is_complex():
            return self.evaluate_segments(values, slopes, intercepts)
        parts = self.evaluate_segments(torch.view_as_real(values), slopes, intercepts)
        return torch.view_as_complex(parts)

    def evaluate_segments(self, values: Tensor, slopes: Tensor, intercepts: Tensor) -> Tensor:
        """Return slope · value + intercept, with the coefficients of each real value's segment."""
        indices = locate_segments(values, len(slopes))
        return slopes[indices] * values + intercepts[indices]


def locate_segments(values: Tensor, segment_count: int) -> Tensor:
    """Return the index of the segment in which each real value lies.

    The first segment ends at −1, the last starts at 1, and the others divide [−1, 1] evenly.
    NaN gets the index 0.
    """
    segments_per_unit = (segment_count - 2) / 2
    index_at_zero = values.new_full((), segments_per_unit + 1)
    positions = torch.add(index_at_zero, values.detach(), alpha=segments_per_unit)
    return positions.nan_to_num_().clamp_(0, segment_count - 1).long()
