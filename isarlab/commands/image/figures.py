"""The .png and .gif outputs of `isarlab image`."""

import math
from argparse import Namespace
from pathlib import Path

import numpy as np

from isarlab.analysis.scatterers import Table, find_scatterers, fit_scatterers, synthesize_echo
from isarlab.commands.image.frames import ImagedRecording
from isarlab.imaging import Array, Result, form_image
from isarlab.preprocessing.pipeline import create_state_without_cleaning
from isarlab.reporting.animation import write_animation
from isarlab.reporting.image_panels import ImageAxis, make_cell_axes
from isarlab.reporting.recording_figure import FigureOptions, write_recording_figure
from isarlab.reporting.view import View


def write_figure(output: Path, title: str, imaged: ImagedRecording) -> None:
    """Write the recording's figure, or under `--frames` its animation."""
    options, result, choice = imaged.options, imaged.result, imaged.interval_choice
    if options.frames:
        frames = imaged.frames
        titles = [f"{title}, pulses {frame.pulses.start}:{frame.pulses.stop}" for frame in frames]
        images = np.stack([_compute_display_image(frame.result, imaged) for frame in frames])
        write_animation(output, images, titles, _make_view(imaged))
        return
    baseline = None
    if options.compare:
        baseline = _form_range_doppler(
            result.echo, result.mask, result.domain, result.band, options
        )
    figure_options = FigureOptions(
        imaged.has_target,
        baseline_image=baseline,
        mask=np.asarray(result.mask) if options.compare else None,
        scatterers=imaged.scatterers if imaged.lists_scatterers else None,
        mark_scatterers=options.mark,
        doppler_spread=None if choice is None else choice.doppler_spread * (options.prf_hz or 1),
        spread_unit="Hz" if options.prf_hz else "cycles per pulse",
        interval=None if choice is None else choice.interval,
    )
    if (stack := imaged.frames[0].channel_stack) is None:
        image = _compute_display_image(result, imaged)
    else:
        count = len(stack.image)
        title = f"{title}, the power of all {count} channels"
        image = np.stack([_compute_display_image(stack.item(k), imaged) for k in range(count)])
    write_recording_figure(output, title, image, _make_view(imaged), figure_options)


def _compute_display_image(result: Result, imaged: ImagedRecording) -> np.ndarray:
    """The image to draw. Under a scale in dBsm, each listed scatterer is replaced by one without
    range walk and chirp, whose peak is its RCS."""
    options, image = imaged.options, np.asarray(result.image)
    if imaged.calibration_db is None:
        return image

    def render_table(table: Table, source: Result) -> np.ndarray:
        echo, complete_mask = synthesize_echo(table, source), np.ones(1)
        return _form_range_doppler(echo, complete_mask, source.domain, imaged.band.order, options)

    is_measured = result is imaged.result
    table = imaged.scatterers if is_measured else find_scatterers(result, options.dynamic_range)
    focused = table | {name: 0 * table[name] for name in ("walk_cells", "chirp_rad")}
    if result.unresampled is not None:
        # Keystone and manoeuvre have changed the scatterers that the image holds.
        table = fit_scatterers(result, options.dynamic_range)
    return image - render_table(table, result) + render_table(focused, result.unresampled or result)


def _form_range_doppler(
    echo: Array, mask: Array, domain: str, band_order: str | None, options: Namespace
) -> np.ndarray:
    """The image of clean samples, on the command's grid and under its window."""
    state = create_state_without_cleaning(
        echo, mask, domain=domain, oversample=options.oversample, band=band_order
    )
    return np.asarray(form_image(state, "rd", options.window).image)


def _make_view(imaged: ImagedRecording) -> View:
    options, result = imaged.options, imaged.result
    rows, columns = make_cell_axes(options.oversample)
    if result.range_m is not None and np.isfinite(result.range_m).all():
        rows = ImageAxis.from_ticks("range (m)", result.range_m)
    if result.doppler_hz is not None:
        columns = ImageAxis.from_ticks("Doppler (Hz)", result.doppler_hz)
    # Frames that each estimate their own rotation have no common scale in meters.
    has_common_scale = not options.frames or options.turn_deg is not None
    if has_common_scale and result.turn_rad is not None and np.isfinite(result.turn_rad):
        columns = ImageAxis.from_ticks("cross-range (m)", result.cross_range_m)
    offset_db = imaged.calibration_db
    return View(
        rows,
        columns,
        options.dynamic_range,
        zoom=not options.no_zoom,
        band=None if options.no_apodise or options.oversample > 1 else imaged.band,
        apodize=options.window is None,
        oversample=options.oversample,
        limits=tuple(ends and (ends[0], ends[1]) for ends in (options.y_limits, options.x_limits)),
        unit_dbsm=None if offset_db is None else offset_db - 20 * math.log10(result.gain),
    )
