"""The quadratic phase of a target whose rotation is wide or accelerates.

With τ from −1 to 1 over the recording, a scatterer r range cells from the target's center and at
Doppler f has the phase  2π f (τ + warp · τ²) + (common_rad + per_cell_rad · r) τ².
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from isarlab.motion.focus_metric import compute_sharpness
from isarlab.motion.range_cells import find_strongest_cells
from isarlab.signal.fourier import compress_doppler, compress_doppler_unshifted
from isarlab.signal.peaks import compute_circular_centroid, interpolate_peak
from isarlab.signal.phasors import make_phasor, remove_phase
from isarlab.signal.power import compute_power
from isarlab.signal.resampling import resample_matrix

# Range cells that the search reads, strongest first. Bounds the time.
_MAX_CELL_COUNT = 64
# Range cells that it reads at least, in a long recording.
_MIN_CELL_COUNT = 20
# Samples that it reads at most, down to that many cells.
_MAX_SAMPLE_COUNT = 2**18
# Pulses of the shortest central subaperture.
_MIN_SUBAPERTURE_LENGTH = 24
# At 0.5 the rotation stops at one end of the aperture.
_MAX_WARP = 0.45
# Nats of entropy by which the search from a short subaperture must be better.
_MIN_ENTROPY_GAIN = 0.03
# For each sweep: the steps to either side, and a step's radians at the subaperture's ends.
_SWEEPS = ((3, 0.8), (1, 0.3))
# The same, for the whole aperture.
_FULL_APERTURE_SWEEPS = (*_SWEEPS, (1, 0.15))
# Pixels per Doppler cell. On a coarser grid, a scatterer would gain by a shift onto a pixel.
_OVERSAMPLE = 2
# Nats per step from the current value, so that a tie leaves a coefficient unchanged.
_STEP_PENALTY = 1e-6
# Nats per squared step: the lower bound on the curvature of a sweep's peak.
_MIN_CURVATURE = 1e-5
# At the aperture's ends. It is 0.1 rad RMS, about the error of the estimate itself.
_NEGLIGIBLE_PHASE_RAD = 0.33

# Indices into a list of the coefficients.
_WARP = 0
_COMMON = 1
_PER_CELL = 2


@dataclass(frozen=True)
class QuadraticPhase:
    """The coefficients of the module's phase model.

    Attributes:
        warp: the rotation's acceleration. The rate at the ends is 1 ± 2 · warp times the mean.
        common_rad: the quadratic phase at the ends of the aperture, at the target's center.
        per_cell_rad: its change per range cell.
        range_offsets: r for each range cell, (range,).
    """

    warp: float
    common_rad: float
    per_cell_rad: float
    range_offsets: Tensor

    def compute_pulse_indices(self, pulse_count: int) -> Tensor:
        """Return the (pulse_count,) fractional pulse indices at equal steps of rotation angle."""
        return _invert_warp(self.warp, pulse_count, self.range_offsets.device)

    def remove_from(self, profiles: Tensor) -> Tensor:
        """Remove the quadratic phase from (…, range, pulses) `profiles`, which must already be
        resampled at `compute_pulse_indices`."""
        times = torch.linspace(-1, 1, profiles.shape[-1], device=profiles.device)
        end_phases = self.common_rad + self.per_cell_rad * self.range_offsets
        return profiles * make_phasor(-end_phases[:, None] * times.square())


@dataclass(frozen=True)
class _CoordinateSearch:
    """Coordinate ascent of the image's sharpness over the three coefficients.

    Attributes:
        rows: the searched range cells, (cells, pulses), centered in Doppler.
        range_offsets: r for each of them.
        sensitivities: for each coefficient, the typical phase in radians that a unit of it gives at
            the ends of the aperture.
        axes: the indices of the coefficients to search, in order.
    """

    rows: Tensor
    range_offsets: Tensor
    sensitivities: tuple[float, float, float]
    axes: tuple[int, ...]

    def search_subapertures(self, lengths: list[int]) -> tuple[list[float], float]:
        """Search central subapertures of these lengths in order, each from the previous result.

        Returns the coefficients and the sharpness of the last subaperture.
        """
        pulse_count = self.rows.shape[1]
        coefficients = [0.0, 0.0, 0.0]
        for length in lengths:
            fraction = length / pulse_count
            for step_count, step_rad in _FULL_APERTURE_SWEEPS if fraction == 1 else _SWEEPS:
                for axis in self.axes:
                    step = step_rad * (1 / self.sensitivities[axis] / fraction**2)
                    coefficients, sharpness = self._sweep_axis(
                        length, coefficients, axis, step_count, step
                    )
        return coefficients, sharpness

    def _sweep_axis(
        self, length: int, coefficients: list[float], axis: int, step_count: int, step: float
    ) -> tuple[list[float], float]:
        """Try `step_count` steps to either side along `axis`, and interpolate about the best."""
        trials = torch.tensor(coefficients).repeat(2 * step_count + 1, 1)
        trials[:, axis] += step * torch.arange(-step_count, step_count + 1)
        trials[:, _WARP].clamp_(-_MAX_WARP, _MAX_WARP)
        warps = trials[:, _WARP].tolist() if axis == _WARP else [coefficients[_WARP]]
        scores = self._score_trials(length, trials, warps).cpu().double()
        penalties = _STEP_PENALTY * torch.arange(-step_count, step_count + 1).abs()
        best = int((scores - penalties).argmax())
        is_clamped = axis == _WARP and abs(trials[best, _WARP]) + step > _MAX_WARP
        if 0 < best < 2 * step_count and not is_clamped:
            before, peak, after = scores[best - 1 : best + 2]
            offset = float(interpolate_peak(before, peak, after, _MIN_CURVATURE))
            trials[best, axis] += step * offset
        return trials[best].tolist(), float(scores[best])

    def _score_trials(self, length: int, trials: Tensor, warps: list[float]) -> Tensor:
        """Return the sharpness of the central `length` pulses for each of (count, 3) `trials`.

        `warps` holds their warps, or the single one that they share.
        """
        pulse_count, device = self.rows.shape[1], self.rows.device
        fraction, start = length / pulse_count, (pulse_count - length) // 2
        subaperture = self.rows[:, start : start + length]
        unwarped = [
            resample_matrix(subaperture, None, _invert_warp(warp * fraction, length, device))
            if warp
            else subaperture
            for warp in warps
        ]
        trials = trials.to(device)
        end_phases = trials[:, _COMMON, None] + trials[:, _PER_CELL, None] * self.range_offsets
        times = torch.linspace(-fraction, fraction, length, device=device)
        focused = torch.stack(unwarped) * make_phasor(-end_phases[..., None] * times.square())
        return compute_sharpness(compress_doppler_unshifted(focused, _OVERSAMPLE * length))


def fit_quadratic_phase(
    profiles: Tensor, *, warp: bool = True, is_nearly_focused: bool = False
) -> QuadraticPhase:
    """Find the coefficients whose removal gives the sharpest image.

    One search uses the whole aperture. A short central subaperture is nearly focused, so a second
    search starts there and doubles its length.

    Args:
        profiles: (range, pulses), with no missing pulses.
        warp: whether to estimate the warp. Otherwise it is 0.
        is_nearly_focused: omits the second search.
    """
    cell_count, pulse_count = profiles.shape
    energies = compute_power(profiles).sum(dim=1)
    range_center = compute_circular_centroid(energies - energies.min())
    cell_indices = torch.arange(cell_count, device=profiles.device)
    range_offsets = (cell_indices - range_center) % cell_count - cell_count // 2
    search_count = min(_MAX_CELL_COUNT, max(_MIN_CELL_COUNT, _MAX_SAMPLE_COUNT // pulse_count))
    cells = find_strongest_cells(profiles, search_count)
    # Weak cells are amplified: they often lie at the target's ends, which determine per_cell_rad.
    rows = profiles[cells] * (energies[cells, None] + 1e-30) ** -0.25

    doppler_powers = compute_power(compress_doppler(rows)).sum(dim=0)
    doppler_powers = doppler_powers - doppler_powers.min()
    doppler_center = float(compute_circular_centroid(doppler_powers))
    pulse_indices = torch.arange(pulse_count, device=profiles.device)
    doppler_offsets = (pulse_indices - doppler_center) % pulse_count - pulse_count // 2
    search = _CoordinateSearch(
        rows=remove_phase(rows, math.tau * doppler_center / pulse_count * pulse_indices),
        range_offsets=range_offsets[cells],
        sensitivities=(
            math.pi * _compute_spread(doppler_offsets, doppler_powers),
            1,
            _compute_spread(range_offsets[cells], energies[cells].sqrt()),
        ),
        axes=(_COMMON, _PER_CELL, _WARP) if warp else (_COMMON, _PER_CELL),
    )

    coefficients, sharpness = search.search_subapertures([pulse_count])
    if not is_nearly_focused:
        lengths = [pulse_count]
        while lengths[0] // 2 >= _MIN_SUBAPERTURE_LENGTH:
            lengths.insert(0, lengths[0] // 2)
        alternative, alternative_sharpness = search.search_subapertures(lengths)
        # A short subaperture hardly resolves a narrow target, and can lead to a local optimum.
        if alternative_sharpness > sharpness + _MIN_ENTROPY_GAIN:
            coefficients = alternative
    # The search removed the Doppler center. In `profiles`, the warp adds a quadratic phase to it.
    common_rad = coefficients[_COMMON] - math.pi * doppler_center * coefficients[_WARP]
    return QuadraticPhase(coefficients[_WARP], common_rad, coefficients[_PER_CELL], range_offsets)


def estimate_reference_phase(profiles: Tensor) -> Tensor:
    """Estimate the quadratic phase that remains at the center of the range window.

    A rotating target is in focus at one range only, which may be any range within it. The phase
    error is defined at the radar's reference range, so removing the result moves the focus as near
    to that range as the target's extent allows.

    Args:
        profiles: nearly focused, (range, pulses).

    Returns:
        Radians, (pulses,). It is reduced by `_NEGLIGIBLE_PHASE_RAD` at the ends, down to 0.
    """
    fit = fit_quadratic_phase(profiles, warp=False, is_nearly_focused=True)
    cells = find_strongest_cells(profiles, _MAX_CELL_COUNT)
    energies = compute_power(profiles[cells]).sum(dim=1)
    max_offset = _compute_spread(fit.range_offsets[cells], energies) / 2
    offset = fit.range_offsets[len(profiles) // 2].clamp(-max_offset, max_offset)
    times = torch.linspace(-1, 1, profiles.shape[1], device=profiles.device)
    end_phase = fit.common_rad + fit.per_cell_rad * offset
    return functional.softshrink(end_phase, _NEGLIGIBLE_PHASE_RAD) * times.square()


def _invert_warp(warp: float, pulse_count: int, device: torch.device) -> Tensor:
    """Solve angle = τ + warp (τ² − 1) for τ at equal angle steps, as fractional pulse indices."""
    angles = torch.linspace(-1, 1, pulse_count, device=device) + warp
    return (2 * angles / (1 + (1 + 4 * warp * angles).sqrt()) + 1) * (pulse_count - 1) / 2


def _compute_spread(offsets: Tensor, weights: Tensor) -> float:
    """Return the weighted RMS of `offsets`, in cells, plus one cell so that it is positive."""
    return float(((offsets.square() * weights).sum() / (weights.sum() + 1e-30)).sqrt()) + 1
