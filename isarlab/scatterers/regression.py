"""Linear regression whose error comes from the scatter of the measurements."""

import math

import torch
from torch import Tensor

# The limits of the integration grid for s, as powers of ten.
_SCALE_EXPONENTS = (-6, 2)
# The same for τ² over the median stated variance.
_SHARED_EXPONENTS = (-3, 5)
_STEPS_PER_DECADE = 4
# With an unknown scale, the posterior variance is finite only beyond two degrees of freedom.
_MIN_DEGREES_OF_FREEDOM = 3
# Degrees of freedom of the Student's t distribution whose weights limit an outlier's influence.
_TAIL_DEGREES_OF_FREEDOM = 6
_REWEIGHTING_STEPS = 3


def fit_random_effects(
    design: Tensor, values: Tensor, variances: Tensor, has_known_scale: bool
) -> tuple[Tensor, Tensor]:
    """The posterior means and standard deviations of β in values = design · β + error.

    Each error has the variance s · variances + τ². Both s and τ have a log-uniform prior and are
    integrated out, so measurements that disagree, or are few, give a large standard deviation.

    Args:
        design: (measurements, coefficients).
        values, variances: (measurements,).
        has_known_scale: s is at least 1. Otherwise `variances` are only relative.

    Returns:
        Two (coefficients,) tensors. With too few measurements they are 0 and infinite.
    """
    count, coefficient_count = design.shape
    if count - coefficient_count < (1 if has_known_scale else _MIN_DEGREES_OF_FREEDOM):
        return design.new_zeros(coefficient_count), design.new_full((coefficient_count,), math.inf)

    def make_grid(first: int, last: int) -> Tensor:
        return torch.logspace(first, last, _STEPS_PER_DECADE * (last - first) + 1).to(design)

    scales = make_grid(0 if has_known_scale else _SCALE_EXPONENTS[0], _SCALE_EXPONENTS[1])
    shared = make_grid(*_SHARED_EXPONENTS) * variances.median()
    model_variances = (scales[:, None, None] * (variances + shared[:, None])).flatten(0, 1)
    factors = torch.ones_like(variances)
    for _ in range(_REWEIGHTING_STEPS):
        mean, std, mean_variances = _marginalize_variances(
            design, values, model_variances * factors
        )
        squares = (values - design @ mean).square() / mean_variances * factors
        factors = (1 + (squares - 1) / (_TAIL_DEGREES_OF_FREEDOM + 1)).clamp_min(1)
    return mean, std


def _marginalize_variances(
    design: Tensor, values: Tensor, model_variances: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """β's mean and standard deviation, and each measurement's variance, averaged over the rows of
    `model_variances` by their posterior probability."""
    weights = 1 / model_variances
    factors, failures = torch.linalg.cholesky_ex(design.T * weights[:, None] @ design)
    if failures.any():
        return torch.zeros_like(design[0]), torch.full_like(design[0], math.inf), model_variances[0]
    covariances = torch.cholesky_inverse(factors)
    means = (covariances @ (weights * values @ design)[..., None])[..., 0]
    squares = (weights * (values - means @ design.T).square()).sum(dim=1)
    log_determinants = 2 * factors.diagonal(0, 1, 2).log().sum(dim=1) - weights.log().sum(dim=1)
    posterior = (-(squares + log_determinants) / 2).softmax(dim=0)
    mean = posterior @ means
    return (
        mean,
        (posterior @ (covariances.diagonal(0, 1, 2) + (means - mean).square())).sqrt(),
        posterior @ model_variances,
    )
