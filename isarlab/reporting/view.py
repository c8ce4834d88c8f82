"""The zoom, the color scale and the panel that a recording's figure and its animation share.

Throughout, `image_shape` is the (range, Doppler) shape of the complex image, and `magnitude` is
the result of `compute_magnitude`, which covers the same extent with more pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from PIL import Image

from isarlab.physics.band import Band
from isarlab.reporting.apodization import MAX_UPSAMPLING, compute_display_magnitude
from isarlab.reporting.image_panels import COLORMAP, DYNAMIC_RANGE_DB, ImageAxis, draw_decibels
from isarlab.reporting.zoom import Limits, compute_target_limits, find_local_maxima

_PANEL_SIZE_INCHES = 5.2
_PANEL_GAP_INCHES = 0.9
_LEFT_MARGIN_INCHES = 0.85
_RIGHT_MARGIN_INCHES = 1.2
_BOTTOM_MARGIN_INCHES = 0.65
_TOP_MARGIN_INCHES = 0.45
# The color bar's width, and its distance from the last panel.
_COLOR_BAR_INCHES = 0.2
# A larger image is drawn as it is, because apodization makes several copies of it.
_MAX_APODIZED_PIXELS = 4096**2
# Resolution cells that the zoom shows at least, along each axis.
_MIN_ZOOM_CELLS = 32
# The zoom includes peaks down to this level below the strongest.
_ZOOM_RANGE_DB = 30
# The magnitude's quantile that measures the noise. Apodization lowers the noise's median.
_NOISE_QUANTILE = 0.7
# Amplitude ratio to that quantile, above which the zoom includes a peak.
_MIN_PEAK_TO_NOISE_RATIO = 5


@dataclass(frozen=True)
class View:
    """How a recording's image is displayed.

    Attributes:
        rows, columns: the axes of the complex image.
        dynamic_range_db: the span of the color scale.
        zoom: whether to show only the box around the target.
        band: the image's frequency samples, for interpolation. None draws the pixels as they are.
        apodize: whether interpolation also removes the sidelobes.
        oversample: pixels of the complex image per resolution cell.
        limits: along the rows and the columns, in the axes' units. None leaves one to the zoom.
        unit_dbsm: the RCS of a scatterer whose peak is 1, for a calibrated color bar.
    """

    rows: ImageAxis
    columns: ImageAxis
    dynamic_range_db: float = DYNAMIC_RANGE_DB
    zoom: bool = True
    band: Band | None = None
    apodize: bool = True
    oversample: int = 1
    limits: tuple[tuple[float, float] | None, ...] = (None, None)
    unit_dbsm: float | None = None

    @property
    def is_in_meters(self) -> bool:
        return all(axis.label.endswith("(m)") for axis in (self.rows, self.columns))


def compute_magnitude(
    image: np.ndarray,
    view: View,
    max_upsampling: int = MAX_UPSAMPLING,
    region: Sequence[slice] = (slice(None), slice(None)),
) -> np.ndarray:
    """The 2-D magnitude that `view` displays, or its `region`; see `compute_display_magnitude`.

    `image` is complex, (range, Doppler), or (channels, range, Doppler) to sum the channels' powers.
    """
    if image.ndim == 3:
        channels = (compute_magnitude(channel, view, max_upsampling, region) for channel in image)
        return reduce(np.hypot, channels)
    if view.band is None or image.size > _MAX_APODIZED_PIXELS:
        return np.abs(image[*region])
    return compute_display_magnitude(image, view.band, view.apodize, max_upsampling, region)


def _make_magnitude_axes(
    magnitude: np.ndarray, image_shape: tuple[int, ...], view: View
) -> list[ImageAxis]:
    """The view's two axes, with their steps scaled to the pixels of `magnitude`."""
    return [
        replace(axis, step=axis.step * image_length / magnitude_length)
        for axis, image_length, magnitude_length in zip(
            (view.rows, view.columns), image_shape, magnitude.shape, strict=True
        )
    ]


def find_zoom_peaks(magnitude: np.ndarray, image_shape: tuple[int, ...], view: View) -> np.ndarray:
    """The peaks that determine the zoom, (peaks, 3).

    The columns are the coordinates along `view.rows` and `view.columns`, and the power relative to
    the strongest peak.
    """
    maximum = magnitude.max() or 1
    level_threshold = maximum * 10 ** (-min(_ZOOM_RANGE_DB, view.dynamic_range_db) / 20)
    noise_threshold = _MIN_PEAK_TO_NOISE_RATIO * np.quantile(magnitude[::3, ::3], _NOISE_QUANTILE)
    pixels = find_local_maxima(magnitude, min(max(level_threshold, noise_threshold), maximum / 2))
    coordinates = [
        axis.to_coordinate(pixels[:, dimension], magnitude.shape[dimension])
        for dimension, axis in enumerate(_make_magnitude_axes(magnitude, image_shape, view))
    ]
    return np.column_stack([*coordinates, (magnitude[*pixels.T] / maximum) ** 2])


