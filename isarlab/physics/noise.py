"""Receiver noise and pulse phase errors."""

import numpy as np
import torch
from torch import Tensor

from isarlab.signal.phasors import make_phasor
from isarlab.signal.power import compute_power


def compute_noise_power(echo: Tensor, snr_db: float) -> float:
    """Return the noise power per complex sample that is `snr_db` below the mean power of the
    complete `echo`."""
    return float(compute_power(echo).mean() / 10 ** (snr_db / 10))


def add_noise(echo: Tensor, noise_power: float, rng: np.random.Generator) -> Tensor:
    """Return a CPU `echo` plus white complex Gaussian noise of `noise_power` per sample."""
    noise = torch.from_numpy(rng.standard_normal((*echo.shape, 2), dtype=np.float32))
    return torch.add(echo, torch.view_as_complex(noise), alpha=(noise_power / 2) ** 0.5)


def add_phase_errors(echo: Tensor, half_width: float, rng: np.random.Generator) -> Tensor:
    """Return a CPU (…, pulses) `echo` with an independent phase on each pulse, which is uniform
    within ±`half_width` radians."""
    phase = torch.from_numpy(rng.uniform(-half_width, half_width, echo.shape[-1]))
    return echo * make_phasor(phase).to(echo.dtype)
