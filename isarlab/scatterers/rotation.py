"""The angle through which a target has rotated, with its standard error.

Rotation through θ gives a scatterer r range cells from the axis the phase κ τ², for τ from −1 to 1,
with κ = 2π r · range cell · (θ / 2)² / λ. A change of rate adds to κ in proportion to Doppler. So κ
is measured on each scatterer and regressed on range and Doppler. Any other phase curvature,
such as a pitch or an unresolved neighbor, shows as scatter about that plane and widens the error.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from isarlab.motion.quadratic_phase import QuadraticPhase, fit_quadratic_phase
from isarlab.motion.state import CompensationState
from isarlab.physics.gaps import GapStructure
from isarlab.scatterers.extraction import ScattererExtractor
from isarlab.scatterers.fit import Fit
from isarlab.scatterers.initial_motion import convert_to_motion, create_empty_fit
from isarlab.scatterers.model import CHIRP, CURVATURE, WARP
from isarlab.scatterers.noise import SIGNIFICANCE
from isarlab.scatterers.phase_curvature import measure_peaks
from isarlab.scatterers.regression import fit_random_effects
from isarlab.scatterers.samples import prepare_samples
from isarlab.signal.detection import compute_detection_threshold
from isarlab.signal.fourier import compress_range
from isarlab.signal.resampling import resample_matrix
from isarlab.signal.windows import evaluate_hamming_window
from isarlab.solvers.normal_equations import invert_normal_matrix

# The lowest relative standard error that is stated. It covers the model's approximations.
_MIN_RELATIVE_ERROR = 0.006
# Above this relative standard error from the peaks, scattering centers are fitted too.
_TARGET_RELATIVE_ERROR = 0.03
# Above this relative standard error, the angle is withheld.
_MAX_RELATIVE_ERROR = 0.1
# As a fraction of the pulses. A model fills a longer gap as if the target had no quadratic phase.
_MAX_GAP_FRACTION = 1 / 12
# A phase P₃(τ) has the curvatures ±3.75 τ² in the two halves of the aperture.
_SUBAPERTURE_CURVATURE = 3.75
# The residual's energy over the noise's. Centers that leave more may be imitating a wrong motion.
_MAX_RESIDUAL_RATIO = 1.3
# Work limit of the fit of scattering centers.
_MAX_CENTERS = 250
# How far below the strongest center that fit searches.
_DYNAMIC_RANGE_DB = 40


@dataclass(frozen=True)
class Rotation:
    """The rotation during one recording. All fields are NaN if the echo does not determine it.

    Attributes:
        angle_rad, std_rad: the angle's magnitude and its standard error.
        rate_change: the rate at the last pulse minus that at the first, over the mean rate.
    """

    angle_rad: float = math.nan
    std_rad: float = math.nan
    rate_change: float = math.nan


@dataclass(frozen=True)
class _Curvature:
    """κ per range cell with its standard error, in radians, and `QuadraticPhase.warp`."""

    slope: float
    std: float
    warp: float

    @property
    def relative_angle_error(self) -> float:
        return self.std / (2 * abs(self.slope) + 1e-30)


def estimate_rotation(state: CompensationState, ungated_cell_count: int | None = None) -> Rotation:
    """Estimate the rotation of one recording after motion compensation.

    Args:
        state: its `radar` must not be None.
        ungated_cell_count: the range cells before a range gate, if one was applied.
    """
    source, radar = state.unresampled or state, state.radar
    assert radar is not None
    if not source.has_target:
        return Rotation()
    mask = source.aperture.mask[0]
    is_usable = _find_usable_pulses(mask.any(dim=0))
    # Range sidelobes would carry a scatterer's phase into other range cells: a Hamming window.
    positions = source.keystone.positions[:, None] / source.band.filled_fraction
    window = evaluate_hamming_window(positions)
    profiles = compress_range(
        source.keystone(source.combine_channels(source.filled_spectrum) * is_usable) * window
    )
    chirp = (
        state.chirp
        if state.chirp is not None and is_usable.all()
        else fit_quadratic_phase(profiles)
    )
    curvature, disagreement = _estimate_from_peaks(profiles, chirp)
    is_consistent = disagreement <= 2 * _MAX_RELATIVE_ERROR * abs(curvature.slope)
    if curvature.relative_angle_error > _TARGET_RELATIVE_ERROR and is_consistent:
        samples = prepare_samples(source.spectrum, mask, source.band, ungated_cell_count)
        extractor = ScattererExtractor(
            GapStructure.from_mask(mask), state.is_compensated, _DYNAMIC_RANGE_DB
        )
        initial = create_empty_fit(
            *samples, convert_to_motion(source.keystone.fractional_bandwidth, chirp)
        )
        curvature = min(curvature, _estimate_from_centers(extractor, initial), key=lambda c: c.std)
    curvature = replace(curvature, std=math.hypot(curvature.std, disagreement))
    error = math.hypot(curvature.relative_angle_error, _MIN_RELATIVE_ERROR)
    if not error <= _MAX_RELATIVE_ERROR:
        return Rotation()
    angle = 2 * math.sqrt(
        abs(curvature.slope) * radar.wavelength_m / (math.tau * radar.range_cell_m)
    )
    return Rotation(angle, error * angle, 4 * curvature.warp)


def _find_usable_pulses(is_received: Tensor) -> Tensor:
    """Return a (pulses,) mask that is false in each gap longer than `_MAX_GAP_FRACTION`."""
    indices = torch.arange(len(is_received), device=is_received.device)
    before = torch.where(is_received, indices, -1).cummax(0).values
    after = torch.where(is_received, indices, len(indices)).flip(0).cummin(0).values.flip(0)
    return after - before - 1 <= _MAX_GAP_FRACTION * len(indices)


def _estimate_from_peaks(profiles: Tensor, chirp: QuadraticPhase) -> tuple[_Curvature, float]:
    """The curvature from the image's peaks, and by how much parts of the aperture disagree on it.

    Rotation about a fixed axis has no cubic or quartic phase that grows with range.
    """
    focused = chirp.remove_from(
        resample_matrix(profiles, None, chirp.compute_pulse_indices(profiles.shape[1]))
    )
    peaks = measure_peaks(focused, compute_detection_threshold(focused.numel()))
    design = torch.stack(
        [peaks.ranges, math.pi * peaks.dopplers, torch.ones_like(peaks.ranges)], dim=1
    )
    peaks.coefficients[0] += chirp.per_cell_rad * chirp.range_offsets[peaks.rows]
    (means, stds), *higher_orders = (
        fit_random_effects(design, values, peaks.variances, has_known_scale=False)
        for values in peaks.coefficients
    )
    excess = [
        float(mean[0]) for mean, std in higher_orders if mean[0].abs() > SIGNIFICANCE * std[0]
    ]
    # Crowded peaks share their neighbors, so their errors are correlated.
    inflation = 1 + peaks.variances.nanmedian().nan_to_num(0)
    # τ spans one pulse less than the angle does.
    scale = (profiles.shape[1] / (profiles.shape[1] - 1)) ** 2
    slope, warp = float(means[0]), chirp.warp + float(means[1])
    curvature = _Curvature(scale * slope, scale * float(stds[0] * inflation), warp)
    return curvature, _SUBAPERTURE_CURVATURE * math.hypot(*excess)


def _estimate_from_centers(extractor: ScattererExtractor, initial: Fit) -> _Curvature:
    """The curvature from scattering centers, which separate neighbors that share a peak."""
    fit, image = extractor.grow_fit(initial, _MAX_CENTERS)
    centers, is_free = fit.centers, fit.centers.is_free.clone()
    if (
        not len(centers)
        or fit.cost > _MAX_RESIDUAL_RATIO * image.noise_power * fit.grid.sample_count
    ):
        return _Curvature(0, math.inf, 0)
    is_free[:, CHIRP] = True
    free = fit.replace_free_parameters(is_free, ())
    normal, gradient = free.compute_normal_equations(image.noise_power)
    inverse = invert_normal_matrix(normal).double()
    indices = free.centers.flat_indices[:, CHIRP]
    chirps = centers.parameters[:, CHIRP] + inverse[indices] @ gradient.double()
    stds = image.compute_local_noise(centers.positions).double().sqrt()
    variances, axes = torch.linalg.eigh(inverse[indices][:, indices] * stds * stds[:, None] / 2)
    design = torch.cat([centers.positions, torch.ones_like(chirps)[:, None]], dim=1)
    means, errors = fit_random_effects(
        axes.T @ design, axes.T @ chirps, variances, has_known_scale=True
    )
    curvature, warp = (centers.motion[[CURVATURE, WARP]] + means[:2]).tolist()
    return _Curvature(math.pi / 2 * curvature, math.pi / 2 * float(errors[0]), warp / 2)
