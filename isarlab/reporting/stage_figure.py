"""The figure of an unrolled network's stages: their images, errors and shrinkage curves."""

import math

import numpy as np
from matplotlib.figure import Figure

from isarlab.reporting.image_panels import draw_decibels, make_cell_axes

_COLUMN_COUNT = 4


def draw_stage_figure(
    images: list[np.ndarray],
    reference: np.ndarray,
    errors: dict[str, dict[int, float]],
    knot_values: np.ndarray,
) -> Figure:
    """Draw each stage's image and the reference, then the errors and the shrinkage curves.

    Args:
        images: one complex (range, Doppler) image for each stage, like `reference`.
        errors: NRMSE, by method and then by stage or step.
        knot_values: (stages, knots), each stage's shrinkage at uniform knots from −1 to 1.
    """
    panels = {f"x of stage {n}": image for n, image in enumerate(images, start=1)}
    panels["reference"] = reference
    row_count = math.ceil((len(panels) + 2) / _COLUMN_COUNT)
    figure = Figure(figsize=(3.7 * _COLUMN_COUNT, 3.4 * row_count), layout="constrained")
    remaining_axes = iter(figure.subplots(row_count, _COLUMN_COUNT, squeeze=False).flat)
    for (title, image), axes in zip(panels.items(), remaining_axes, strict=False):
        artist = draw_decibels(axes, title, image, *make_cell_axes(1), peak=np.abs(reference).max())
    figure.colorbar(artist, ax=axes, label="dB from the reference's peak")
    axes = next(remaining_axes)
    for method, by_step in errors.items():
        axes.semilogx(list(by_step), list(by_step.values()), "o-", label=method)
    axes.set(xlabel="stage or step", ylabel="NRMSE", ylim=(0, None))
    axes.legend()
    axes = next(remaining_axes)
    for stage, curve in enumerate(knot_values, start=1):
        axes.plot(np.linspace(-1, 1, len(curve)), curve, linewidth=1, label=f"stage {stage}")
    axes.set(xlabel="input", ylabel="learned shrinkage", xlim=(-0.4, 0.4), ylim=(-0.5, 0.5))
    axes.legend(fontsize=7)
    for unused in remaining_axes:
        unused.set_axis_off()
    return figure
