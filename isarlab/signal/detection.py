"""Detection of a target in noise whose level varies with range and from pulse to pulse."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from isarlab.signal.blocks import LARGE_SAMPLE_COUNT
from isarlab.signal.fourier import compress_doppler, compress_range, expand_range
from isarlab.signal.power import compute_power
from isarlab.signal.statistics import compute_gamma_quantile, compute_running_median

# Nats above ln(cells). Noise exceeds it in about one recording of 200, on an interpolated image.
_THRESHOLD_MARGIN = 8.3
# Noise powers per pulse that a free phase and shift integrate from noise; simulated upper bound.
_COMPENSATION_GAIN = 2
# Range cells to each side. The noise floor is taken to be monotonic within this distance.
_FLOOR_RADIUS_CELLS = 12


def compute_detection_threshold(cell_count: int) -> float:
    """Return the integrated SNR, as a power ratio, above which a scatterer is detected if it may
    lie in any of `cell_count` resolution cells."""
    return math.log(cell_count) + _THRESHOLD_MARGIN


def detect_target(profiles: Tensor, received: Tensor, is_compensated: bool) -> bool:
    """Test whether `profiles` hold a target, focused or not.

    Args:
        profiles: zero-filled, (range, pulses).
        received: bool (pulses,).
        is_compensated: whether a phase or a shift was fitted to each pulse. That also sharpens
            noise, so it raises the threshold.
    """
    if not received.any():
        return False
    whitened = torch.zeros_like(profiles)
    whitened[:, received] = _whiten_profiles(profiles[:, received])
    noise_gain = _COMPENSATION_GAIN if is_compensated else 0
    pulse_count = int(received.sum())
    return _detect_noncoherently(compute_power(whitened[:, received]), noise_gain) or (
        _sum_detected_snr(whitened / math.sqrt(pulse_count / len(received)))
        > noise_gain * pulse_count
    )


def _whiten_profiles(profiles: Tensor) -> Tensor:
    """Divide by a noise level for each pulse and one for each range cell, estimated alternately."""
    for _ in range(2):
        profiles = profiles * (compute_power(profiles).mean(dim=0) + 1e-30).rsqrt()
        # A running median follows a monotonic floor exactly, and ignores a target's peaks.
        floor = compute_running_median(compute_power(profiles).mean(dim=1), _FLOOR_RADIUS_CELLS)
        profiles = profiles * (floor + 1e-12).rsqrt()[:, None]
    return profiles


def _detect_noncoherently(snr: Tensor, noise_gain: float) -> bool:
    """Test each range cell's mean power over 1, 2, 4, ... pulses, for a target that migrates."""
    deviations, block_length = math.sqrt(2 * compute_detection_threshold(snr.numel())), 1
    while snr.max() <= compute_gamma_quantile(block_length, deviations) + noise_gain:
        if snr.shape[1] == 1:
            return False
        snr, block_length = functional.avg_pool1d(snr, 2), 2 * block_length
    return True


def _sum_detected_snr(whitened: Tensor) -> float:
    """Return the summed SNR of the image's resolution cells that exceed the detection threshold."""
    # A finer grid finds a scatterer between the cells, but takes four times the memory.
    profiles, oversample = whitened, 1
    if whitened.numel() <= 4 * LARGE_SAMPLE_COUNT:
        profiles, oversample = compress_range(expand_range(whitened), 2), 2
    snr = compute_power(compress_doppler(profiles, oversample))
    return float(snr[snr > compute_detection_threshold(whitened.numel())].sum()) / oversample**2
