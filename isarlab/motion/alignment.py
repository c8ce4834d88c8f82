"""Range alignment from the pulses' envelopes, to a fraction of a cell.

A path is the range shift of each received pulse, in cells. The smooth path is a polynomial, which
pools many pulses and so works at low SNR. The free path follows each pulse. The free path or the
zero path replaces the smooth one if it makes successive pulses significantly more coherent. All
correlations are circular, so a target may leave the range window and enter at its other end.

`envelopes` are the spectra of the pulses' magnitude profiles, (received pulses, harmonics). The
stationarity of a path is the fraction of their energy that lies in their mean once aligned.
"""

import math
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from isarlab.motion.frame_overlap import FrameOverlap
from isarlab.physics.band import Band
from isarlab.signal.fourier import compress_range
from isarlab.signal.peaks import compute_circular_centroid, interpolate_peak, wrap_offsets
from isarlab.signal.phasors import convert_cycles_to_radians, make_phasor, make_tones
from isarlab.signal.pooling import compute_moving_sum
from isarlab.signal.power import compute_energy, compute_power

# With fewer received pulses, the echo is left unchanged.
_MIN_PULSE_COUNT = 3
# Samples of a correlation per range cell, before its peak is interpolated.
_OVERSAMPLE = 4
# Candidate degrees of the smooth path.
_DEGREES = (1, 2, 3, 5, 8)
# Iterations of the free path, and of a reweighted fit.
_ITERATION_COUNT = 6
# Standard errors at which a gain in coherence is significant.
_SIGNIFICANCE = 3
# Times the median absolute residual: the scale of the Cauchy weights.
_OUTLIER_SCALE = 3
# In standard deviations of noise. On simulated aircraft, half the pulses under it misalign.
_MIN_MATCH = 4.4
# In standard deviations of noise. Above it, no simulated path gained from the low-SNR search.
_RELIABLE_MATCH = 6
# The quantile of the pulses' matches that must exceed `_RELIABLE_MATCH`.
_RELIABLE_QUANTILE = 0.1
# Ratio of stationarity at which the other order of the band replaces the assumed one.
_MIN_ORDER_GAIN = 1.01
# The fraction of the envelope's harmonics that carry the outline of a simulated aircraft.
_OUTLINE_BANDWIDTH = 0.08
# Per pulse: the forgetting factor of the tracker's template.
_TEMPLATE_DECAY = 0.85
# Pulses that are tracked against one template. Bounds the time.
_TRACKING_BLOCK_LENGTH = 4
# The number of blocks over the radius of the moving sum that smooths their drift.
_DRIFT_SMOOTHING_DIVISOR = 12


@dataclass(frozen=True)
class _Candidate:
    """A path and its scores.

    Attributes:
        path: range cells, (received pulses,).
        positions: the order of the band that the path assumes, from `Band.compute_positions`.
        stationarity: from `_measure_stationarity`.
        coherences: from `_measure_coherences`.
    """

    path: Tensor
    positions: Tensor
    stationarity: float
    coherences: Tensor


class _ChebyshevSeries:
    """Polynomial paths over `pulse_count` pulses, evaluated at the received `pulse_indices`."""

    def __init__(self, pulse_indices: Tensor, pulse_count: int) -> None:
        self.pulse_indices, self.pulse_count = pulse_indices, pulse_count
        self.degrees = torch.arange(max(_DEGREES) + 1, device=pulse_indices.device)
        self.basis = self.compute_basis(pulse_indices)

    def compute_basis(self, indices: Tensor) -> Tensor:
        """Evaluate each term at pulse `indices`, which may be fractional: (indices, terms)."""
        angles = torch.acos((2 * indices + 1) / self.pulse_count - 1)
        return torch.cos(self.degrees * angles[:, None])

    def compute_path(self, coefficients: Tensor) -> Tensor:
        """Map (…, terms) coefficients to (…, received pulses) paths."""
        return coefficients @ self.basis.T

    def fit_coefficients(self, indices: Tensor, values: Tensor, degrees: tuple[int, ...]) -> Tensor:
        """Fit `values` at pulse `indices` by least squares with Cauchy weights, once for each of
        `degrees`. Returns (len(degrees), terms), with zeros for the higher terms."""
        max_degrees = self.degrees.new_tensor(degrees).clamp_max(len(indices) - 1)
        is_used = self.degrees <= max_degrees[:, None]
        basis = self.compute_basis(indices).double() * is_used[:, None]
        values = values.double()[:, None]
        weighted, ridge = basis, 1e-9 * torch.eye(len(self.degrees)).to(basis)
        for _ in range(_ITERATION_COUNT):
            solution = torch.linalg.solve_ex(weighted.mT @ basis + ridge, weighted.mT @ values)[0]
            residual = (values - basis @ solution).abs()
            scale = _OUTLIER_SCALE * residual.median(dim=1, keepdim=True).values + 1e-3
            weighted = basis / (1 + (residual / scale).square())
        return solution[..., 0].float()


