"""Unit phasors, and phase sequences. Every phase is in radians."""

import math

import torch
from torch import Tensor

from isarlab.signal.power import compute_power


def make_phasor(phase_rad: Tensor) -> Tensor:
    """Return exp(j · phase_rad), elementwise. This is faster than the complex `exp`."""
    return torch.complex(phase_rad.cos(), phase_rad.sin())


def convert_cycles_to_radians(cycles: Tensor) -> Tensor:
    """Return the fractional part of `cycles` as float32 radians in (−2π, 2π).

    Whole cycles are removed in the input's dtype, so a large float64 phase keeps its accuracy.
    """
    return cycles.frac().float() * math.tau


def wrap_phase(phase_rad: Tensor) -> Tensor:
    """Return the equivalent phase in [−π, π], elementwise."""
    return make_phasor(phase_rad).angle()


def make_tones(frequencies: Tensor, count: int, axis: int = -1) -> Tensor:
    """Return exp(j2π · frequencies · k) for k = 0, …, count − 1, from only 2√count phasors each.

    Args:
        frequencies: real, of any shape, in cycles per sample.
        count: the number of samples in each tone.
        axis: the negative index of the new axis, of length `count`, in the result.
    """
    stride = math.isqrt(count - 1) + 1
    indices = torch.arange(stride, device=frequencies.device).view(-1, *[1] * (-1 - axis))
    cycles = frequencies.unsqueeze(axis) * torch.cat([indices, stride * indices])
    fine, coarse = make_phasor(cycles.frac_().mul_(math.tau)).chunk(2, axis)
    products = coarse.unsqueeze(axis) * fine.unsqueeze(axis - 1)
    return products.flatten(axis - 1, axis).narrow(axis, 0, count)


def remove_phase(echo: Tensor, phase_rad: Tensor) -> Tensor:
    """Return echo · exp(−j · phase_rad), for a (…, rows, pulses) echo and a (…, pulses) phase."""
    return echo * make_phasor(-phase_rad)[..., None, :]


def fit_phase_ramp(phasors: Tensor, oversample: int) -> Tensor:
    """Fit a linear phase to each row of `phasors`, at the peak of the row's spectrum.

    Args:
        phasors: complex (batch, pulses). A modulus is a weight, so 0 excludes a pulse.
        oversample: the number of candidate slopes per Doppler cell.

    Returns:
        The fitted phase in radians, (batch, pulses), correct modulo 2π.
    """
    pulse_count = phasors.shape[1]
    bin_count = oversample * pulse_count
    spectrum = torch.fft.fft(phasors, n=bin_count)
    peak_bins = compute_power(spectrum).argmax(dim=1, keepdim=True)
    steps = peak_bins * torch.arange(pulse_count, device=phasors.device) % bin_count
    return spectrum.gather(1, peak_bins).angle() + math.tau / bin_count * steps


def remove_quadratic_trend(phase_rad: Tensor, received: Tensor) -> Tensor:
    """Subtract from each row of a (batch, pulses) phase its least-squares parabola.

    `received` is a bool mask, (pulses,) or (batch, pulses), of the pulses to fit. The result is 0
    at the other pulses.
    """
    device = phase_rad.device
    times = torch.linspace(-1, 1, phase_rad.shape[1], device=device)[:, None]
    basis = torch.linalg.qr(times ** torch.arange(3, device=device) * received[..., None]).Q
    masked = (phase_rad * received)[..., None]
    return (masked - basis @ (basis.mT @ masked))[..., 0]
