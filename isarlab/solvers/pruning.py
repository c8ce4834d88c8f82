"""Backward elimination of the terms of a batch of linear least-squares fits.

For coefficients a and C = (AᴴA)⁻¹, removing term k and refitting the others raises the squared
residual by |aₖ|² / Cₖₖ, and the new fit follows from a rank-one update:

    a ← a − C[:, k] aₖ / Cₖₖ,   C ← C − C[:, k] C[k, :] / Cₖₖ.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def prune_terms(
    coefficients: Tensor,
    covariance: Tensor,
    is_active: Tensor,
    min_gains: Tensor,
    find_redundant: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """Remove the least significant term of each fit, until all remaining terms are significant.

    Terms are removed one at a time, because each of two nearly collinear terms is insignificant
    while the other is present.

    Args:
        coefficients: a, complex (batch, terms).
        covariance: C, (batch, terms, terms).
        is_active: bool (batch, terms), the terms that each fit has at the start.
        min_gains: by how much a term must lower the squared residual. It broadcasts to `is_active`.
        find_redundant: maps the current diagonal of C and the current `is_active` to a mask of
            terms to remove whatever their gain, weakest first.

    Returns:
        The refitted coefficients and the mask of the remaining terms, each (batch, terms).
    """
    fit_indices = torch.arange(len(is_active), device=is_active.device)
    is_active = is_active.clone()
    for _ in range(is_active.shape[1]):
        variances = covariance.diagonal(0, 1, 2).real
        powers = coefficients.real.square() + coefficients.imag.square()
        ratios = (powers / variances / min_gains).double()
        if find_redundant is not None:
            ratios = torch.where(
                find_redundant(variances, is_active), ratios / (1 + ratios), ratios
            )
        min_ratios, term_indices = torch.where(is_active, ratios, torch.inf).min(dim=1)
        is_finished = min_ratios >= 1
        if is_finished.all():
            break
        weakest = fit_indices, term_indices
        column = covariance.mT[weakest] / covariance.diagonal(0, 1, 2)[weakest][:, None]
        column = torch.where(is_finished[:, None], 0, column)
        coefficients = coefficients - column * coefficients[weakest][:, None]
        covariance = covariance - column[..., None] * covariance[weakest][:, None]
        is_active[weakest] &= is_finished
    return coefficients, is_active
