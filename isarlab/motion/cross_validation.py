"""The likelihood ratio of a per-pulse motion correction, on held-out pulses.

The pulses of a focused echo predict each other, because each range cell holds a few Doppler
frequencies. A true correction improves that prediction. A false one, such as a phase that merges
scatterers at one range into one peak, sharpens the image but predicts worse. The phase and the
shift of a held-out pulse are nuisance parameters, integrated out by Laplace's approximation.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from isarlab.signal.phasors import fit_phase_ramp, make_phasor, wrap_phase
from isarlab.signal.power import compute_energy, compute_power

# Range cells that are predicted, strongest first; the others count as residual. Bounds the time.
_PREDICTED_ROW_COUNT = 48
# Iterations of the predictor. Decisions on simulated scenes are the same from 12 to 24.
_ITERATION_COUNT = 16
# A multiple of the residual's mean spectral power. 2% of the Doppler cells of noise exceed it.
_SHRINKAGE_THRESHOLD = 4
# Pixels per Doppler cell in the predictor.
_OVERSAMPLE = 2
# Slopes per Doppler cell that are tried in removing a correction's linear phase.
_RAMP_OVERSAMPLE = 4
# Each split holds out one received pulse in this many.
_HELD_OUT_PERIOD = 4
# Held-out pulses that share one residual covariance. Bounds the time of the determinants.
_MAX_GROUP_SIZE = 64
# The quantile of the range cells' powers that estimates the noise.
_NOISE_QUANTILE = 0.25
# Lower bound on the noise over the mean power: −40 dB, the predictor's error on a noise-free echo.
_MIN_NOISE_FRACTION = 1e-4
# Radians squared. The Gaussian of this variance has the entropy of a uniform phase.
_UNIFORM_PHASE_VARIANCE = math.tau / math.e
# Radians per range cell: the RMS phase of a shift across the band.
_PHASE_PER_CELL = math.tau / math.sqrt(12)


@dataclass(frozen=True)
class _Prediction:
    """`phase_precision` is the Fisher information on each held-out pulse's phase, in 1/rad²."""

    log_likelihood: float
    phase_precision: Tensor


class CrossValidation:
    """A test of motion corrections against the uncorrected echo.

    Args:
        profiles: uncorrected and zero-filled, (range, pulses).
        received: bool (pulses,), with at least 8 received.
    """

    def __init__(self, profiles: Tensor, received: Tensor) -> None:
        self.received, self.splits = received, _split_pulses(received)
        powers = compute_power(profiles[:, received])
        pulse_powers, cell_powers = compute_power(profiles).mean(dim=0), powers.mean(dim=1)
        min_noise = _MIN_NOISE_FRACTION * powers.mean()
        noise = cell_powers.quantile(_NOISE_QUANTILE).maximum(min_noise) + 1e-30
        self.scale = noise.rsqrt()
        # A specular flash or a jammed pulse gets the weight of a pulse of median power.
        median = pulse_powers[received].median() + 1e-30
        self.weights = (median / pulse_powers.maximum(median)).sqrt()
        self.baseline = self._predict_held_out(profiles).log_likelihood

    def compute_log_ratio(self, corrected: Tensor, phase: Tensor, shift: Tensor | None) -> float:
        """Return the log likelihood ratio in nats, which is positive in favor of the correction.

        Args:
            corrected: the profiles after the correction, (range, pulses).
            phase: the radians that it removed, (pulses,).
            shift: the range cells that it removed, (pulses,), or None without alignment.
        """
        prediction, times = self._predict_held_out(corrected), self.received.nonzero()[:, 0]
        phasors = make_phasor(phase) * self.received
        ramp = fit_phase_ramp(phasors[None], _RAMP_OVERSAMPLE)[0]
        phasors = (phasors * make_phasor(-ramp))[times]
        increments = (phasors[1:] * phasors[:-1].conj()).angle()
        innovations = [_compute_phase_innovations(increments, times)]
        if shift is not None:
            innovations.append(_compute_innovations(shift[times].diff() * _PHASE_PER_CELL, times))
        variances = torch.stack(innovations).square().mean(dim=1).clamp_max(_UNIFORM_PHASE_VARIANCE)
        occam_factors = (1 + (prediction.phase_precision[:, None] * variances).log1p()) / 2
        return prediction.log_likelihood - self.baseline - float(occam_factors.sum())

    def _predict_held_out(self, profiles: Tensor) -> _Prediction:
        profiles = profiles * self.scale
        rows = compute_energy(profiles).topk(min(_PREDICTED_ROW_COUNT, len(profiles))).indices
        predictions = _interpolate_pulses(profiles[rows], self.received & ~self.splits)
        log_likelihood, precisions = 0.0, []
        for held_out, prediction in zip(self.splits, predictions, strict=True):
            expected = (prediction * self.weights)[:, held_out]
            residual = profiles[:, held_out] * self.weights[held_out]
            residual[rows] -= expected
            variances = (
                compute_power(residual[rows]).mean(dim=1, keepdim=True) + _MIN_NOISE_FRACTION
            )
            precisions.append(2 * (compute_power(expected) / variances).sum(dim=0))
            log_likelihood += sum(map(_compute_log_likelihood, residual.split(_MAX_GROUP_SIZE, 1)))
        return _Prediction(log_likelihood, torch.cat(precisions))


