"""Positions of peaks and centroids, between samples."""

import math

import torch
from torch import Tensor

from isarlab.signal.phasors import make_phasor


def interpolate_peak(
    before: Tensor, peak: Tensor, after: Tensor, min_curvature: float = 1e-30
) -> Tensor:
    """Locate the maximum of the parabola through three consecutive samples, elementwise.

    Args:
        before, peak, after: real values at the offsets −1, 0 and 1.
        min_curvature: the lower bound on 2 · peak − before − after, which keeps the result of
            three equal values at 0.

    Returns:
        The offset from `peak` in samples, clamped to [−1, 1]. It lies in [−0.5, 0.5] where `peak`
        is the largest of the three.
    """
    curvature = (2 * peak - before - after).clamp_min(min_curvature)
    return (0.5 * (after - before) / curvature).clamp(-1, 1)


def compute_circular_centroid(weights: Tensor) -> Tensor:
    """Return the centroid of (…, n) nonnegative `weights` along their periodic last axis.

    The result has the shape (…), and is in samples from index n // 2, between −n / 2 and n / 2.
    """
    length = weights.shape[-1]
    angles = (torch.arange(length, device=weights.device) - length // 2) * (math.tau / length)
    return (weights * make_phasor(angles)).sum(dim=-1).angle() * length / math.tau


def wrap_offsets(offsets: Tensor, period: int) -> Tensor:
    """Return the equivalent `offsets` in [−period / 2, period / 2), on an axis with that period."""
    return (offsets + period / 2) % period - period / 2
