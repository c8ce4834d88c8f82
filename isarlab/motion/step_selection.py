"""Selection of the cleaning and motion steps for `auto`.

The hypotheses are, from the simplest: the unchanged echo, rotation, translation with rotation, and
both with static clutter. A simpler one is kept unless a test rejects it. Translation has a
parameter for each pulse, and is tested on held-out pulses. Rotation has at most four, and is tested
against the fluctuation of the image's entropy.
"""

import math
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from isarlab.errors import InputError
from isarlab.motion.cross_validation import CrossValidation
from isarlab.motion.focus_metric import FALSE_ALARM_RATE, measure_focus
from isarlab.motion.state import CompensationState
from isarlab.preprocessing.clutter import estimate_receiver_offset, estimate_static_clutter
from isarlab.signal.fourier import compress_range, expand_range
from isarlab.signal.power import compute_energy
from isarlab.signal.windows import make_window

# Nats: the log likelihood ratio above which translation is accepted.
_MIN_LOG_RATIO = -math.log(FALSE_ALARM_RATE)
# Received pulses. With fewer, a held-out block is empty.
_MIN_PULSE_COUNT = 8
# Range cells from the median. A smaller shift lowers a peak by under 0.3 dB.
_NEGLIGIBLE_SHIFT_CELLS = 0.15
# Median range cells from the median. Interference within one cell cannot imitate a larger shift.
_RESOLVED_SHIFT_CELLS = 0.5
# Removing clutter deletes data, so translation must halve the area of the remainder's image.
_MIN_CLUTTER_GAIN_DB = 3
# The widest rotation that is considered where the angle is not given.
_MAX_ROTATION_RAD = math.radians(30)
# Range cells to each side of a peak: the main lobe of a Hann window, and one for misalignment.
_GUARD_CELLS = 3


def select_steps(
    state: CompensationState, rotation_rad: float | None, method: str
) -> CompensationState:
    """Apply the cleaning and motion steps for which the echo gives significant evidence.

    Args:
        state: a recording to which no motion step has been applied.
        rotation_rad: the rotation angle over all pulses, which allows polar format; or None.
        method: the autofocus method, a key of `autofocus.methods.METHODS`.

    Returns:
        The state after the selected steps, which its `applied` lists.
    """
    aperture = state.aperture
    if aperture.received_pulses.sum() < _MIN_PULSE_COUNT:
        return state
    if aperture.domain == "range":
        offset = estimate_receiver_offset(state.echo, aperture, FALSE_ALARM_RATE)
        if offset is not None:
            state = state.record_step("offset", aperture.apply_mask(state.echo - offset))
    if (moving := _select_clutter_removal(state, rotation_rad, method)) is not None:
        return moving
    rotating = _select_rotation(state, rotation_rad)
    if (translated := _select_translation(state, method)) is None:
        return rotating
    moving = _select_rotation(translated, rotation_rad)
    # The held-out test has rejected a static target, but has not tested a turntable.
    if rotating is state and rotation_rad is None and translated.focus.area < state.focus.area:
        return moving
    return moving if moving.focus.is_sharper_than(rotating.focus) else rotating


def _select_clutter_removal(
    state: CompensationState, rotation_rad: float | None, method: str
) -> CompensationState | None:
    """Return the compensated echo without its static part, if that remainder translates.

    A scatterer on the axis of a turntable is static too, but rotation explains the remainder.
    """
    if (clutter := estimate_static_clutter(state.echo, state.aperture)) is None:
        return None
    remainder = state.record_step("clutter", state.aperture.apply_mask(state.echo - clutter))
    aligned = remainder.apply_alignment()
    if aligned.displacements.median() < _RESOLVED_SHIFT_CELLS:
        return None
    translated = aligned.apply_autofocus(method)
    if _compute_log_ratio(_make_cross_validation(remainder), translated) <= _MIN_LOG_RATIO:
        return None
    if _is_consistent_with_rotation(state, remainder, translated, rotation_rad):
        return None
    moving, rotating = (_select_rotation(start, rotation_rad) for start in (translated, remainder))
    return moving if moving.focus.compute_gain_db(rotating.focus) > _MIN_CLUTTER_GAIN_DB else None