def _split_pulses(received: Tensor) -> Tensor:
    """Return (2, pulses) masks of held-out pulses. Scattered pulses reveal fast errors, and two
    blocks reveal slow ones."""
    count = int(received.sum())
    scattered = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    blocks = torch.arange(count) * 2 * _HELD_OUT_PERIOD // count
    splits = received.new_zeros(2, len(received))
    splits[:, received] = (torch.stack([scattered, blocks]) % _HELD_OUT_PERIOD == 1).to(splits)
    return splits


def _interpolate_pulses(rows: Tensor, training: Tensor) -> Tensor:
    """Predict (splits, rows, pulses) from the (splits, pulses) `training` mask, by accelerated
    shrinkage of an oversampled Doppler spectrum."""
    pulse_count, mask = rows.shape[1], training[:, None].to(rows.dtype)
    measured, cell_count = rows * mask, _OVERSAMPLE * pulse_count
    spectrum = previous = rows.new_zeros(len(training), len(rows), cell_count)
    for iteration in range(_ITERATION_COUNT):
        extrapolated = spectrum + (spectrum - previous) * (iteration / (iteration + 3))
        # Unshifted for speed. Unnormalized, so that an energy is also the mean power per pixel.
        residual = measured - torch.fft.ifft(extrapolated)[..., :pulse_count] * mask
        updated = extrapolated + torch.fft.fft(residual, cell_count)
        threshold = _SHRINKAGE_THRESHOLD * compute_energy(residual)[..., None]
        gains = (1 - threshold / (compute_power(updated) + 1e-30)).relu()
        previous, spectrum = spectrum, updated * gains
    return torch.fft.ifft(spectrum)[..., :pulse_count]


def _compute_log_likelihood(residual: Tensor) -> float:
    """Return the log likelihood, up to a constant, of Gaussian (range, pulses) residuals in units
    of the noise.

    Their covariance across range is free, so cells that repeat one signal count once.
    """
    count, residual = residual.shape[1], residual.to(torch.complex128)
    gram = residual.mH @ residual / count + torch.eye(count, device=residual.device)
    return -count * float(torch.linalg.slogdet(gram).logabsdet)


def _compute_innovations(increments: Tensor, times: Tensor) -> Tensor:
    """Return the second differences of a sequence, from its `increments` between `times`."""
    gaps = times.diff()
    return 2 * (increments[1:] * gaps[:-1] - increments[:-1] * gaps[1:]) / (gaps[1:] + gaps[:-1])


def _compute_phase_innovations(increments: Tensor, times: Tensor) -> Tensor:
    """Return the second differences of a phase, in radians.

    An increment wraps by 2π where the Doppler aliases, so they are wrapped too. Between unequal
    gaps they are not: the period is under 2π, and wrapping would make a random phase smooth.
    """
    innovations, gaps = _compute_innovations(increments, times), times.diff()
    return torch.where(gaps[1:] == gaps[:-1], wrap_phase(innovations), innovations)
