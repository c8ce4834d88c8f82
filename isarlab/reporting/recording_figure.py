"""The PNG figure of one recording's image."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from isarlab.io.files import write_atomically
from isarlab.io.results import FIGURE_MARKER
from isarlab.reporting.view import (
    View,
    add_note,
    annotate_hidden_points,
    compute_magnitude,
    compute_view_limits,
    copy_canvas_pixels,
    create_panel_figure,
    draw_color_bar,
    draw_view,
    find_zoom_peaks,
)

_MARKER_COLOR = "#4de1ff"
# From this many scatterers on, their markers are small.
_MIN_COUNT_FOR_SMALL_MARKERS = 60


@dataclass(frozen=True)
class FigureOptions:
    """What a recording's figure shows besides its image.

    Attributes:
        has_target: if false, the image is faded and a note says that it is only noise.
        baseline_image: the range-Doppler image, for a panel beside the model's.
        mask: (1 or frequencies, pulses), for a panel of the sampling pattern.
        scatterers: the scatterer table. A note counts those outside the zoom.
        mark_scatterers: whether to draw them, with error bars.
        doppler_spread: (pulses,), in `spread_unit`, for a panel with the selected `interval`.
    """

    has_target: bool = True
    baseline_image: np.ndarray | None = None
    mask: np.ndarray | None = None
    scatterers: dict[str, np.ndarray] | None = None
    mark_scatterers: bool = False
    doppler_spread: np.ndarray | None = None
    spread_unit: str = ""
    interval: slice | None = None


def write_recording_figure(
    path: Path, title: str, image: np.ndarray, view: View, options: FigureOptions
) -> None:
    """Write a PNG of the image in dB, to the right of the panels in `options`, atomically.

    `image` is complex, (range, Doppler), or (channels, range, Doppler) to sum the channels' powers.
    """
    optional_panels = (options.doppler_spread, options.mask, options.baseline_image)
    figure = create_panel_figure(1 + sum(panel is not None for panel in optional_panels))
    panels = iter(figure.axes)
    if options.doppler_spread is not None:
        _draw_spread(next(panels), options)
    if options.mask is not None:
        _draw_mask(next(panels), options.mask)
    magnitude, shape = compute_magnitude(image, view), image.shape[-2:]
    peaks = find_zoom_peaks(magnitude, shape, view)
    limits = compute_view_limits(peaks, shape, replace(view, zoom=view.zoom and options.has_target))
    if options.baseline_image is not None:
        baseline_magnitude = compute_magnitude(options.baseline_image, replace(view, apodize=False))
        name = "range-Doppler" if view.unit_dbsm is None else "range-Doppler, to its own peak"
        draw_view(next(panels), name, baseline_magnitude, shape, view, limits)
    axes = next(panels)
    artist = draw_view(axes, title, magnitude, shape, view, limits)
    if not options.has_target:
        artist.set_alpha(0.2)
        axes.set_facecolor("white")
        add_note(axes, "nothing stands out of the noise", 0.5)
    elif options.scatterers is None:
        annotate_hidden_points(axes, peaks[:, :2], "peak")
    else:
        _draw_scatterers(axes, options, shape, view)
    draw_color_bar(figure, view, magnitude.max(), "dB from the peak")
    with write_atomically(path) as temporary:
        metadata = PngInfo()
        metadata.add_text("Comment", FIGURE_MARKER)
        _render_figure(figure).save(temporary, "png", compress_level=3, pnginfo=metadata)


def _draw_scatterers(
    axes: Axes, options: FigureOptions, shape: tuple[int, ...], view: View
) -> None:
    table = options.scatterers
    assert table is not None
    y, x = (
        view.rows.to_coordinate(table["row"], shape[0]),
        view.columns.to_coordinate(table["column"], shape[1]),
    )
    annotate_hidden_points(axes, np.c_[y, x], "listed scatterer")
    if options.mark_scatterers:
        x_std = table["column_std"] * abs(view.columns.step)
        x_std = table["cross_range_std_m"] if view.is_in_meters else x_std
        style: dict[str, Any] = {
            "color": _MARKER_COLOR,
            "mfc": "none",
            "mew": 0.6,
            "elinewidth": 0.6,
        }
        style |= {
            "ms": 9 if len(y) < _MIN_COUNT_FOR_SMALL_MARKERS else 3,
            "label": "scatterers, ± 2 standard errors",
        }
        axes.errorbar(x, y, 2 * table["row_std"] * view.rows.step, 2 * x_std, "o", **style)
        axes.legend(loc="upper right", fontsize=8, facecolor="black", labelcolor="white")


def _draw_mask(axes: Axes, mask: np.ndarray) -> None:
    axes.imshow(mask, "gray", vmin=0, vmax=1, aspect="auto", origin="lower")
    axes.set_title(f"received (white): {mask.mean():.0%}", fontsize=10)
    axes.set(xlabel="pulse", ylabel="frequency sample" if len(mask) > 1 else "")
    if len(mask) == 1:
        axes.set_yticks([])


def _draw_spread(axes: Axes, options: FigureOptions) -> None:
    assert options.doppler_spread is not None and options.interval is not None
    axes.plot(options.doppler_spread, color="black")
    axes.axvspan(options.interval.start, options.interval.stop, color="orange", alpha=0.4)
    axes.set(xlabel="pulse", ylabel=f"RMS Doppler spread ({options.spread_unit})", ylim=(0, None))
    axes.set_title(f"the chosen pulses, {options.interval.start}:{options.interval.stop}", size=10)


def _render_figure(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return copy_canvas_pixels(canvas)