def estimate_alignment(
    spectrum: Tensor, received: Tensor, band: Band, overlap: FrameOverlap | None = None
) -> tuple[Tensor, Tensor]:
    """Estimate the range shift of each pulse.

    The first pulse shifts by whole cells only, and the aligned target is centered in range.

    Args:
        spectrum: zero-filled, (frequencies, pulses).
        received: bool (pulses,).
        band: the order of the frequency samples. If it is only assumed, both orders are tried.
        overlap: if given, the target keeps its range in the previous frame instead.

    Returns:
        The (frequencies, pulses) phasors by which to multiply `spectrum`, and the (pulses,) shifts
        that they remove, in range cells, with 0 at the missing pulses.
    """
    pulse_indices, zero_shifts = received.nonzero()[:, 0], torch.zeros_like(spectrum[0].real)
    if len(pulse_indices) < _MIN_PULSE_COUNT:
        return torch.ones_like(spectrum), zero_shifts
    series = _ChebyshevSeries(pulse_indices, len(received))
    best = _select_candidate(spectrum[:, pulse_indices].T, band, series)

    def make_shift_phasors(shifts: Tensor) -> Tensor:
        # Relative to the first sample, so that a whole-cell shift is a plain roll of the profile.
        cycles = (best.positions - best.positions[0])[:, None] * shifts
        return make_phasor(convert_cycles_to_radians(cycles))

    shifts = zero_shifts.index_copy(0, pulse_indices, best.path)
    energies = compute_energy(compress_range(spectrum * make_shift_phasors(shifts)))
    shifts = (shifts + compute_circular_centroid(energies - energies.min()).round()) * received
    if overlap is not None:
        shifts = (shifts + overlap.estimate_range_offset(shifts, received)) * received
    return make_shift_phasors(shifts), shifts


def _select_candidate(pulses: Tensor, band: Band, series: _ChebyshevSeries) -> _Candidate:
    """Choose the path and the order of the band, for (received pulses, frequencies) `pulses`."""
    assumed_order, *other_orders = band.compute_positions(pulses.shape[1], pulses.device)
    by_order = [_find_candidates(pulses, assumed_order, series)]
    for positions in other_orders:
        if _is_order_plausible(pulses[:, positions.argsort()], by_order[0]):
            by_order.append(_find_candidates(pulses, positions, series))
    if by_order[-1][0].stationarity > _MIN_ORDER_GAIN * by_order[0][0].stationarity:
        by_order.reverse()
    best, *candidates = chain.from_iterable(zip(*by_order, strict=True))
    for candidate in candidates:
        gains = candidate.coherences - best.coherences
        if gains.sum() > _SIGNIFICANCE * (gains - gains.mean()).norm():
            best = candidate
    return best