def _is_consistent_with_rotation(
    state: CompensationState,
    remainder: CompensationState,
    translated: CompensationState,
    rotation_rad: float | None,
) -> bool:
    """Test whether a turntable can give both the range migration that `translated` removed from
    `remainder` and the static part of `state`.

    This also covers scatterers whose Doppler is aliased, which no rotation step focuses.
    """
    radius_cells = state.aperture.shape[0] / 2
    max_migration_cells = radius_cells * math.sin(abs(rotation_rad or _MAX_ROTATION_RAD) / 2)
    if translated.displacements.max() > max_migration_cells:
        return False
    if rotation_rad is not None or not _has_off_axis_clutter(state, remainder):
        return True
    return _measure_gain_in_other_cells(remainder, translated) < _MIN_CLUTTER_GAIN_DB


def _has_off_axis_clutter(state: CompensationState, remainder: CompensationState) -> bool:
    """Test whether the echo is static at more than one range.

    Scatterers on one side of a turntable migrate together, as those of a translating target do.
    One static point is then no evidence of translation, because it may be the axis.
    """
    spectrum, moving = (state.band.to_rising_order(part.spectrum) for part in (state, remainder))
    mask = state.band.to_rising_order(state.aperture.mask)
    aperture = replace(state.aperture, mask=mask, domain="frequency")
    others = aperture.apply_mask(_remove_strongest_cell(spectrum, spectrum - moving)[None])
    return estimate_static_clutter(others, aperture) is not None


def _measure_gain_in_other_cells(before: CompensationState, after: CompensationState) -> float:
    """Return the correction's focus gain in dB outside the strongest range cell.

    That cell dominates the estimate, so only a motion common to all scatterers gains elsewhere.
    """
    spectrum, uncorrected = (
        after.band.to_rising_order(state.spectrum) for state in (after, before)
    )
    others = _remove_strongest_cell(spectrum, spectrum)
    inverse_correction = (uncorrected * spectrum.conj()).sgn()
    return measure_focus(others).compute_gain_db(measure_focus(others * inverse_correction))


def _remove_strongest_cell(spectrum: Tensor, reference: Tensor) -> Tensor:
    """Apply a Hann window to `spectrum`, and zero the range cells about the peak of `reference`.
    Both are (frequencies, pulses), with rising frequencies."""
    cell_count, device = len(spectrum), spectrum.device
    window = make_window("hann", cell_count, device=device)[:, None]
    peak = compute_energy(compress_range(reference * window)).argmax()
    profiles = compress_range(spectrum * window)
    profiles[(peak + torch.arange(-_GUARD_CELLS, _GUARD_CELLS + 1, device=device)) % cell_count] = 0
    return expand_range(profiles)


def _select_translation(state: CompensationState, method: str) -> CompensationState | None:
    """Return `state` after autofocus, with or without alignment, if that predicts held-out pulses
    significantly better."""
    validation, aligned = _make_cross_validation(state), state.apply_alignment()
    starts = [aligned, state] if aligned.displacements.max() > _NEGLIGIBLE_SHIFT_CELLS else [state]
    best, best_ratio = None, _MIN_LOG_RATIO
    for start in starts:
        candidate = start.apply_autofocus(method)
        if (ratio := _compute_log_ratio(validation, candidate)) > best_ratio:
            best, best_ratio = candidate, ratio
            if candidate.displacements.median() > _RESOLVED_SHIFT_CELLS:
                break
    return best


def _select_rotation(state: CompensationState, rotation_rad: float | None) -> CompensationState:
    """Return `state` after the keystone, polar format or quadratic phase removal, if that is
    significantly sharper, and otherwise `state` itself."""
    if not state.has_target:
        return state
    keystoned = state.apply_keystone() if state.keystone.fractional_bandwidth else state
    candidates = [keystoned]
    if rotation_rad is not None:
        # A grid that is too large for this angle is no candidate.
        with suppress(InputError):
            candidates.append(state.apply_polar_format(rotation_rad))
    candidates.append(
        (keystoned if keystoned.focus.area < state.focus.area else state).remove_quadratic_phase()
    )
    best = state
    for candidate in candidates:
        if candidate.focus.is_sharper_than(best.focus):
            best = candidate
    return best


def _make_cross_validation(state: CompensationState) -> CrossValidation:
    return CrossValidation(state.profiles, state.aperture.received_pulses[0])


def _compute_log_ratio(validation: CrossValidation, candidate: CompensationState) -> float:
    shift = candidate.shift if "align" in candidate.applied else None
    return validation.compute_log_ratio(candidate.profiles, candidate.phase, shift)