def compute_view_limits(peaks: np.ndarray, image_shape: tuple[int, ...], view: View) -> Limits:
    """The limits to display, in the axes' units, for `peaks` from `find_zoom_peaks`.

    Each is the one in `view.limits`, or else the zoom's, or else the image's edges.
    """
    image_axes = view.rows, view.columns
    edges = [sorted(axis.compute_edges(n)) for axis, n in zip(image_axes, image_shape, strict=True)]
    limits = [(low, high) for low, high in edges]
    if view.zoom and len(peaks):
        cell_sizes = np.abs([axis.step for axis in image_axes]) * view.oversample
        units = np.ones(2) if view.is_in_meters else cell_sizes
        min_size = _MIN_ZOOM_CELLS * cell_sizes / units
        box = compute_target_limits(peaks[:, :2] / units, peaks[:, 2], min_size)
        limits = [
            (max(low * unit, low_edge), min(high * unit, high_edge))
            for (low, high), unit, (low_edge, high_edge) in zip(box, units, edges, strict=True)
        ]
    return [specified or default for specified, default in zip(view.limits, limits, strict=True)]


def crop_to_limits(
    magnitude: np.ndarray, image_shape: tuple[int, ...], view: View, limits: Limits
) -> tuple[list[slice], list[ImageAxis]]:
    """The rows and the columns of `magnitude` that cover `limits`, and the axes of that region."""
    region, region_axes = [], []
    magnitude_axes = _make_magnitude_axes(magnitude, image_shape, view)
    for axis, ends, length in zip(magnitude_axes, limits, magnitude.shape, strict=True):
        first, last = np.clip(sorted(axis.to_index(end, length) for end in ends), 0, length - 1)
        indices = slice(int(first), int(last) + 2)
        center_index = indices.start + len(range(length)[indices]) // 2
        region.append(indices)
        region_axes.append(replace(axis, center=axis.to_coordinate(center_index, length)))
    return region, region_axes


def draw_view(
    axes: Axes,
    title: str,
    magnitude: np.ndarray,
    image_shape: tuple[int, ...],
    view: View,
    limits: Limits,
    peak: float | None = None,
) -> AxesImage:
    """Draw `magnitude` within `limits`, in dB from `peak` or else from its own maximum."""
    # Cropping comes first, so that downsampling to the panel keeps the region's detail.
    region, (rows, columns) = crop_to_limits(magnitude, image_shape, view, limits)
    peak = magnitude.max() if peak is None else peak
    artist = draw_decibels(
        axes, title, magnitude[*region], rows, columns, view.dynamic_range_db, peak
    )
    if view.band is not None:
        artist.set_interpolation("bilinear")
    axes.set_facecolor("black")
    axes.set(ylim=limits[0], xlim=limits[1], aspect="equal" if view.is_in_meters else "auto")
    return artist


def annotate_hidden_points(axes: Axes, positions: np.ndarray, noun: str) -> None:
    """Add a note that counts the `positions`, (points, 2) as (y, x), outside the limits of `axes`.

    `noun` names one point, as in "peak".
    """
    low, high = np.transpose([axes.get_ylim(), axes.get_xlim()])
    if count := int(((positions < low) | (positions > high)).any(axis=1).sum()):
        subject = f"1 {noun} lies" if count == 1 else f"{count} {noun}s lie"
        add_note(axes, f"{subject} outside this view", 0.03)


def add_note(axes: Axes, text: str, height: float) -> None:
    """Draw centered `text` on a white box, at `height` as a fraction of the height of `axes`."""
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85}
    axes.text(0.5, height, text, transform=axes.transAxes, ha="center", size=9, bbox=box)


def draw_color_bar(figure: Figure, view: View, peak: float, label: str) -> None:
    """Draw the color bar of a figure from `create_panel_figure`, with the magnitude `peak` on top.

    It is in dBsm if `view` is calibrated, and otherwise in dB from `peak`, under `label`.
    """
    top_db = 0.0
    if view.unit_dbsm is not None:
        top_db, label = view.unit_dbsm + 20 * np.log10(peak + 1e-300), "RCS (dBsm)"
    scale = ScalarMappable(Normalize(top_db - view.dynamic_range_db, top_db), COLORMAP)
    figure.colorbar(scale, cax=figure.axes[-1], label=label)


def create_panel_figure(panel_count: int) -> Figure:
    """A figure whose axes are a row of `panel_count` square panels, and then a color bar's.

    Their positions are fixed, because a layout engine would draw everything twice.
    """
    pitch = _PANEL_SIZE_INCHES + _PANEL_GAP_INCHES
    width = _LEFT_MARGIN_INCHES + panel_count * pitch - _PANEL_GAP_INCHES + _RIGHT_MARGIN_INCHES
    height = _BOTTOM_MARGIN_INCHES + _PANEL_SIZE_INCHES + _TOP_MARGIN_INCHES
    figure = Figure(figsize=(width, height), dpi=110)
    spans = [(_LEFT_MARGIN_INCHES + k * pitch, _PANEL_SIZE_INCHES) for k in range(panel_count)]
    spans.append((width - _RIGHT_MARGIN_INCHES + _COLOR_BAR_INCHES, _COLOR_BAR_INCHES))
    bottom, axes_height = _BOTTOM_MARGIN_INCHES / height, _PANEL_SIZE_INCHES / height
    for left, axes_width in spans:
        figure.add_axes((left / width, bottom, axes_width / width, axes_height))
    return figure


def copy_canvas_pixels(canvas: FigureCanvasAgg) -> Image.Image:
    """An RGB copy of what has been drawn on `canvas`."""
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
