"""Curves of a sweep's scores: against the conditions, against a setting, and during training."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from matplotlib.figure import Figure

from isarlab.reporting.metric_columns import get_metric_column
from isarlab.reporting.sweep import Run, RunGroup

# A blank image can have a high PSNR, so PSNR is never drawn without the complex error.
_PLOTTED_METRICS = ("psnr", "complex_error_db")
_CONDITION_TITLES = {"ratio": "sampling ratio", "snr_db": "SNR (dB)"}
_PANEL_TITLES = {"ratio": "sampling ratio {}", "snr_db": "SNR {} dB"}
# One fewer than the colors, so that curves of one color have different markers.
_MARKERS = "osD^vP*X<"
# Points that a curve against a setting, or against epochs, needs in order to be drawn.
_MIN_POINT_COUNT = 3
# The threshold in rule (40) of the 2D-ADN paper.
_DEPTH_TOLERANCE = 1e-3
_COLOR_COUNT = 10
# Each one serves `_COLOR_COUNT` curves.
_LINE_STYLES = ("-", "--", ":", "-.")
_MAX_PANELS_PER_ROW = 4
_PANEL_WIDTH_INCHES = 3.4
_PANEL_HEIGHT_INCHES = 2.8
# For the y axis' ticks and label.
_MARGIN_INCHES = 0.6
# Characters on each line of a legend's entry.
_LEGEND_LINE_LENGTH = 36

Point = tuple[float, float, float]
"""x, mean and standard deviation."""
PointsByPanel = dict[str, dict[str, list[Point]]]
"""The points of each curve, by panel title and curve name."""
GroupsByPanel = dict[str, dict[str, list[tuple[float, RunGroup]]]]
"""Each x of a curve with its group, by panel title and curve name."""


def draw_curve_figures(groups: list[RunGroup]) -> Iterator[tuple[str, Figure]]:
    """Yield a caption and a figure for whatever varies among `groups`, which share one `scene`."""
    groups = [group for group in groups if group.finished_runs]
    for x_key, panel_key in (("ratio", "snr_db"), ("snr_db", "ratio")):
        panels: GroupsByPanel = defaultdict(lambda: defaultdict(list))
        for group in groups:
            if isinstance(x := getattr(group, x_key), int | float):
                title = _PANEL_TITLES[panel_key].format(group.format_label(panel_key))
                panels[title][group.method].append((x, group))
        if _count_max_points(panels) > 1:
            x_title = _CONDITION_TITLES[x_key]
            yield f"Against {x_title}", _draw_score_curves(panels, x_title)
    for key, panels in _group_by_setting(groups).items():
        if _count_max_points(panels) >= _MIN_POINT_COUNT:
            yield f"Against {key}", _draw_score_curves(panels, key)
    if figure := _draw_training_curves(groups):
        yield "Validation during training", figure


def describe_selected_depths(groups: list[RunGroup]) -> Iterator[str]:
    """Yield a sentence for each sweep over 2D-ADN's `stages`, with the depth that it selects.

    The paper's rule (40) selects the first N at which the loss E has
    ((E_N − E_N−1) / E_N−1)² < 0.001.
    """
    for title, curves in _group_by_setting(groups).get("stages", {}).items():
        for method, points in curves.items():
            losses = sorted(
                (depth, loss)
                for depth, group in points
                if (loss := group.summarize_metric("training_loss_relative")[0])
            )
            changes = [
                (depth, loss / previous_loss - 1)
                for (previous_depth, previous_loss), (depth, loss) in pairwise(losses)
                if depth == previous_depth + 1
            ]
            if changes and points[0][1].model_name == "adn":
                depths = (f"{n:g}" for n, change in changes if change**2 < _DEPTH_TOLERANCE)
                selected = next(depths, "none")
                yield f"Depth by the 2D-ADN paper's rule, for {method} at {title}: {selected}"


def _group_by_setting(groups: list[RunGroup]) -> dict[str, GroupsByPanel]:
    """The curves against each numeric setting that varies, by the last component of its key."""
    by_key: dict[str, GroupsByPanel] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for group in groups:
        for key in group.varying_keys:
            x = group.runs[0].settings.get(key)
            if isinstance(x, int | float) and not isinstance(x, bool) and math.isfinite(x):
                curves = by_key[key.rpartition(".")[2]][_format_condition(group)]
                curves[group.label.format_text(omitted_keys=[key])].append((x, group))
    # Settings that vary together give curves of one point, which are merged by family.
    for panels in by_key.values():
        for curves in panels.values():
            for name in [name for name in curves if len(curves[name]) == 1]:
                points = curves.pop(name)
                curves[points[0][1].family] += points
    return by_key


def _format_condition(group: RunGroup) -> str:
    return f"ratio {group.ratio}, {group.snr_db} dB"


def _count_max_points(panels: GroupsByPanel) -> int:
    """The number of distinct x on the longest curve."""
    curves = (curve for curves in panels.values() for curve in curves.values())
    return max((len({x for x, _ in curve}) for curve in curves), default=0)


def _draw_score_curves(panels: GroupsByPanel, x_title: str) -> Figure:
    groups = (g for curves in panels.values() for curve in curves.values() for _, g in curve)
    metrics = list(_PLOTTED_METRICS)
    if any(group.summarize_metric("training_memory_mb")[0] for group in groups):
        metrics.append("training_memory_mb")

    def compute_points(curve: list[tuple[float, RunGroup]], metric: str) -> list[Point]:
        summaries = ((x, *group.summarize_metric(metric)) for x, group in curve)
        return sorted((x, mean, std or 0) for x, mean, std in summaries if mean is not None)

    panels_by_metric = {
        metric: {
            title: {name: compute_points(curve, metric) for name, curve in curves.items()}
            for title, curves in panels.items()
        }
        for metric in metrics
    }
    return _draw_panel_grid(panels_by_metric, x_title)


def _draw_training_curves(groups: list[RunGroup]) -> Figure | None:
    """The validation scores of each group's first run against epochs; None if none has enough."""
    panels_by_metric: dict[str, PointsByPanel] = {m: defaultdict(dict) for m in _PLOTTED_METRICS}
    for group in groups:
        run = group.finished_runs[0]
        epochs_per_step = _compute_epochs_per_step(run)
        for metric, panels in panels_by_metric.items():
            history = run.directory.read_curve(f"val/{metric}")
            if len(history) >= _MIN_POINT_COUNT:
                panels[_format_condition(group)][group.method] = [
                    ((step + 1) * epochs_per_step, value, 0.0) for step, value in history.items()
                ]
    return _draw_panel_grid(panels_by_metric, "epochs") if panels_by_metric["psnr"] else None


