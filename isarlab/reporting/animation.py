"""A recording's frame sequence as an animated GIF, with one color scale and one zoom throughout.

Matplotlib draws the axes and the text. Each frame's image is copied into its pixel buffer, because
drawing the image with Matplotlib would take several times as long as everything else.
"""

from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from isarlab.fast.parallel import map_in_parallel
from isarlab.io.files import write_atomically
from isarlab.io.results import FIGURE_MARKER
from isarlab.reporting.apodization import MAX_UPSAMPLING
from isarlab.reporting.image_panels import (
    COLORMAP,
    MAX_PANEL_PIXELS,
    convert_to_display_db,
    set_title,
)
from isarlab.reporting.view import (
    View,
    annotate_hidden_points,
    compute_magnitude,
    compute_view_limits,
    copy_canvas_pixels,
    create_panel_figure,
    crop_to_limits,
    draw_color_bar,
    draw_view,
    find_zoom_peaks,
)
from isarlab.reporting.zoom import Limits

_FRAME_DURATION_MS = 150
# The GIF format's limit.
_PALETTE_SIZE = 256
# Palette entries for the color scale. The others are grays for the text.
_LEVEL_COUNT = 240
# Display pixels per resolution cell, for an animation that is not calibrated in dBsm.
_MIN_UPSAMPLING = 2


def write_animation(path: Path, frames: np.ndarray, titles: Sequence[str], view: View) -> None:
    """Write a looping GIF, atomically.

    Args:
        frames: complex images, (frames, range, Doppler).
        titles: one for each frame.
    """
    # A first pass finds the zoom and the scale, so that the frames' magnitudes need not be kept.
    # It is coarse, unless the peaks' levels are to be read in dBsm.
    min_upsampling = _MIN_UPSAMPLING if view.unit_dbsm is None else MAX_UPSAMPLING
    compute_preview = partial(compute_magnitude, view=view, max_upsampling=min_upsampling)
    max_projection = reduce(np.maximum, map_in_parallel(compute_preview, frames))
    image_shape, peak = frames.shape[1:], max_projection.max()
    zoom_peaks = find_zoom_peaks(max_projection, image_shape, view)
    limits = compute_view_limits(zoom_peaks, image_shape, view)
    pixels_per_cell = _compute_pixels_per_cell(limits, view)
    upsampling = int(np.clip(pixels_per_cell, min_upsampling, MAX_UPSAMPLING))

    figure = create_panel_figure(1)
    axes, magnitude = figure.axes[0], compute_magnitude(frames[0], view, upsampling)
    artist = draw_view(axes, "", magnitude, image_shape, view, limits, peak)
    artist.set_visible(False)
    draw_color_bar(figure, view, peak, "dB from the peak of all frames")
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background, buffer = canvas.copy_from_bbox(figure.bbox), np.asarray(canvas.buffer_rgba())
    annotate_hidden_points(axes, zoom_peaks[:, :2], "peak")

    region, _ = crop_to_limits(magnitude, image_shape, view, limits)
    left, bottom, right, top = map(round, axes.bbox.extents)
    panel_buffer = buffer[::-1][bottom:top, left:right]
    # The corners of `limits`, as fractions of the region's extent.
    edges = np.reshape(artist.get_extent(), (2, 2))
    corners = ((np.array(limits[::-1]) - edges[:, :1]) / np.diff(edges)).T
    colors = colormaps[COLORMAP](np.linspace(0, 1, _LEVEL_COUNT), bytes=True)
    resampling = Image.Resampling.NEAREST if view.band is None else Image.Resampling.BILINEAR

    def render_panel(frame: np.ndarray) -> np.ndarray:
        """RGBA pixels with the shape of `panel_buffer`."""
        level_db = convert_to_display_db(compute_magnitude(frame, view, upsampling, region), peak)
        fraction = (level_db / view.dynamic_range_db + 1).clip(0, 1)
        levels = Image.fromarray((fraction * (_LEVEL_COUNT - 1)).round().astype(np.uint8))
        box = (corners * levels.size).ravel().tolist()
        size = panel_buffer.shape[1::-1]
        levels = levels.transform(size, Image.Transform.EXTENT, box, resampling)
        return colors.take(np.asarray(levels), axis=0)

    palette, gif_frames = _make_palette(colors), []
    for pixels, title in zip(map_in_parallel(render_panel, frames), titles, strict=True):
        canvas.restore_region(background)
        panel_buffer[:] = pixels
        set_title(axes, title)
        for text in (axes.title, *axes.texts):
            axes.draw_artist(text)
        rgb_frame = copy_canvas_pixels(canvas)
        gif_frames.append(rgb_frame.quantize(palette=palette, dither=Image.Dither.NONE))
    with write_atomically(path) as temporary:
        gif_frames[0].save(
            temporary,
            "gif",
            save_all=True,
            append_images=gif_frames[1:],
            duration=_FRAME_DURATION_MS,
            loop=0,
            optimize=False,
            comment=FIGURE_MARKER,
        )


def _make_palette(colors: np.ndarray) -> Image.Image:
    """A palette image of the RGBA `colors`, followed by grays."""
    grays = np.linspace(0, 255, _PALETTE_SIZE - len(colors)).astype(np.uint8).repeat(3)
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.r_[colors[:, :3].ravel(), grays].tobytes())
    return palette


def _compute_pixels_per_cell(limits: Limits, view: View) -> float:
    """Panel pixels per image pixel, along the axis on which `limits` span more of the latter."""
    steps = view.rows.step, view.columns.step
    spans = (abs((high - low) / step) for (low, high), step in zip(limits, steps, strict=True))
    return MAX_PANEL_PIXELS / (max(spans) + 2)