def _find_candidates(
    pulses: Tensor, positions: Tensor, series: _ChebyshevSeries
) -> list[_Candidate]:
    """Return the smooth path, the free path and the zero path, for one order of the band."""
    pulses, indices = pulses[:, positions.argsort()], series.pulse_indices
    envelopes = _compute_envelopes(pulses)
    tracked = _track_pulses(envelopes)
    smooth = _find_smooth_path(envelopes, series, tracked)
    free = _select_stationary_path(envelopes, smooth, tracked)
    for _ in range(_ITERATION_COUNT):
        free = free + _measure_offsets(envelopes, free)
    # A pulse follows the smooth path if its own match is weak, or if the median match is.
    fallback = smooth + (free - smooth).median()
    matches = _measure_matches(envelopes, free)
    free = torch.where(matches.minimum(matches.median()) < _MIN_MATCH, fallback, free)
    # A series of high degree is least accurate at its ends, so a parabola gives the first shift.
    first_third = slice(len(indices) // 3 + 1)
    parabola = series.fit_coefficients(indices[first_third], smooth[first_third], (2,))[0]
    first_shift = series.compute_basis(indices.new_zeros(1))[0] @ parabola
    # The zero path competes because interfering scatterers make a static envelope seem to drift.
    return [
        _Candidate(
            path,
            positions,
            float(_measure_stationarity(envelopes, path)),
            _measure_coherences(pulses, path),
        )
        for path in (smooth - first_shift, free - free[0], torch.zeros_like(free))
    ]


def _is_order_plausible(pulses: Tensor, candidates: list[_Candidate]) -> bool:
    """Test whether reordered `pulses` are more stationary or more coherent near the paths of the
    assumed order's `candidates`."""
    envelopes, smooth = _compute_envelopes(pulses), candidates[0]
    if _measure_stationarity(envelopes, smooth.path) > smooth.stationarity:
        return True
    path = max(candidates, key=lambda candidate: candidate.stationarity).path
    coherences = _measure_coherences(pulses, path + _measure_offsets(envelopes, path))
    return bool(coherences.sum() > max(candidate.coherences.sum() for candidate in candidates))


def _find_smooth_path(envelopes: Tensor, series: _ChebyshevSeries, tracked: Tensor) -> Tensor:
    """Fit a polynomial path, starting from the `tracked` path or, at low SNR, from the drift."""

    def is_reliable(path: Tensor) -> bool:
        matches = _measure_matches(envelopes, path)
        return bool(matches.quantile(_RELIABLE_QUANTILE) > _RELIABLE_MATCH)

    def fit_path(shifts: Tensor) -> Tensor:
        coefficients = series.fit_coefficients(series.pulse_indices, shifts, _DEGREES[-1:])
        return series.compute_path(coefficients[0])

    initial_path = fit_path(tracked)
    # Runs of pulses suppress noise, but can bias a path that single pulses have found exactly.
    path = _refine_path(envelopes, series, initial_path, use_runs=not is_reliable(initial_path))
    if is_reliable(path):
        return path
    # At low SNR only the target's outline remains, in the envelopes' lowest harmonics.
    harmonics = torch.linspace(0, 1, envelopes.shape[1], device=tracked.device)
    outlines = envelopes * torch.exp(-(harmonics / _OUTLINE_BANDWIDTH).square().clamp_max(20))
    outline_path = _refine_path(outlines, series, _integrate_drift(outlines, series))
    low_snr_path = _refine_path(envelopes, series, fit_path(outline_path))
    return _select_stationary_path(envelopes, low_snr_path, path)


def _track_pulses(envelopes: Tensor) -> Tensor:
    """Return the unwrapped path of each pulse against an exponential mean of the aligned pulses
    before it."""
    (pulse_count, cell_count), length = envelopes.shape, _TRACKING_BLOCK_LENGTH
    template, shifts = envelopes[0], [envelopes.real.new_zeros(1)]
    # The first pulses are tracked singly, while the template holds few.
    starts = [*range(1, min(length, pulse_count)), *range(length, pulse_count, length)]
    for block in envelopes.tensor_split(starts)[1:]:
        shifts.append(_locate_peaks(block * template.conj()))
        aligned = _apply_shifts(block, shifts[-1])
        template = _TEMPLATE_DECAY ** len(block) * template + aligned.sum(dim=0)
    increments = torch.cat([shifts[0], *shifts]).diff()
    return wrap_offsets(increments, cell_count).cumsum(dim=0)


def _integrate_drift(envelopes: Tensor, series: _ChebyshevSeries) -> Tensor:
    """Return the path from the drift between successive blocks of pulses, whose length doubles
    up to a quarter of the recording."""
    coefficients, block_length = torch.zeros_like(series.basis[0]), 1
    while 4 * block_length <= series.pulse_count:
        block_count = math.ceil(series.pulse_count / block_length)
        aligned = _apply_shifts(envelopes, series.compute_path(coefficients))
        blocks = envelopes.new_zeros(block_count, envelopes.shape[1])
        blocks.index_add_(0, series.pulse_indices // block_length, aligned)
        radius = block_count // _DRIFT_SMOOTHING_DIVISOR
        drifts = _locate_peaks(compute_moving_sum(blocks[1:] * blocks[:-1].conj(), radius))
        centers = (torch.arange(block_count, device=drifts.device) + 0.5) * block_length - 0.5
        centers = centers.clamp_max(series.pulse_count - 1)
        path = torch.cat([drifts.new_zeros(1), drifts.cumsum(dim=0)])
        updates = series.fit_coefficients(centers, path, _DEGREES[:-1])
        trials = torch.cat([coefficients[None], coefficients + updates])
        scores = _measure_stationarity(envelopes, *series.compute_path(trials))
        coefficients, block_length = trials[scores.argmax()], 2 * block_length
    return series.compute_path(coefficients)


def _refine_path(
    envelopes: Tensor, series: _ChebyshevSeries, path: Tensor, use_runs: bool = True
) -> Tensor:
    """Refit `path` to its offsets from the mean envelope, with the lowest sufficient degree.

    With `use_runs`, the offsets come from runs of pulses of decreasing length.
    """
    count = len(envelopes)
    run_lengths = (count // 8, count // 16, count // 32, 1) if use_runs else (1, 1)
    for run_length in run_lengths:
        measured = path + _measure_offsets(envelopes, path, run_length)
        fits = series.fit_coefficients(series.pulse_indices, measured, _DEGREES)
        scores = _measure_stationarity(envelopes, *series.compute_path(fits))
        # A free parameter gains about this much by fitting noise and scintillation.
        penalty = (1 - scores.max()) / count / 4
        path = series.compute_path(fits[(scores - penalty * fits.count_nonzero(dim=1)).argmax()])
    return path


def _compute_envelopes(pulses: Tensor) -> Tensor:
    """Return the spectrum of each pulse's magnitude profile, normalized and without its mean."""
    cell_count = pulses.shape[1]
    # Unshifted, since only correlations of the profiles are used.
    magnitudes = compute_power(torch.fft.ifft(pulses, n=2 * cell_count)).sqrt()
    magnitudes = magnitudes / (magnitudes.square().mean(dim=1, keepdim=True).sqrt() + 1e-30)
    return torch.fft.rfft(magnitudes - magnitudes.mean(dim=1, keepdim=True))[:, :cell_count]


def _apply_shifts(spectra: Tensor, path: Tensor) -> Tensor:
    """Remove `path` from the (pulses, frequencies or harmonics) spectra of range profiles."""
    return spectra * make_tones(path / spectra.shape[1], spectra.shape[1])


def _locate_peaks(cross_spectra: Tensor) -> Tensor:
    """Return the lag of each row's correlation peak, in cells, within ± half the range window."""
    length = _OVERSAMPLE * cross_spectra.shape[1]
    correlations = torch.fft.irfft(cross_spectra, n=length)
    indices = correlations.argmax(dim=1, keepdim=True)
    before, peak, after = (correlations.gather(1, (indices + step) % length) for step in (-1, 0, 1))
    lags = indices + interpolate_peak(before, peak, after)
    return wrap_offsets(lags[:, 0], length) / _OVERSAMPLE


def _measure_offsets(envelopes: Tensor, path: Tensor, run_length: int = 1) -> Tensor:
    """Return the cells between the run of pulses about each pulse and the mean of the others."""
    aligned = _apply_shifts(envelopes, path)
    runs = compute_moving_sum(aligned, run_length // 2)
    return _locate_peaks(runs * (aligned.sum(dim=0) - runs).conj())


def _measure_stationarity(envelopes: Tensor, *paths: Tensor) -> Tensor:
    """Return, for each path, the fraction of the envelopes' energy in their aligned mean."""
    means = torch.stack([_apply_shifts(envelopes, path).mean(dim=0) for path in paths])
    return compute_energy(means) / (compute_energy(envelopes).mean() + 1e-30)


def _select_stationary_path(envelopes: Tensor, *paths: Tensor) -> Tensor:
    return paths[int(_measure_stationarity(envelopes, *paths).argmax())]


def _measure_matches(envelopes: Tensor, path: Tensor) -> Tensor:
    """Return each aligned pulse's correlation with the others, in standard deviations of noise."""
    aligned = _apply_shifts(envelopes, path)
    others = (aligned.sum(dim=0) - aligned) / (len(aligned) - 1)
    std = (compute_power(others) * compute_power(aligned - others).mean(dim=0)).sum(dim=1).sqrt()
    return (aligned * others.conj()).real.sum(dim=1) / (std + 1e-30)


def _measure_coherences(pulses: Tensor, path: Tensor) -> Tensor:
    """Return the magnitude of each aligned pulse's complex correlation with the next.

    Scintillation makes envelopes seem to jump, and a path that follows those jumps lowers it.
    """
    aligned = _apply_shifts(pulses, path)
    return compute_power((aligned[1:] * aligned[:-1].conj()).sum(dim=1)).sqrt()
