"""Damped solution of the normal equations of a batch of least-squares problems."""

import torch
from torch import Tensor

# Lower bound on the damping, in machine epsilons of the dtype.
_MIN_DAMPING_EPSILONS = 100


def solve_normal_equations(
    normal: Tensor, right_side: Tensor, damping: float = 0, ridge: Tensor | None = None
) -> Tensor:
    """Return the (…, n) solution x of (N + damping · diag(N)) x = right_side, N = normal + ridge I.

    For normal = JᴴJ and right_side = Jᴴr, x is the damped Gauss-Newton step. The result does not
    depend on the units of the unknowns, unless `ridge` is specified.

    Args:
        normal: Hermitian positive semidefinite, (…, n, n).
        right_side: (…, n).
        damping: Marquardt's, as a fraction of the diagonal.
        ridge: Levenberg's, in the units of `normal`. It broadcasts to (…, n).
    """
    if ridge is not None:
        normal = normal + ridge.expand(normal.shape[:-1]).diag_embed()
    lower, scales = _factor_matrix(normal, damping)
    return scales * torch.cholesky_solve((scales * right_side)[..., None], lower)[..., 0]


def invert_normal_matrix(normal: Tensor) -> Tensor:
    """Invert a positive semidefinite (…, n, n) matrix, regularized at its rounding error."""
    lower, scales = _factor_matrix(normal, 0)
    return scales[..., None] * torch.cholesky_inverse(lower) * scales[..., None, :]


def _factor_matrix(normal: Tensor, damping: float) -> tuple[Tensor, Tensor]:
    """Return the Cholesky factor of the damped matrix scaled to a unit diagonal, and the scales."""
    limits = torch.finfo(normal.dtype)
    scales = normal.diagonal(0, -2, -1).real.clamp_min(limits.tiny**0.5).rsqrt()
    scaled = normal * scales[..., None] * scales[..., None, :]
    damping = max(damping, _MIN_DAMPING_EPSILONS * limits.eps)
    scaled.diagonal(0, -2, -1).add_(damping)
    # Rounding can leave a matrix slightly indefinite. Only those that fail get more damping.
    while (factorization := torch.linalg.cholesky_ex(scaled)).info.any() and damping < 1:
        damping *= 10
        scaled.diagonal(0, -2, -1).add_(factorization.info.bool()[..., None], alpha=damping)
    return factorization.L, scales
