"""Drawing of radar images in decibels, singly and as a grid of panels."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.layout_engine import ConstrainedLayoutEngine

DYNAMIC_RANGE_DB = 40
COLORMAP = "inferno"
# Along each axis. A longer image is downsampled to this.
MAX_PANEL_PIXELS = 560
# Characters on each line of a title in a grid, and the height of such a line.
_TITLE_LINE_LENGTH = 30
_TITLE_LINE_INCHES = 0.17


@dataclass(frozen=True)
class Panel:
    """A complex (range, Doppler) image, with a `title` above it and a `note` below.

    It is drawn in dB from the magnitude `peak`, or from its own maximum if that is None.
    """

    title: str
    image: np.ndarray
    peak: float | None = None
    note: str = ""


@dataclass(frozen=True)
class ImageAxis:
    """A uniform axis with `step` per pixel, and the coordinate `center` at index length // 2."""

    label: str
    step: float
    center: float = 0

    @classmethod
    def from_ticks(cls, label: str, ticks: Any) -> "ImageAxis":
        """The axis through `ticks`, the uniformly spaced coordinates of all its pixels."""
        step = float(ticks[1] - ticks[0]) if len(ticks) > 1 else 1
        return cls(label, step, float(ticks[len(ticks) // 2]))

    def to_coordinate(self, index: Any, length: int) -> Any:
        """The coordinate of a fractional `index`, or of an array of them, among `length` pixels."""
        return (index - length // 2) * self.step + self.center

    def to_index(self, value: float, length: int) -> float:
        """The fractional index of the coordinate `value`, among `length` pixels."""
        return (value - self.center) / self.step + length // 2

    def compute_edges(self, length: int) -> tuple[float, float]:
        """The coordinates of the outer edges of the first and the last of `length` pixels."""
        return self.to_coordinate(-0.5, length), self.to_coordinate(length - 0.5, length)


def make_cell_axes(oversample: int | None) -> tuple[ImageAxis, ImageAxis]:
    """The range and Doppler axes in resolution cells, of `oversample` pixels each; or in pixels,
    if that is None.
    """
    if oversample is None:
        return ImageAxis("range pixel", 1), ImageAxis("Doppler pixel", 1)
    return ImageAxis("range cell", 1 / oversample), ImageAxis("Doppler cell", 1 / oversample)


def convert_to_display_db(image: np.ndarray, peak: float | None) -> np.ndarray:
    """A 2-D image's magnitude in dB from `peak`, or from its own maximum if that is None.

    An axis longer than `MAX_PANEL_PIXELS` is reduced to that length by max pooling.
    """
    magnitude = np.abs(image)
    # Averaging would attenuate an isolated scatterer until it was invisible.
    for axis, length in enumerate(magnitude.shape):
        if length > MAX_PANEL_PIXELS:
            starts = np.arange(MAX_PANEL_PIXELS) * length // MAX_PANEL_PIXELS
            magnitude = np.maximum.reduceat(magnitude, starts, axis)
    peak = magnitude.max() if peak is None else peak
    return 20 * np.log10(magnitude / (peak or 1) + 1e-12)


def set_title(axes: Axes, title: str) -> None:
    """Set a title as plain text, without math or control characters: it may hold a file name."""
    printable = "".join(c if c.isprintable() or c == "\n" else "?" for c in title)
    axes.set_title(printable, size=10, parse_math=False)


def draw_decibels(
    axes: Axes,
    title: str,
    image: np.ndarray,
    rows: ImageAxis,
    columns: ImageAxis,
    dynamic_range_db: float = DYNAMIC_RANGE_DB,
    peak: float | None = None,
) -> AxesImage:
    """Draw a 2-D image from −`dynamic_range_db` to 0 dB, where 0 dB is the magnitude `peak`, or
    the image's maximum if that is None. Return the artist.
    """
    extent = (*columns.compute_edges(image.shape[1]), *rows.compute_edges(image.shape[0]))
    level_db = convert_to_display_db(image, peak)
    set_title(axes, title)
    axes.set(xlabel=columns.label, ylabel=rows.label)
    return axes.imshow(
        level_db,
        COLORMAP,
        origin="lower",
        extent=extent,
        aspect="auto",
        vmin=-dynamic_range_db,
        vmax=0,
        interpolation="nearest" if axes.bbox.width > max(level_db.shape) else "antialiased",
    )


def draw_image_grid(
    rows: Sequence[Sequence[Panel]],
    oversample: int | None = 1,
    limits: Sequence[tuple[float, float]] = (),
) -> Figure:
    """Draw `rows` of panels on one color scale, with coordinates from the image's center.

    Args:
        oversample: pixels per resolution cell. None labels the axes in pixels.
        limits: the (low, high) pixel indices to show along range and along Doppler; all if empty.
    """
    column_count, image_axes = max(map(len, rows)), make_cell_axes(oversample)
    extra_line_count = sum(max(_wrap_title(panel).count("\n") for panel in row) for row in rows)
    height = 3.3 * len(rows) + _TITLE_LINE_INCHES * extra_line_count
    # The gap between rows keeps a note apart from the title below it.
    layout = ConstrainedLayoutEngine(hspace=0.06)
    figure = Figure(figsize=(2.9 * column_count + 1.3, height), layout=layout)
    grid = figure.subplots(len(rows), column_count, squeeze=False)
    for axes_row, panels in zip(grid, rows, strict=True):
        for axes, panel in zip(axes_row, panels, strict=False):
            title = _wrap_title(panel)
            artist = draw_decibels(axes, title, panel.image, *image_axes, peak=panel.peak)
            axes.set_xlabel(f"{image_axes[1].label}\n{panel.note}")
            for set_limits, ends, axis, length in zip(
                (axes.set_ylim, axes.set_xlim), limits, image_axes, panel.image.shape, strict=False
            ):
                set_limits(*(axis.to_coordinate(end, length) for end in ends))
            if axes is not axes_row[0]:
                axes.set_ylabel("")
        for unused in axes_row[len(panels) :]:
            unused.set_axis_off()
    figure.colorbar(artist, ax=grid, label="dB from the reference's peak", aspect=20 * len(rows))
    return figure


def _wrap_title(panel: Panel) -> str:
    title = f"{panel.title}, to its own peak" if panel.peak is None else panel.title
    return "\n".join(textwrap.fill(line, _TITLE_LINE_LENGTH) for line in title.split("\n"))


def draw_comparison_figure(
    example: dict[str, np.ndarray], model: str, oversample: int | None
) -> Figure:
    """Draw a run's reference, zero-filled image, estimate and error, side by side.

    Args:
        example: complex (range, Doppler) images under "reference", "zero_filled" and "estimate".
        model: the title of the estimate.
        oversample: pixels per resolution cell. None labels the axes in pixels.
    """
    reference, estimate = example["reference"], example["estimate"]
    images = {
        "reference": reference,
        model: estimate,
        f"{model} − reference": estimate - reference,
    }
    peak = float(np.abs(reference).max())
    first, *others = (Panel(title, image, peak) for title, image in images.items())
    return draw_image_grid(
        [[first, Panel("range-Doppler", example["zero_filled"]), *others]], oversample
    )
