"""Model-order selection: which centers and which attributes the samples support.

A center or a group of attributes is kept if it lowers the cost by more than noise would at a fixed
false-alarm rate. Those thresholds are also the penalties by which two whole fits are compared.
"""

import math

import torch
from torch import Tensor

from isarlab.scatterers.fit import Fit
from isarlab.scatterers.model import (
    ATTRIBUTE_GROUPS,
    DOPPLER,
    FIRST_FADING,
    PARAMETER_COUNT,
)
from isarlab.scatterers.samples import Grid
from isarlab.signal.detection import compute_detection_threshold
from isarlab.signal.statistics import compute_gamma_quantile
from isarlab.solvers.normal_equations import invert_normal_matrix
from isarlab.solvers.pruning import prune_terms

# One-sided, in standard errors: a false-alarm rate of 10⁻⁴ in each test of attributes or motion.
_SIGNIFICANCE = 3.72
# Two centers that are closer count as one.
_MIN_DISTANCE_CELLS = 1 / 6
# The variance inflation of two points at `_MIN_DISTANCE_CELLS`. Centers that are more collinear can
# fit any echo with large amplitudes that cancel.
_MAX_VARIANCE_INFLATION = 12
# Work limit: Levenberg-Marquardt steps for a trial fit.
TRIAL_STEPS = 12
# In noise powers, the gain that ends those steps. It is far below any threshold.
TRIAL_TOLERANCE = 0.2


def compute_gain_threshold(parameter_count: int) -> float:
    """Return the gain, in noise powers, that `parameter_count` real parameters exceed on pure noise
    at the false-alarm rate of `_SIGNIFICANCE`."""
    return parameter_count / 2 * compute_gamma_quantile(parameter_count / 2, _SIGNIFICANCE)


def compute_center_threshold(grid: Grid) -> float:
    """Return the gain, in noise powers, that detects a center in any cell of `grid`."""
    return compute_detection_threshold(math.prod(grid.shape))


def _list_combinations() -> Tensor:
    """Free masks for every set of groups, from none. High orders of fading need the low ones."""
    masks = torch.zeros(2 ** len(ATTRIBUTE_GROUPS), PARAMETER_COUNT, dtype=torch.bool)
    for bit, group in enumerate(ATTRIBUTE_GROUPS):
        masks[:, group] = (torch.arange(len(masks))[:, None] >> bit & 1).bool()
    return masks[masks[:, FIRST_FADING] | ~masks[:, -1]]


_GROUP_THRESHOLDS = [compute_gain_threshold(len(group)) for group in ATTRIBUTE_GROUPS]
_COMBINATIONS = _list_combinations()


def compute_penalties(is_free: Tensor, grid: Grid) -> Tensor:
    """Return the sum of each center's threshold and those of its free attributes, in noise powers.

    `is_free` is (…, centers, PARAMETER_COUNT), and the result (…, centers).
    """
    has_groups = is_free[..., [group[0] for group in ATTRIBUTE_GROUPS]].double()
    return compute_center_threshold(grid) + has_groups @ has_groups.new_tensor(_GROUP_THRESHOLDS)


def score_attributes(fit: Fit, noise_powers: Tensor) -> tuple[Tensor, Tensor]:
    """Run a score test of each center's fixed attributes, against the (centers,) `noise_powers`.

    Returns the (centers,) gains predicted for each center's best set of groups, 0 where none is
    significant, and `centers.is_free` with those sets added.
    """
    is_free = fit.centers.is_free
    options = is_free | _COMBINATIONS.to(is_free.device)[:, None]
    blocks = fit.compute_diagonal_blocks(float(noise_powers.median()))
    identity = torch.eye(PARAMETER_COUNT).to(blocks)
    blocks = torch.where(options[..., None] & options[..., None, :], blocks, identity)
    gradients = torch.where(options, fit.gradients[:, :PARAMETER_COUNT], 0)
    steps = torch.linalg.solve_ex(blocks * (1 + 1e-9 * identity), gradients).result
    gains = (steps * gradients).sum(dim=2).nan_to_num(0)
    penalties = compute_penalties(options, fit.grid)
    best = (gains - penalties * noise_powers).argmax(dim=0)
    indices = torch.arange(len(best), device=best.device)
    return gains[best, indices] - gains[0], options[best, indices]


def prune_attributes(fit: Fit, noise_powers: Tensor) -> Fit:
    """Remove the groups of attributes that fail a Wald test against the (centers,) `noise_powers`.

    Every other free parameter may compensate. Returns the refined fit, or `fit` itself if no group
    fails or the refined cost rises by more than the groups' thresholds.
    """
    centers, is_free = fit.centers, fit.centers.is_free
    if not is_free[:, DOPPLER + 1 :].any():
        return fit
    noise_power = float(noise_powers.median())
    covariance = invert_normal_matrix(fit.compute_normal_equations(noise_power)[0]).double()
    is_kept, max_cost = is_free.clone(), fit.cost
    for group, threshold in zip(ATTRIBUTE_GROUPS, _GROUP_THRESHOLDS, strict=True):
        center_indices = is_free[:, group[0]].nonzero()
        indices = centers.flat_indices[center_indices, group]
        values = centers.parameters[center_indices, group]
        blocks = covariance[indices[:, :, None], indices[:, None]]
        losses = (torch.linalg.solve_ex(blocks, values).result * values).sum(dim=1)
        limits = threshold * noise_powers[center_indices[:, 0]]
        is_kept[center_indices[losses < limits], group] = False
        max_cost += float(limits[losses < limits].sum())
    is_kept[:, FIRST_FADING:] |= is_kept[:, -1:].clone()
    if torch.equal(is_kept, is_free):
        return fit
    pruned = fit.replace_centers(centers.replace_free_mask(is_kept))
    pruned = pruned.refine_parameters(noise_power, fit.limit_steps(TRIAL_STEPS), TRIAL_TOLERANCE)
    return pruned if pruned.cost < max_cost else fit


def prune_centers(fit: Fit, min_gains: Tensor) -> Fit:
    """Remove insignificant centers, and the weakest of those that are nearly collinear.

    A center is insignificant if its removal raises the cost by less than its element of the
    (centers,) `min_gains`, with the other amplitudes refitted. Returns `fit` itself if all remain.
    """
    gram, positions = fit.gram_matrix, fit.centers.positions
    amplitudes, energies = fit.centers.amplitudes.to(gram)[None], gram.diagonal().real
    is_close = torch.cdist(positions, positions) < _MIN_DISTANCE_CELLS

    def find_collinear(variances: Tensor, is_active: Tensor) -> Tensor:
        has_duplicate = is_close[:, is_active[0]].sum(dim=1) > 1
        return (variances * energies > _MAX_VARIANCE_INFLATION) | has_duplicate

    is_active = torch.ones_like(amplitudes, dtype=torch.bool)
    (amplitudes,), (is_kept,) = prune_terms(
        amplitudes, invert_normal_matrix(gram)[None], is_active, min_gains, find_collinear
    )
    if is_kept.all():
        return fit
    compensated = fit.centers.replace_amplitudes(amplitudes.to(torch.complex128))
    trials = (fit.replace_centers(centers[is_kept]) for centers in (compensated, fit.centers))
    return min(trials, key=lambda trial: trial.cost)


def compute_penalized_cost(fit: Fit, noise_power: float) -> float:
    """Return the cost plus all centers' penalties, which ranks fits of the same samples."""
    return fit.cost + noise_power * float(compute_penalties(fit.centers.is_free, fit.grid).sum())