def _compute_epochs_per_step(run: Run) -> float:
    """Epochs per optimizer step, from the run's settings or else from its logged epochs."""
    if run.settings.get("optimizer.name") == "lbfgs":
        return 1.0
    scene_count = run.settings.get("data.train_scenes")
    batch_size = run.settings.get("training.batch_size")
    if scene_count and batch_size:
        accumulation = run.settings.get("trainer.accumulate_grad_batches") or 1
        return 1 / math.ceil(math.ceil(scene_count / batch_size) / accumulation)
    epoch_by_step = run.directory.read_curve("epoch")
    return (max(epoch_by_step.values(), default=0) + 1) / (max(epoch_by_step, default=0) + 1)


def _draw_panel_grid(panels_by_metric: dict[str, PointsByPanel], x_title: str) -> Figure:
    """Rows of panels for each metric, of which "psnr" must be one, above a common legend."""
    psnr_panels = panels_by_metric["psnr"]
    rows_per_metric = math.ceil(len(psnr_panels) / _MAX_PANELS_PER_ROW)
    column_count = math.ceil(len(psnr_panels) / rows_per_metric)
    shape = rows_per_metric * len(panels_by_metric), column_count
    # A single column would be too narrow for the legend, so its panels are side by side.
    row_count, column_count = shape if column_count > 1 else shape[::-1]
    names = list(dict.fromkeys(name for curves in psnr_panels.values() for name in curves))
    size = _PANEL_WIDTH_INCHES * column_count + _MARGIN_INCHES, _PANEL_HEIGHT_INCHES * row_count
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(row_count, column_count, sharex=True, squeeze=False)
    artists = {}
    blocks = grid.reshape(len(panels_by_metric), rows_per_metric, -1)
    for block, (metric, panels) in zip(blocks, panels_by_metric.items(), strict=True):
        for axes, (title, curves) in zip(block.flat, panels.items(), strict=False):
            axes.sharey(block[0, 0])
            for name, points in curves.items():
                if points:
                    style = _get_curve_style(names.index(name))
                    artists[name] = axes.errorbar(*zip(*points, strict=True), capsize=3, **style)
            axes.grid(alpha=0.3)
            axes.tick_params(labelbottom=True)
            axes.set_title(title, fontsize=10, parse_math=False)
            axes.set_xlabel(x_title, parse_math=False)
        for axes in block[:, 0]:
            axes.set_ylabel(get_metric_column(metric).title)
        for unused in block.flat[len(panels) :]:
            unused.set_axis_off()
    _add_legend_below(figure, artists)
    return figure


def _get_curve_style(index: int) -> dict[str, str]:
    line_style = _LINE_STYLES[index // _COLOR_COUNT % len(_LINE_STYLES)]
    marker = _MARKERS[index % len(_MARKERS)]
    return {"color": f"C{index % _COLOR_COUNT}", "marker": marker, "linestyle": line_style}


def _add_legend_below(figure: Figure, artist_by_name: dict[str, Any]) -> None:
    """Add a legend with as many columns as fit, and make `figure` taller by its height."""
    texts = [textwrap.fill(name, _LEGEND_LINE_LENGTH) for name in artist_by_name]
    for column_count in range(min(len(texts), _COLOR_COUNT), 0, -1):
        legend = figure.legend(
            artist_by_name.values(),
            texts,
            loc="outside lower center",
            ncols=column_count,
            fontsize=9,
            frameon=False,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
        extent = legend.get_window_extent()
        if extent.width <= figure.bbox.width or column_count == 1:
            figure.set_figheight(figure.get_figheight() + extent.height / figure.dpi)
            return
        legend.remove()
