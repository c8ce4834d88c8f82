"""Selection of the interval of a long recording that gives the sharpest image."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.fft import next_fast_len
from torch import Tensor

from isarlab.analysis.diagnostics import require_single_item
from isarlab.errors import require_integer
from isarlab.fast import budgets
from isarlab.fast.precision import use_single_precision
from isarlab.imaging import resolve_model
from isarlab.motion.focus_metric import compute_blockwise_sharpness
from isarlab.motion.pipeline import MotionOptions, compensate_motion
from isarlab.motion.range_cells import count_search_cells, find_strongest_cells
from isarlab.preprocessing.pipeline import preprocess_echo
from isarlab.preprocessing.state import EchoState
from isarlab.signal.fourier import compress_doppler_unshifted
from isarlab.signal.pooling import compute_moving_sum
from isarlab.signal.power import compute_power

_MIN_LENGTH = 32  # pulses of the shortest interval
_MAX_LENGTH_COUNT = 40  # candidate lengths, each √2 times shorter than the one before
_START_COUNT = 17  # start positions that are tried for each length
_FIXED_LENGTH_START_COUNT = 65  # start positions that are tried if the length is specified
_SCORED_CELL_COUNT = 96  # range cells, strongest first; this bounds the time
_OVERSAMPLE = 3  # pixels per Doppler cell, so that no scatterer gains by lying on a pixel
_SPREAD_WINDOW_COUNT = 16  # averaging windows per recording, if the length is not specified
_NOISE_QUANTILE = 0.1  # of the range cells' powers
_MAX_LAG_COUNT = 12  # lags, which double from 1 pulse
# The lag is doubled until the fastest part of the recording is no more coherent than this.
_TARGET_COHERENCE = 0.93


@dataclass(frozen=True)
class IntervalChoice:
    """The chosen pulses, and the target's RMS Doppler width at each pulse, in cycles per pulse."""

    interval: slice
    doppler_spread: NDArray[np.float64]


def sharpest_interval(
    echo: ArrayLike | Tensor,
    mask: ArrayLike | Tensor | None = None,
    *,
    domain: str | None = None,
    length: int | None = None,
    align: bool = False,
    autofocus: bool | str = False,
) -> slice:
    """The pulses whose image has the least blur in metres, for `echo[:, interval]`.

    Without `length`, that is chosen too: a longer interval is preferred if it resolves more.
    The whole recording is aligned and focused first, if `align` and `autofocus` are set. The other
    arguments are those of `reconstruct`.
    """
    options = MotionOptions(align=align, autofocus=autofocus)
    return choose_interval(preprocess_echo(echo, mask, domain=domain), options, length).interval


@use_single_precision()
def choose_interval(state: EchoState, options: MotionOptions, length: int | None) -> IntervalChoice:
    """The sharpest interval of one preprocessed recording, after the motion steps of `options`.

    `length` is in pulses; None chooses it too.
    """
    require_single_item(state)
    pulse_count = state.aperture.shape[1]
    if length is None:
        candidates = (round(pulse_count / 2 ** (k / 2)) for k in range(_MAX_LENGTH_COUNT))
        lengths = [pulse_count, *(n for n in candidates if _MIN_LENGTH <= n < pulse_count)]
        start_count = _START_COUNT
    else:
        require_integer("length", length, minimum=2, maximum=pulse_count)
        lengths, start_count = [length], _FIXED_LENGTH_START_COUNT
    state = compensate_motion(state, options, resolve_model("rd", state.echo.device))
    profiles = state.aperture.to_profiles(state.echo)[0]
    received = state.aperture.received_pulses[0]
    intervals = [
        slice(start, start + n)
        for n in lengths
        for start in sorted(
            {round(k * (pulse_count - n) / (start_count - 1)) for k in range(start_count)}
        )
        if received[start : start + n].any()
    ]
    window_length = max(_MIN_LENGTH, length or pulse_count // _SPREAD_WINDOW_COUNT)
    spread = estimate_doppler_spread(profiles, received, window_length)
    scored_count = count_search_cells(profiles, _SCORED_CELL_COUNT)
    profiles = profiles[find_strongest_cells(profiles, scored_count)]

    def score_interval(pulses: slice) -> float:
        # The entropy, less that of a flat image, is the logarithm of the blur in hertz. The spread
        # is proportional to the rotation rate, and so converts hertz to meters.
        size = next_fast_len(min(2 * max(lengths), _OVERSAMPLE * (pulses.stop - pulses.start)))
        blocks = profiles[:, pulses].split(max(1, budgets.INTERVAL_PIXELS // size))
        images = (compress_doppler_unshifted(block, size) for block in blocks)
        log_blur = -compute_blockwise_sharpness(images) - math.log(size)
        return float((spread[pulses].mean() + 1e-6).log() - log_blur)

    best = max(intervals, key=score_interval, default=slice(0, lengths[0]))
    return IntervalChoice(best, spread.cpu().double().numpy())


def estimate_doppler_spread(profiles: Tensor, received: Tensor, window_length: int) -> Tensor:
    """The RMS Doppler width at each pulse, in cycles per pulse, over `window_length` pulses.

    `profiles` is complex (range, pulses), and `received` is bool (pulses,). Pulses L apart have the
    coherence exp(−2π² spread² L²), whatever their common phase.
    """
    levels = compute_power(profiles[:, received]).mean(dim=1)
    noise_power = levels.quantile(_NOISE_QUANTILE)
    weights = (1 - noise_power / levels.clamp_min(1e-30)).clamp_min(0)[:, None]
    norms = (weights * (compute_power(profiles) - noise_power)).sum(dim=0).clamp_min(0).sqrt()

    def sum_window(values: Tensor) -> Tensor:
        return compute_moving_sum(values.double(), window_length // 2).float()

    spread, max_lag = torch.zeros_like(norms), min(window_length, len(norms)) // 2
    for lag in (2**k for k in range(_MAX_LAG_COUNT) if 2**k <= max_lag):
        bounds = sum_window(norms[lag:] * norms[:-lag])
        has_pairs = bounds > 0
        if has_pairs.float().mean() < 0.5:
            continue
        products = (weights * profiles[:, lag:] * profiles[:, :-lag].conj()).sum(dim=0).abs()
        coherence = (sum_window(products)[has_pairs] / bounds[has_pairs]).clamp(1e-3, 1)
        widths = (-coherence.log() / 2).sqrt() / (torch.pi * lag)
        nearest = torch.searchsorted(
            has_pairs.nonzero()[:, 0] + lag // 2, torch.arange(len(norms), device=norms.device)
        )
        spread = widths[nearest.clamp_max(len(widths) - 1)]
        if coherence.min() < _TARGET_COHERENCE:
            break
    return spread
