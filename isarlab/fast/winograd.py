"""A 3×3 convolution in half the multiplications or fewer, by Winograd's method along one axis.

Each run of pixels in a row is read as a polynomial and evaluated at a few points. There the
kernel's three columns collapse into one, and interpolation gives the run's outputs. Both
transforms are sparse matrices on pixels, which `embedding_bag` applies to all channels at once.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import torch
from numpy.polynomial.polynomial import polyfromroots, polyval
from torch import Tensor
from torch.nn import functional

from isarlab.fast.precision import has_cpu_feature

# More points save more work and amplify rounding more. These leave errors of 2e-6 and 6e-3, where
# the direct sum has 3e-7 and 3e-3. The transforms of the second set are exact in bfloat16.
_POINTS = {
    torch.float32: (0, 0.4, -0.4, 0.8, -0.8, 1.25, -1.25, 2.5, -2.5),
    torch.bfloat16: (0, 0.75, -0.75, 1.5, -1.5),
}
# With fewer input or output channels, the direct convolution is used.
_MIN_CHANNEL_COUNT = 48


def is_faster_than_direct(kernel: Tensor, dtype: torch.dtype) -> bool:
    """Return whether `Winograd` beats the direct convolution for this `kernel`, in `dtype`.

    It does on x86's vector units. A GPU's or a CPU's matrix units are limited by memory instead.
    """
    if not kernel.is_cpu or dtype not in _POINTS or min(kernel.shape[:2]) < _MIN_CHANNEL_COUNT:
        return False
    if dtype == torch.bfloat16:
        return has_cpu_feature("avx512_bf16") and not has_cpu_feature("amx_tile")
    return has_cpu_feature("avx2")


class Winograd:
    """`conv2d(features, kernel, bias, padding=1)`, channels-last and without gradients."""

    def __init__(self, kernel: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        _, to_points, _ = _make_transform_matrices(dtype)
        self.point_count = len(to_points)
        columns = torch.einsum("pk,oirk->poir", to_points.to(kernel.dtype), kernel)
        self.kernel = columns.flatten(0, 1)[..., None].to(dtype, memory_format=torch.channels_last)
        self.bias = None
        if bias is not None:
            self.bias = _compute_bias_weights(dtype).to(bias.dtype).outer(bias).flatten().to(dtype)

    def __call__(self, features: Tensor) -> Tensor:
        count, channels, rows, columns = features.shape
        evaluate, interpolate = _make_sparse_transforms(count * rows, columns, features.dtype)
        values = evaluate(features.permute(0, 2, 3, 1).reshape(-1, channels))
        values = values.view(count, rows, -1, self.point_count * channels).permute(0, 3, 1, 2)
        values = functional.conv2d(
            values, self.kernel, self.bias, padding=(1, 0), groups=self.point_count
        )
        pixels = interpolate(
            values.permute(0, 2, 3, 1).reshape(-1, len(self.kernel) // self.point_count)
        )
        return pixels.view(count, rows, columns, -1).permute(0, 3, 1, 2)


@cache
def _make_transform_matrices(dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Return the matrices from pixels to points, from kernel columns to points, and from points
    to outputs. The last point is ∞."""
    points = np.array(_POINTS[dtype])
    bases = [polyfromroots(np.delete(points, index)) for index in range(len(points))]
    pixels = np.vstack([np.pad(bases, ((0, 0), (0, 1))), polyfromroots(points)]).round(12)
    gains = np.array([polyval(*pair) for pair in zip(points, bases, strict=True)])
    kernel = np.vstack([np.vander(points, 3, increasing=True) / gains[:, None], [0, 0, 1]])
    run_length = len(points) - 1
    outputs = np.vstack([np.vander(points, run_length, increasing=True), np.eye(run_length)[-1]]).T
    return torch.tensor(pixels), torch.tensor(kernel), torch.tensor(outputs)


@cache
def _compute_bias_weights(dtype: torch.dtype) -> Tensor:
    """Return the values that interpolate to a run of ones, which is how a bias is added."""
    return torch.linalg.pinv(_make_transform_matrices(dtype)[2]).sum(dim=1)


@dataclass(frozen=True)
class _SparseMatrix:
    """A matrix in compressed sparse row format. Calling it multiplies a dense matrix by it."""

    starts: Tensor
    columns: Tensor
    values: Tensor

    def __call__(self, table: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.columns, table, self.starts, mode="sum", per_sample_weights=self.values
        )


@lru_cache(maxsize=16)
def _make_sparse_transforms(
    line_count: int, length: int, dtype: torch.dtype
) -> tuple[_SparseMatrix, _SparseMatrix]:
    """Return the evaluation and the interpolation matrix for `line_count` rows of pixels."""
    to_points, _, from_points = (matrix.to(dtype) for matrix in _make_transform_matrices(dtype))
    run_length, point_count = from_points.shape
    value_count = -(-length // run_length) * point_count
    return (
        _repeat_block(to_points, (value_count, length), run_length, -1, line_count),
        _repeat_block(from_points, (length, value_count), point_count, 0, line_count),
    )


def _repeat_block(
    block: Tensor, shape: tuple[int, int], column_step: int, first_column: int, line_count: int
) -> _SparseMatrix:
    """Return a block-diagonal matrix with `line_count` copies of a matrix of `shape`.

    That matrix stacks copies of `block`, the first at `first_column` and each further one
    `column_step` to the right. Entries outside it are dropped, which pads the input with zeros.
    """
    height, width = shape
    row = torch.arange(height, dtype=torch.int32)
    starts = row // len(block) * column_step + first_column
    columns = starts[:, None] + torch.arange(block.shape[1]).int()
    values = block[row % len(block)]
    is_stored = (values != 0) & (columns >= 0) & (columns < width)
    counts, line = is_stored.sum(dim=1), torch.arange(line_count, dtype=torch.int32)[:, None]
    return _SparseMatrix(
        (line * int(counts.sum()) + (counts.cumsum(dim=0) - counts).int()).flatten(),
        (line * width + columns[is_stored]).flatten(),
        values[is_stored].repeat(line_count),
    )
