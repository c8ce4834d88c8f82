"""The lines that `isarlab image` prints about one recording."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from isarlab.analysis.diagnostics import needs_compression, suggest_steps
from isarlab.analysis.scatterers import get_max_dynamic_range_db
from isarlab.commands.image.frames import ImagedRecording
from isarlab.commands.image.options import MOTION_STEPS, list_requested_steps
from isarlab.imaging import Result
from isarlab.preprocessing.recording_loader import Recording
from isarlab.scatterers.uncertainty import MAX_UNEXPLAINED_FRACTION

_MAX_PRINTED_INDEX_COUNT = 12  # jammed pulses or frequencies
_MIN_PRINTED_RATE_CHANGE = 0.02  # of the mean rotation rate
_MIN_RECEIVED_SPAN = 0.9  # of the frequencies; a narrower span is mentioned
_SAMPLE_NAMES = {"range": "range cells", "frequency": "frequencies", "raw": "raw samples"}


def describe_layout(path: Path, recording: Recording) -> str:
    """One line that says how the file at `path` was read."""
    layout, (cell_count, pulse_count) = recording.layout, recording.echo.shape[-2:]
    if layout.domain == "image":
        return f"{path}: a formed image of {cell_count} × {pulse_count} pixels"
    size = f"{cell_count} {_SAMPLE_NAMES[layout.domain]} × {pulse_count} pulses"
    if recording.echo.ndim == 3:
        size = f"{len(recording.echo)} channels of {size}"
    axis = f"pulses along axis {layout.pulse_axis}"
    if not layout.is_axis_known:
        axis += f" (assumed: --pulse-axis {1 - layout.pulse_axis} turns the picture)"
    received = f"{recording.mask.mean():.0%} received"
    return f"{path}: {size}, {received}, {recording.sample_columns or axis}"


def describe_findings(imaged: ImagedRecording) -> Iterator[str]:
    """One line for each finding about the recording, and then any hint."""
    options, result = imaged.options, imaged.result
    yield from _describe_cleaning(imaged)
    if options.auto:
        steps = dict.fromkeys(step for frame in imaged.frames for step in frame.result.applied)
        yield f"steps taken: {', '.join(steps) or 'none, since none helped'}"
    if not imaged.has_target:
        yield "nothing stands out of the noise"
    if imaged.interval_choice:
        interval = imaged.interval_choice.interval
        yield f"sharpest interval: --pulses {interval.start}:{interval.stop}"
    has_range_scale = result.radar is not None and not math.isnan(result.radar.range_cell_m)
    if options.frames:
        yield f"{len(imaged.frames)} frames"
    elif result.turn_std_rad is not None and has_range_scale:
        yield _describe_rotation(result)
    if result.radar is not None and options.sample_rate_hz is None:
        yield from _describe_sample_rate(imaged)
    yield from _describe_ambiguities(result)
    if imaged.lists_scatterers:
        yield from _describe_scatterers(imaged)
    if imaged.held_out_db is not None:
        yield f"error on held-out pulses: {imaged.held_out_db:.1f} dB"
    if not all(frame.result.converged for frame in imaged.frames):
        yield "the solver ran out of steps before it converged"
    if options.domain not in ("raw", "image") and needs_compression(result):
        yield "these look like uncompressed chirps: try --domain raw, with the radar's flags"
    elif imaged.has_target and not (options.auto or options.polar):
        yield from _suggest_flags(result, list_requested_steps(options))


def _describe_cleaning(imaged: ImagedRecording) -> Iterator[str]:
    pulses = {
        frame.pulses.start + int(index)
        for frame in imaged.frames
        for index in np.flatnonzero(np.asarray(frame.result.jammed_pulses))
    }
    frequencies = np.flatnonzero(np.asarray(imaged.result.jammed_frequencies)).tolist()
    for name, indices in (("pulses", sorted(pulses)), ("frequencies", frequencies)):
        if indices:
            text = ", ".join(map(str, indices[:_MAX_PRINTED_INDEX_COUNT]))
            if len(indices) > _MAX_PRINTED_INDEX_COUNT:
                text += ", …"
            yield f"interference was left out in {len(indices)} of the {name}: {text}"
    if fraction := imaged.result.clipped_share:
        yield (
            f"{fraction:.2%} of the values are clipped, which makes false scatterers and low levels"
        )


def _describe_rotation(result: Result) -> str:
    angle, std, change = np.array([result.turn_rad, result.turn_std_rad, result.rate_change])
    if not math.isfinite(angle):
        return "the echo does not show how far the target turned: set --turn-deg for metres"
    line = f"estimated turn: {math.degrees(angle):.3g}° ± {math.degrees(std):.1g}°"
    if result.rotation_rad_s is not None:
        line += f", at {result.rotation_rad_s:.3g} rad/s"
    if abs(change) >= _MIN_PRINTED_RATE_CHANGE:
        line += f"; its rate changes by about {change:+.0%}"
    return line


def _describe_sample_rate(imaged: ImagedRecording) -> Iterator[str]:
    result = imaged.result
    assert result.radar is not None
    row_count = len(result.mask)
    received_span = np.ptp(np.flatnonzero(np.asarray(result.mask).any(axis=1)))
    if rate_hz := result.radar.sample_rate_hz:
        yield f"the spectrum's empty band shows a sample rate of {rate_hz:.3g} Hz, which is used"
    elif math.isnan(result.radar.range_cell_m):
        yield (
            "the spectrum fades out before its ends, so it does not show the sample rate: set "
            "--sample-rate-hz for range in metres, to the bandwidth if there is no oversampling"
        )
    elif (fraction := imaged.band.filled_fraction) < 1:
        yield (
            f"the signal fills only about {fraction:.0%} of the spectrum: --bandwidth-hz is taken "
            f"to span all {row_count} frequencies, unless --sample-rate-hz is set"
        )
    elif 0 < received_span < _MIN_RECEIVED_SPAN * row_count and not imaged.options.polar:
        yield f"--bandwidth-hz is taken to span all {row_count} frequencies, the empty ones too"


def _describe_ambiguities(result: Result) -> Iterator[str]:
    axes = zip(result.copies, ("frequency", "pulse"), ("range", "Doppler"), strict=True)
    for count, sample_name, axis_name in axes:
        if count > 1:
            yield (
                f"with one {sample_name} in every {count}, {axis_name} is ambiguous: the target "
                f"may as well lie at any of {count} places, evenly spaced across the image"
            )


def _describe_scatterers(imaged: ImagedRecording) -> Iterator[str]:
    count, fraction = len(imaged.scatterers["row"]), imaged.unexplained_fraction
    line = "1 scatterer" if count == 1 else f"{count} scatterers"
    if imaged.frames[0].channel_stack is not None:
        line += " in the strongest channel"
    if (limit_db := get_max_dynamic_range_db(imaged.result)) < imaged.options.dynamic_range:
        line += f" within {limit_db:.0f} dB of the strongest, above the chirp's aliased sidelobes"
    if fraction is None:
        yield line
        return
    yield f"{line}; {fraction:.1%} of the echo's power above the noise is unexplained"
    if fraction > MAX_UNEXPLAINED_FRACTION:
        yield (
            "the model of rigidly rotating points does not fit (moving parts, several targets, "
            "defocus or unresolved scatterers): only prominent scatterers are listed, "
            "and their errors are widened"
        )


def _suggest_flags(result: Result, requested_steps: list[str]) -> Iterator[str]:
    steps = suggest_steps(result)
    flags = [f"--{step}" for step in steps if step in MOTION_STEPS and step not in requested_steps]
    if not flags:
        return
    # The cleaning steps have no flags of their own.
    if all(step in MOTION_STEPS for step in steps):
        yield f"this looks unfocused: try {' '.join(flags)}, or --auto"
    else:
        yield "this looks unfocused: try --auto"
