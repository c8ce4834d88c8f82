"""Greedy extraction of scattering centers, and of the motion that they share."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from isarlab.physics.gaps import GapStructure
from isarlab.scatterers.chirp_search import match_chirps
from isarlab.scatterers.fit import SMALL_FIT_SIZE, Fit
from isarlab.scatterers.grating_lobes import resolve_grating_lobes
from isarlab.scatterers.model import CHIRP, COMMON, CURVATURE, MOTION_COUNT, WARP, Centers
from isarlab.scatterers.neighborhoods import find_neighbors, refit_neighborhoods
from isarlab.scatterers.noise import compute_unexplained_fraction, estimate_weights
from isarlab.scatterers.residual_image import WINDOW_CELL_COUNT, ResidualImage
from isarlab.scatterers.selection import (
    compute_center_threshold,
    compute_gain_threshold,
    prune_attributes,
    prune_centers,
    score_attributes,
)
from isarlab.scatterers.self_calibration import refit_pulse_errors, refit_receiver_gains
from isarlab.scatterers.uncertainty import MAX_UNEXPLAINED_FRACTION, compute_standard_errors
from isarlab.signal.power import compute_power
from isarlab.solvers.normal_equations import solve_normal_equations

MAX_CENTERS = 400
# Complex samples for each center, which has at least four real parameters.
_MIN_SAMPLES_PER_CENTER = 12
# Work limit: rounds of adding, refining and pruning.
_MAX_ROUNDS = 14
# Work limit: Levenberg-Marquardt steps in one round.
_ROUND_STEPS = 12
# In noise powers: a step that gains less ends a round's refinement.
_ROUND_TOLERANCE = 0.3
# In noise powers: a step that gains less ends the final refinement.
_FINAL_TOLERANCE = 0.02
# A round accepts gains down to this fraction of its highest, which is above a sinc's sidelobes.
_MIN_GAIN_FRACTION = 0.1
# A peak must have this many times the power of its surroundings, or of what stronger peaks leak
# into it. Speckle exceeds that in 5% of its cells.
_MIN_PEAK_RATIO = 3
# A fitted center must have this many times the power of the residual around it. Speckle exceeds
# that in one window of a hundred.
_MIN_CENTER_RATIO = 8.4
# Above this many centers, `_MIN_PROGRESS_FRACTION` applies.
_LARGE_FIT_SIZE = 100
# A round must remove this fraction of the cost above the noise. Rounds on true points remove nearly
# `1 - _MIN_GAIN_FRACTION` of it.
_MIN_PROGRESS_FRACTION = 0.5
# Two points, whatever their phases, give a chirp under twice the power of the stronger.
_MIN_CHIRP_RATIO = 2
_ALL_MOTION = tuple(range(MOTION_COUNT))


class ScattererExtractor:
    """Adds centers at the peaks of the residual's image, and refines all of them together.

    Args:
        gaps: the structure of the recording's mask.
        has_pulse_errors: each pulse was given its own phase or shift, whose errors are fitted too.
        dynamic_range_db: how far below the strongest center the search goes.
    """

    def __init__(self, gaps: GapStructure, has_pulse_errors: bool, dynamic_range_db: float) -> None:
        self.gaps, self.has_pulse_errors = gaps, has_pulse_errors
        self.min_power_ratio = 10 ** (-dynamic_range_db / 10)

    def extract_centers(self, initial: Fit) -> tuple[Fit, ResidualImage]:
        """Return the final fit and the image of its residual.

        `initial` holds the samples and the initial motion, as from `create_empty_fit`.
        """
        fit, image = self.grow_fit(initial, MAX_CENTERS)
        if not len(fit.centers):
            return fit, image
        is_explained = compute_unexplained_fraction(fit) <= MAX_UNEXPLAINED_FRACTION
        if is_explained and _is_interpolation(fit, image):
            fit, image = self.grow_fit(initial, SMALL_FIT_SIZE)
            is_explained = False
        if is_explained:
            # Only a residual that is free of the target's sidelobes shows the noise.
            fit = replace(fit, grid=estimate_weights(fit))
            image = ResidualImage(fit)
        if self.gaps.structured:
            fit = resolve_grating_lobes(fit, self.gaps, image.noise_power)
            image = ResidualImage(fit)
        if len(fit.centers) <= SMALL_FIT_SIZE:
            fit = refit_neighborhoods(fit, image)
            fit = self._refine_fit(fit, image.noise_power, _ROUND_TOLERANCE)
            fit, image = self.grow_fit(fit, SMALL_FIT_SIZE)
        return self._finalize_fit(fit, image)

    def grow_fit(self, fit: Fit, max_centers: int) -> tuple[Fit, ResidualImage]:
        """Add centers, up to `max_centers`, and attributes in rounds, until none is significant.

        Returns the fit, not yet converged, and the image of its residual.
        """
        image = ResidualImage(fit)
        for _ in range(_MAX_ROUNDS):
            previous, noise_power = fit, image.noise_power
            if (fit := self._extend_fit(fit, image, max_centers)) is previous:
                break
            fit = fit.refine_parameters(
                noise_power, fit.limit_steps(_ROUND_STEPS), _ROUND_TOLERANCE
            )
            fit = refit_receiver_gains(fit, noise_power)
            if self.has_pulse_errors:
                fit = self._refine_fit(fit, noise_power, _ROUND_TOLERANCE)
            pruned, image = fit, ResidualImage(fit)
            if len(fit.centers) <= SMALL_FIT_SIZE:
                pruned = prune_attributes(fit, image.compute_local_noise(fit.centers.positions))
            min_gains = self._compute_min_gains(
                pruned, image, pruned.centers.positions, _MIN_CENTER_RATIO
            )
            if (pruned := prune_centers(pruned, min_gains)) is not fit:
                step_count = _ROUND_STEPS if len(pruned.centers) <= SMALL_FIT_SIZE else 0
                fit = pruned.refine_parameters(noise_power, step_count, _ROUND_TOLERANCE)
                image = ResidualImage(fit)
            min_progress = float(min_gains.min())
            if len(fit.centers) > _LARGE_FIT_SIZE:
                excess = previous.cost - image.noise_power * fit.grid.sample_count
                min_progress = max(min_progress, _MIN_PROGRESS_FRACTION * excess)
            if previous.cost - fit.cost < min_progress and fit.free_motion == previous.free_motion:
                break
        return fit, image

    def _finalize_fit(self, fit: Fit, image: ResidualImage) -> tuple[Fit, ResidualImage]:
        """Test every parameter against the final noise, and converge."""
        if len(fit.centers) <= SMALL_FIT_SIZE:
            if fit.centers.is_free[:, CHIRP].any():
                fit = _merge_chirps_into_motion(fit, image.noise_power)
            fit = prune_attributes(fit, image.compute_local_noise(fit.centers.positions))
        min_gains = torch.maximum(
            compute_center_threshold(fit.grid) * image.get_row_noise(fit.centers.positions),
            _MIN_CENTER_RATIO * image.compute_local_means(fit.centers.positions),
        )
        fit = _free_common_attributes(prune_centers(fit, min_gains))
        fit = self._refine_fit(fit, image.noise_power, _FINAL_TOLERANCE)
        # The final steps can bring two centers together.
        if (merged := prune_centers(fit, image.get_row_noise(fit.centers.positions))) is not fit:
            fit = self._refine_fit(merged, image.noise_power, _FINAL_TOLERANCE)
        return fit, ResidualImage(fit)

    def _refine_fit(self, fit: Fit, noise_power: float, tolerance: float) -> Fit:
        if self.has_pulse_errors and len(fit.centers):
            if len(fit.centers) <= SMALL_FIT_SIZE:
                fit = refit_pulse_errors(fit).refine_parameters(noise_power, 1, tolerance)
            fit = refit_pulse_errors(fit)
        return fit.refine_parameters(noise_power, fit.limit_steps(_ROUND_STEPS), tolerance)

    def _compute_gain_floor(self, fit: Fit, image: ResidualImage) -> float:
        """Return the gain below which no center is added at any position."""
        max_energy = 0.0
        if len(fit.centers):
            energies = compute_power(fit.centers.amplitudes) * fit.gram_matrix.diagonal().real
            max_energy = float(energies.max())
        min_noise_power = float(image.row_noise.min())
        return max(
            compute_center_threshold(fit.grid) * min_noise_power, self.min_power_ratio * max_energy
        )

    def _compute_min_gains(
        self, fit: Fit, image: ResidualImage, positions: Tensor, local_ratio: float
    ) -> Tensor:
        """The gain that a center needs at each position while others are still missing.

        Gaps spread the missing centers over their range cell, where they raise the noise estimate.
        """
        missing_fraction = 1 - fit.grid.sample_count / math.prod(fit.grid.shape)
        row_noise = image.get_row_noise(positions)
        local_means = image.compute_local_means(positions)
        aliasing = missing_fraction * image.compute_row_means(positions)
        noise = torch.maximum(row_noise - aliasing, row_noise.clamp_max(image.noise_power))
        limits = torch.stack(
            [
                compute_center_threshold(fit.grid) * noise,
                # The highest peak that a noise floor gives in the whole image, on average.
                math.log(image.gains.numel()) * image.get_row_floor(positions),
                local_ratio * (local_means - aliasing),
                _MIN_PEAK_RATIO * local_means,
            ]
        )
        return limits.amax(dim=0).clamp_min(self._compute_gain_floor(fit, image))

    def _extend_fit(self, fit: Fit, image: ResidualImage, max_centers: int) -> Fit:
        """Add the centers and attributes with the highest gains. With none, return `fit` itself."""
        centers = fit.centers
        capacity = min(max_centers, fit.grid.sample_count // _MIN_SAMPLES_PER_CENTER + 1)
        floor = self._compute_gain_floor(fit, image)
        positions, gains = image.find_peaks(floor, 4 * MAX_CENTERS, self.gaps)
        is_peak = gains > self._compute_min_gains(fit, image, positions, _MIN_PEAK_RATIO)
        positions, gains = positions[is_peak], gains[is_peak]
        max_gain = float(gains[0]) if len(gains) else 0.0
        attributed, attribute_gains = centers[:0], gains[:0]
        if len(centers):
            min_gain = max(max_gain, compute_gain_threshold(MOTION_COUNT) * image.noise_power)
            if not fit.free_motion and _score_motion(fit, image.noise_power) > min_gain:
                return fit.replace_free_parameters(centers.is_free, _ALL_MOTION)
            scores, is_free = score_attributes(fit, image.compute_local_noise(centers.positions))
            # A neighbor that is still missing looks like an attribute too, but then that attribute
            # explains less than the neighbor's own peak, or little of the residual around it.
            threshold = compute_center_threshold(fit.grid)
            peak_gains = image.get_windows(centers.positions, (1, 1)).amax(dim=(1, 2))
            remaining_means = (
                image.compute_local_means(centers.positions) - scores / WINDOW_CELL_COUNT
            )
            limits = torch.maximum(peak_gains, threshold * remaining_means).clamp_min(
                floor / threshold
            )
            scores = torch.where(scores > limits, scores, 0)
            max_gain = max(max_gain, float(scores.max()))
            is_freed = scores > _MIN_GAIN_FRACTION * max_gain
            centers = centers.replace_free_mask(
                torch.where(is_freed[:, None], is_free, centers.is_free)
            )
            attributed, attribute_gains = centers[is_freed], scores[is_freed].float()
        is_high = gains > _MIN_GAIN_FRACTION * max_gain
        points, gains = Centers.from_positions(positions[is_high], centers.motion), gains[is_high]
        if len(points):
            points, ratios = match_chirps(fit, points, _MIN_CHIRP_RATIO)
            gains, order = (gains * ratios).sort(descending=True)
            points = _reject_leakage(fit, points[order], gains, attributed, attribute_gains)
            points = points[: max(0, capacity - len(centers))]
        if not len(points) + len(attributed):
            return fit
        return fit.replace_centers(centers + points).refit_amplitudes()


def _is_interpolation(fit: Fit, image: ResidualImage) -> bool:
    """Whether many centers reproduce the echo although most of their amplitudes are undetermined.

    Enough centers can interpolate any echo, such as a rotor's, without representing scatterers.
    """
    if len(fit.centers) <= SMALL_FIT_SIZE:
        return False
    relative_error = float(compute_standard_errors(fit, image)[0].median())
    return 2 * compute_center_threshold(fit.grid) * relative_error**2 > 1


def _reject_leakage(
    fit: Fit, points: Centers, gains: Tensor, attributed: Centers, attribute_gains: Tensor
) -> Centers:
    """Drop the `points` that may be sidelobes or grating lobes of stronger ones, or the residual of
    a center in `attributed`, whose attributes are being freed. `gains` are in descending order."""
    correlations = fit.replace_centers(points).correlation_matrix.float()
    leakage = correlations.square().tril(-1) @ gains
    # An attribute's residual has twice the width of a point, and sidelobes that fall as 1/distance.
    distances = (points.positions[:, None] - attributed.positions).abs().float()
    leakage += (
        distances.square().clamp_min(1).prod(dim=2) * _MIN_PEAK_RATIO
    ).reciprocal() @ attribute_gains
    return points[gains > _MIN_PEAK_RATIO * leakage]


def _score_motion(fit: Fit, noise_power: float) -> float:
    """The gain that a score test predicts from freeing the motion.

    The phases in the strongest neighborhood are left out, since an unresolved point bends them too.
    """
    is_free, gains = fit.centers.is_free.clone(), []
    strongest_index = compute_power(fit.centers.amplitudes).argmax()
    is_free[find_neighbors(fit.centers)[strongest_index], CHIRP] = True
    for free_motion in ((), _ALL_MOTION):
        free = fit.replace_free_parameters(is_free, free_motion)
        normal, gradient = free.compute_normal_equations(noise_power)
        gains.append(float(gradient @ solve_normal_equations(normal, gradient)))
    return gains[1] - gains[0]


def _merge_chirps_into_motion(fit: Fit, noise_power: float) -> Fit:
    """Free the motion, and move into it the part of the centers' δ that rigid motion explains."""
    centers = fit.centers
    design = torch.cat([centers.positions, torch.ones_like(centers.positions[:, :1])], dim=1)
    weighted = design.T * compute_power(centers.amplitudes)
    step = solve_normal_equations(weighted @ design, weighted @ centers.parameters[:, CHIRP], 1e-6)
    parameters = centers.parameters.clone()
    is_free = centers.is_free.clone()
    motion = centers.motion.clone()
    parameters[:, CHIRP] -= design @ step
    is_free[:, CHIRP] = True
    motion[[CURVATURE, WARP, COMMON]] += step
    merged = Fit(fit.values, fit.grid, Centers(parameters, is_free, motion), _ALL_MOTION)
    merged = merged.refine_parameters(noise_power, fit.limit_steps(_ROUND_STEPS), _ROUND_TOLERANCE)
    if compute_unexplained_fraction(merged) < compute_unexplained_fraction(fit) / 2:
        return merged
    return fit.replace_free_parameters(centers.is_free, _ALL_MOTION)


def _free_common_attributes(fit: Fit) -> Fit:
    """Free for all centers the attributes that most of them have.

    In the others they are then likely just too small to detect, and would bias their neighbors.
    """
    is_free = fit.centers.is_free
    is_common = 2 * is_free.sum(dim=0) > len(is_free)
    return fit.replace_free_parameters(is_free | is_common, fit.free_motion)
