"""Cholesky factors and their inverses for many small matrices, by recursive 2×2 blocks.

A batch of matrix products runs several times faster than a batch of LAPACK's factorizations.
"""

import torch
from torch import Tensor

# Matrices of up to this many rows are passed to LAPACK without splitting.
_MAX_DIRECT_SIZE = 32


def factor_cholesky(matrix: Tensor) -> Tensor:
    """Return the lower triangular L with L Lᴴ = matrix, for positive definite (batch, n, n).

    Definiteness is not checked, since that would synchronize a GPU with the host.
    """
    if (size := matrix.shape[1]) <= _MAX_DIRECT_SIZE:
        return torch.linalg.cholesky_ex(matrix).L
    half = size // 2
    top_left = factor_cholesky(matrix[:, :half, :half])
    top_right = torch.linalg.solve_triangular(top_left, matrix[:, :half, half:], upper=False)
    bottom_left = top_right.mH.resolve_conj()
    schur_complement = torch.baddbmm(matrix[:, half:, half:], bottom_left, top_right, alpha=-1)
    return _join_blocks(top_left, bottom_left, factor_cholesky(schur_complement))


def invert_lower_triangular(lower: Tensor) -> Tensor:
    """Return the inverse of each nonsingular lower triangular matrix of (batch, n, n)."""
    if (size := lower.shape[1]) <= _MAX_DIRECT_SIZE:
        return torch.linalg.solve_triangular(lower, torch.eye(size).to(lower), upper=False)
    half = size // 2
    top_left = invert_lower_triangular(lower[:, :half, :half])
    bottom_right = invert_lower_triangular(lower[:, half:, half:])
    bottom_left = (bottom_right @ (lower[:, half:, :half] @ top_left)).neg_()
    return _join_blocks(top_left, bottom_left, bottom_right)


def _join_blocks(top_left: Tensor, bottom_left: Tensor, bottom_right: Tensor) -> Tensor:
    """Return the block lower triangular matrix, in LAPACK's column-major order."""
    half, size = top_left.shape[1], top_left.shape[1] + bottom_right.shape[1]
    matrix = top_left.new_empty(len(top_left), size, size).mT
    matrix[:, :half, :half], matrix[:, :half, half:] = top_left, 0
    matrix[:, half:, :half], matrix[:, half:, half:] = bottom_left, bottom_right
    return matrix
