"""The continuous linear chirp exp(jπ K t²) on |t| < width_s / 2, with K = bandwidth_hz / width_s.

It rises through the band at baseband. A falling chirp, and its spectrum, are the conjugates.
"""

import math

import torch
from torch import Tensor

from isarlab.signal.phasors import convert_cycles_to_radians, make_phasor


def sample_chirp(times_s: Tensor, bandwidth_hz: float, width_s: float) -> Tensor:
    """Sample the chirp at `times_s`, of any shape, with no anti-aliasing filter, in complex64."""
    cycles = bandwidth_hz / width_s / 2 * times_s.double().square()
    return make_phasor(convert_cycles_to_radians(cycles)) * (times_s.abs() < width_s / 2)


def compute_chirp_spectrum(frequencies_hz: Tensor, bandwidth_hz: float, width_s: float) -> Tensor:
    """Evaluate the chirp's Fourier transform at baseband `frequencies_hz`, by Fresnel integrals.

    The result is complex128, in seconds, with the shape and the device of `frequencies_hz`.
    """
    from scipy.special import fresnel

    rate = bandwidth_hz / width_s
    centers = frequencies_hz.cpu().double() / rate
    limits = math.sqrt(2 * rate) * torch.stack([-width_s / 2 - centers, width_s / 2 - centers])
    sines, cosines = map(torch.from_numpy, fresnel(limits.numpy()))
    integrals = torch.complex(cosines, sines).diff(dim=0)[0] / math.sqrt(2 * rate)
    return (integrals * make_phasor(-math.pi * rate * centers.square())).to(frequencies_hz.device)
