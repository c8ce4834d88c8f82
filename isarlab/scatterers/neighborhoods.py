"""The choice between close ideal points and one scattering center with attributes.

Either can imitate the other. A greedy search can end on the wrong one, and they are separate local
minima, so each neighborhood of more than one ideal point is fitted again from other starts.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from isarlab.scatterers.chirp_search import match_chirps
from isarlab.scatterers.fit import SMALL_FIT_SIZE, Fit
from isarlab.scatterers.model import DOPPLER, FIRST_FADING, SLOPE, Centers
from isarlab.scatterers.residual_image import ResidualImage
from isarlab.scatterers.selection import (
    TRIAL_STEPS,
    TRIAL_TOLERANCE,
    compute_center_threshold,
    compute_gain_threshold,
    compute_penalized_cost,
    prune_attributes,
    prune_centers,
    score_attributes,
)
from isarlab.signal.power import compute_power

# In range and Doppler cells: how far the attributes can spread one center's image.
_RADII = (1.5, 4)
# Work limit: the neighborhoods that are refitted, in descending order of their number of centers.
_MAX_TRIALS = 7
# Work limit: the centers with attributes in one alternative fit.
_MAX_REBUILT_CENTERS = 2


def find_neighbors(centers: Centers) -> Tensor:
    """Return a (centers, centers) mask of the pairs in one neighborhood, diagonal included."""
    scaled = centers.positions / centers.motion.new_tensor(_RADII)
    return torch.cdist(scaled, scaled) < 1


def refit_neighborhoods(fit: Fit, image: ResidualImage) -> Fit:
    """Return `fit` with each neighborhood replaced by its fit of lowest penalized cost.

    `image` is `ResidualImage(fit)`, and gives the local noise power.
    """
    radii = fit.centers.motion.new_tensor(_RADII)
    tried_positions = fit.centers.positions[:0]
    for _ in range(_MAX_TRIALS if len(fit.centers) else 0):
        centers, scaled = fit.centers, fit.centers.positions / radii
        is_neighbor = find_neighbors(centers)
        is_untried = (torch.cdist(scaled, tried_positions / radii) >= 1).all(dim=1)
        has_alternatives = is_neighbor.double() @ centers.is_free.sum(dim=1).double() > DOPPLER + 1
        levels = image.compute_local_means(centers.positions) / image.noise_power
        priorities = is_neighbor.sum(dim=1) + levels / (1 + levels)
        priorities = torch.where(is_untried & has_alternatives, priorities, 0)
        if not priorities.max() > 0:
            break
        index = int(priorities.argmax())
        position, is_selected = centers.positions[index, None], is_neighbor[index]
        noise_power = float(image.compute_local_noise(position))
        current = fit.isolate_centers(is_selected).refine_parameters(
            noise_power, TRIAL_STEPS, TRIAL_TOLERANCE
        )
        trials = [current, *_generate_alternatives(current, noise_power)]
        fits = [fit.replace_centers(centers[~is_selected] + trial.centers) for trial in trials]
        energies = compute_power(centers.amplitudes)
        if fit.free_motion and 2 * energies[is_selected].sum() > energies.sum():
            # This neighborhood determines the motion, which has adapted to its current centers.
            trials = fits = [
                trial.refine_parameters(noise_power, TRIAL_STEPS, TRIAL_TOLERANCE) for trial in fits
            ]
        costs = [compute_penalized_cost(trial, noise_power) for trial in trials]
        if min(costs) < costs[0] - noise_power:
            fit = fits[costs.index(min(costs))]
        if len(fit.centers) >= len(centers):
            tried_positions = torch.cat([tried_positions, position])
    return fit


def measure_ambiguities(fit: Fit, image: ResidualImage) -> Tensor:
    """How far each center's R and D would move if it were two points: (centers, 2), in cells.

    It is zero where the samples rule that out. Two close points in phase can have almost exactly
    the echo of one that fades.
    """
    centers, distances = fit.centers, torch.zeros_like(fit.centers.positions)
    if len(centers) > SMALL_FIT_SIZE:
        return distances
    noise_powers = image.compute_local_noise(centers.positions).tolist()
    # The echo of two points in phase is strongest between its nulls.
    for index in (centers.parameters[:, FIRST_FADING + 1] < 0).nonzero()[:, 0].tolist():
        single = fit.isolate_centers(torch.arange(len(centers), device=distances.device) == index)
        pair = _split_center(single, noise_powers[index])
        if (
            len(pair.centers)
            and pair.cost < single.cost + compute_gain_threshold(1) * noise_powers[index]
        ):
            distances[index] = (pair.centers.positions - single.centers.positions).abs().amax(dim=0)
    return distances


def _generate_alternatives(current: Fit, noise_power: float) -> Iterator[Fit]:
    """Yield fits of fewer centers with attributes, and of as many or more ideal points."""
    centers = current.centers[compute_power(current.centers.amplitudes).argsort(descending=True)]
    points = Centers.from_positions(centers.positions, centers.motion)
    trial = current.replace_centers(centers[:0])
    for _ in range(min(len(centers) - 1, _MAX_REBUILT_CENTERS)):
        matched, ratios = match_chirps(trial, points, 1)
        gains = ratios * compute_power(
            Fit(trial.residual, trial.grid, points).correlations[0].sum(dim=0)
        )
        trial = trial.replace_centers(trial.centers + matched[gains.argmax()[None]])
        trial = _add_attributes(trial.refit_amplitudes(0), noise_power)
        yield trial
        if len(trial.centers) == 1:
            yield _split_center(trial, noise_power)
    if len(centers) > 2:
        yield _add_attributes(
            _fit_points(current, centers.positions[:-1], noise_power), noise_power
        )
    if centers.is_free[:, DOPPLER + 1 :].any():
        yield _split_center(current.replace_centers(centers), noise_power)
        if len(centers) > 1:
            yield _fit_points(current, centers.positions, noise_power)


def _split_center(fit: Fit, noise_power: float) -> Fit:
    """Fit ideal points, with two in place of the first center that has attributes."""
    centers = fit.centers
    has_attributes = centers.is_free[:, DOPPLER + 1 :]
    index = int(has_attributes.any(dim=1).byte().argmax())
    # Two points in range imitate a spectral slope, and two in Doppler any other attribute.
    is_range_split = has_attributes[index].sum() == centers.is_free[index, SLOPE].long()
    offset = centers.motion.new_tensor([1 / 3, 0] if is_range_split else [0, 1 / 3])
    positions = torch.cat([centers.positions, centers.positions[index, None] + offset])
    positions[index] -= offset
    return _fit_points(fit, positions, noise_power)


def _fit_points(fit: Fit, positions: Tensor, noise_power: float) -> Fit:
    """Replace the centers by ideal points at (points, 2) `positions`, refine them and prune."""
    fit = fit.replace_centers(Centers.from_positions(positions, fit.centers.motion))
    fit = fit.refit_amplitudes(0).refine_parameters(noise_power, TRIAL_STEPS, TRIAL_TOLERANCE)
    min_gain = compute_center_threshold(fit.grid) * noise_power
    return prune_centers(fit, positions.new_full((len(positions),), min_gain))


def _add_attributes(fit: Fit, noise_power: float) -> Fit:
    """Free and refine attributes until no score test is significant, and then prune them."""
    noise_powers = fit.centers.motion.new_full((len(fit.centers),), noise_power)
    while len(fit.centers):
        gains, is_free = score_attributes(fit, noise_powers)
        fit = fit.replace_free_parameters(is_free, ())
        fit = fit.refine_parameters(noise_power, TRIAL_STEPS, TRIAL_TOLERANCE)
        if not gains.any():
            break
    return prune_attributes(fit, noise_powers)
