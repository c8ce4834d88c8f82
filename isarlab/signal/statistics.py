"""Order statistics and quantiles for tests against noise."""

from typing import TypeVar

from torch import Tensor
from torch.nn import functional

Real = TypeVar("Real", float, Tensor)

# A longer window is read at a stride, which hardly changes its median.
_MAX_WINDOW_SAMPLES = 64


def compute_gamma_quantile(sample_count: Real, deviations: float) -> Real:
    """Return a quantile of the mean of `sample_count` exponential powers of mean 1.

    Its tail probability is that of a normal value at `deviations` standard deviations, by the
    Wilson-Hilferty approximation. A tensor of counts gives a tensor of the same shape.
    """
    variance = 1 / (9 * sample_count)
    return (1 - variance + deviations * variance**0.5) ** 3


def compute_running_median(values: Tensor, radius: int) -> Tensor:
    """Return the median of (n,) `values` over `radius` elements to each side, as (n,).

    It keeps a monotonic trend or a step exactly, and removes peaks narrower than `radius`.
    """
    padded = functional.pad(values[None], (radius, radius), mode="replicate")[0]
    stride = max(1, 2 * radius // _MAX_WINDOW_SAMPLES)
    return padded.unfold(0, 2 * radius + 1, 1)[:, ::stride].median(dim=1).values


def find_kth_smallest(values: Tensor, rank: int) -> Tensor:
    """Return the `rank`-th smallest of each item of (batch, …) `values`, as (batch, 1, 1).

    `rank` counts from 1.
    """
    values = values.flatten(1)
    # On a GPU, `kthvalue` runs on one multiprocessor, and `sort` on all of them.
    selected = values.kthvalue(rank).values if values.is_cpu else values.sort().values[:, rank - 1]
    return selected.view(-1, 1, 1)
