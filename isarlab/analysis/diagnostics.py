"""Diagnostics of one imaged recording: its held-out error, focus, band and missing steps."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from isarlab.analysis.holdout import HoldoutSplit
from isarlab.errors import InputError
from isarlab.fast.precision import use_single_precision
from isarlab.imaging import Result, resolve_model, restore_state
from isarlab.motion.focus_metric import Focus, measure_focus
from isarlab.motion.pipeline import MotionOptions, compensate_motion
from isarlab.physics.aperture import Aperture
from isarlab.physics.band import Band
from isarlab.preprocessing.pipeline import create_state_without_cleaning
from isarlab.preprocessing.pulse_compression import detect_uncompressed_chirps
from isarlab.preprocessing.state import EchoState
from isarlab.signal.blocks import LARGE_SAMPLE_COUNT
from isarlab.signal.detection import detect_target
from isarlab.signal.power import compute_energy

# The size of the excerpt that `suggest_steps` reads, which bounds its time.
_HINT_PULSE_COUNT = 256
_HINT_CELL_COUNT = 64
_MIN_HINT_GAIN_DB = 1  # of the image's area; a smaller blur is hard to see


@use_single_precision()
@torch.no_grad()
def held_out_error_db(result: Result, model: str | Path | nn.Module = "default") -> float:
    """The error, in dB, with which `model` predicts samples of `result` that are withheld from it
    in the pattern of the recording's own gaps.

    0 dB is no better than a blank image; the noise sets the floor. Motion is not estimated again.
    """
    state = restore_single_state(result)
    device = state.echo.device
    module = resolve_model(model, device)

    def compute_image(echo: Tensor, aperture: Aperture) -> Tensor:
        return module(echo, aperture).image

    splits = HoldoutSplit.draw_splits(state.echo, state.aperture, np.random.default_rng(0))
    errors_db = [float(split.compute_error_db(compute_image, device)) for split in splits]
    return 10 * math.log10(np.mean([10 ** (error_db / 10) for error_db in errors_db]) + 1e-30)


@use_single_precision()
def suggest_steps(result: Result) -> list[str]:
    """The names of the steps that `auto` applies to an excerpt of `result`, if they visibly sharpen
    it. The excerpt is the first received pulses in the strongest run of range cells."""
    state = restore_single_state(result, _find_first_pulses(result, _HINT_PULSE_COUNT))
    profiles = state.aperture.to_profiles(state.echo)[0]
    cell_count = min(len(profiles), _HINT_CELL_COUNT)
    start = int(compute_energy(profiles).unfold(0, cell_count, 1).sum(dim=1).argmax())
    excerpt = create_state_without_cleaning(
        profiles[start : start + cell_count],
        state.aperture.received_pulses,
        domain="range",
        band=_measure_state_band(state).order,
    )
    options = MotionOptions(auto=True, autofocus="entropy")
    compensated = compensate_motion(excerpt, options, resolve_model("rd", profiles.device))
    if not compensated.applied:
        return []
    gain_db = measure_state_focus(compensated).compute_gain_db(measure_state_focus(excerpt))
    return list(compensated.applied) if gain_db > _MIN_HINT_GAIN_DB else []


@use_single_precision()
def has_target(result: Result) -> bool:
    """Whether a target is detected above the noise in `result`, which must not be a stack."""

    def detect_in_pulses(pulses: slice) -> bool:
        state = restore_single_state(result, pulses)
        profiles, received = state.aperture.to_profiles(state.echo), state.aperture.received_pulses
        return detect_target(profiles[0], received[0], state.is_compensated)

    excerpt = _find_excerpt(result)
    return detect_in_pulses(excerpt) or (excerpt != slice(None) and detect_in_pulses(slice(None)))


@use_single_precision()
def needs_compression(result: Result) -> bool:
    """Whether the recording's range profiles look like uncompressed chirps."""
    state = restore_single_state(result, _find_excerpt(result))
    return detect_uncompressed_chirps(state.aperture.to_profiles(state.echo)[0])


@use_single_precision()
def measure_band(result: Result) -> Band:
    """The band of `result.echo`, with the order and the sample rate that `result` states."""
    return _measure_state_band(restore_single_state(result, _find_excerpt(result)))


@use_single_precision()
def measure_state_focus(state: EchoState) -> Focus:
    """The focus of the range-Doppler image of the state's strongest item."""
    state = state.select_strongest_item()
    aperture = state.aperture
    spectrum = _measure_state_band(state).to_rising_order(aperture.to_spectrum(state.echo)[0])
    return measure_focus(spectrum, int(aperture.mask.expand(1, *aperture.shape).sum()))


def restore_single_state(result: Result, pulses: slice = slice(None)) -> EchoState:
    """`restore_state`, with an `InputError` if `result` is a stack of several recordings."""
    state = restore_state(result, pulses)
    require_single_item(state)
    return state


def require_single_item(state: EchoState) -> None:
    """Raise an `InputError` if `state` is a stack of several items."""
    if len(state.echo) > 1:
        raise InputError(f"expected one recording, not a stack of {len(state.echo)}")


def _measure_state_band(state: EchoState) -> Band:
    spectrum = state.aperture.to_spectrum(state.echo)[0]
    band = Band.from_spectrum(spectrum, state.aperture.mask[0], state.band_order)
    return band.apply_sample_rate(state.radar)


def _find_excerpt(result: Result) -> slice:
    """Every pulse, or of a very large recording the first ones, which suffice to classify it."""
    pulse_count = max(LARGE_SAMPLE_COUNT // result.echo.shape[-2], _HINT_PULSE_COUNT)
    return _find_first_pulses(result, pulse_count)


def _find_first_pulses(result: Result, pulse_count: int) -> slice:
    """`pulse_count` pulses from the first received one, or `slice(None)` if there are no more."""
    if result.echo.shape[-1] <= pulse_count:
        return slice(None)
    start = int(torch.as_tensor(result.mask).flatten(0, -2).any(dim=0).byte().argmax())
    return slice(start, start + pulse_count)
