"""The report of a sweep: one self-contained page, its tables as CSV and LaTeX, and PDF figures."""

import base64
import io
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import matplotlib
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from isarlab.errors import InputError
from isarlab.io.files import write_atomically, write_text
from isarlab.io.results import FIGURE_MARKER
from isarlab.reporting import table_formats
from isarlab.reporting.curves import describe_selected_depths, draw_curve_figures
from isarlab.reporting.differences import compute_differences
from isarlab.reporting.sample_figures import draw_sample_figures
from isarlab.reporting.selection import rename_methods, select_methods
from isarlab.reporting.sweep import SCORING_KEY, RunGroup, read_sweep
from isarlab.reporting.tables import (
    build_cost_table,
    build_difference_table,
    build_score_table,
    build_training_table,
    select_metric_columns,
)

_DEFAULT_DIFFERENCE_METRICS = ("psnr", "complex_error_db")
# Text that each file of a report contains. A file without it is never replaced.
_MARKER_BY_SUFFIX = {
    ".html": " · isarlab</title>",
    ".csv": table_formats.CSV_START,
    ".tex": table_formats.LATEX_START,
    ".pdf": FIGURE_MARKER,
}
# Characters of a caption that are kept in its figure's file name.
_MAX_STEM_LENGTH = 80


def write_report(
    directory: Path,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    metrics: Sequence[str] = (),
    methods: Sequence[str] = (),
    baseline: str | None = None,
    samples: Sequence[int] = (0,),
    renames: Sequence[str] = (),
) -> list[Path]:
    """Write the report of all runs below `directory` into it. Return the paths, the page's first.

    Args:
        rows, columns: the layout of the score table; see `build_score_table`.
        metrics: the scores to show; see `select_metric_columns`.
        methods: those to show, in order; see `select_methods`. Empty means all.
        baseline: the method that is subtracted from the others; see `compute_differences`.
        samples: the indices of the test samples to draw.
        renames: "OLD=NEW" entries; see `rename_methods`.
    """
    groups = select_methods(rename_methods(read_sweep(directory), renames), methods)
    if baseline:
        select_methods(groups, [baseline])  # Raises if there is no such method.
    metric_columns = select_metric_columns(groups, metrics)
    difference_metrics = list(metric_columns) if metrics else _DEFAULT_DIFFERENCE_METRICS
    differences = list(compute_differences(groups, difference_metrics, baseline))
    tables = {
        "summary": build_score_table(groups, metric_columns, rows, columns),
        "differences": build_difference_table(differences),
        "training": build_training_table(groups),
        "cost": build_cost_table(groups),
    }
    figures = {
        "Curves": list(_draw_curves_by_scene(groups)),
        "Images": list(draw_sample_figures(groups, samples)),
    }
    templates = Environment(loader=PackageLoader("isarlab.reporting", "."), autoescape=True)
    page = templates.get_template("report.html.jinja").render(
        title=directory.resolve().name,
        tables=tables,
        notes=list(_list_notes(groups)),
        cost_notes=list(_list_cost_notes(groups)),
        finished_count=sum(len(group.finished_runs) for group in groups),
        incomplete_runs=[
            (group, run) for group in groups for run in group.runs if run.status != "finished"
        ],
        figures={
            section: [(caption, _encode_data_url(figure)) for caption, figure in captioned]
            for section, captioned in figures.items()
        },
    )
    text_by_name = {
        "report.html": page,
        "summary.csv": table_formats.format_summary_csv(groups),
        "runs.csv": table_formats.format_runs_csv(groups),
        **{f"{name}.tex": table_formats.format_latex(table) for name, table in tables.items()},
        "differences.csv": table_formats.format_differences_csv(differences),
    }
    figure_directory = directory / "figures"
    figure_by_path = _make_figure_paths(figure_directory, figures["Images"] + figures["Curves"])
    paths = [*(directory / name for name in text_by_name), *figure_by_path]
    for path in paths:
        if path.exists() and not _is_report_file(path):
            raise InputError(f"{path} is not from an earlier report: move it away")
    for name, text in text_by_name.items():
        write_text(directory / name, text)
    _write_figures(figure_directory, figure_by_path)
    return paths


def _list_notes(groups: list[RunGroup]) -> Iterator[str]:
    """Yield the sentences that follow the score table."""
    yield from describe_selected_depths(groups)
    runs = [run for group in groups for run in group.finished_runs]
    if {run.settings[SCORING_KEY] for run in runs} == {"aligned"}:
        yield "Scores ignore a constant phase and a Doppler shift."
    elif any(SCORING_KEY in group.scene for group in groups):
        yield (
            f"Rows that differ in {SCORING_KEY} are not compared: aligned scores ignore a constant "
            "phase and a Doppler shift, and magnitude_aligned scores a shift by whole pixels. "
            "To align a run's scores, use isarlab evaluate RUN test.align=true."
        )
    elif aligned := dict.fromkeys(
        group.condition
        for group in groups
        for run in group.finished_runs
        if run.settings[SCORING_KEY] != "plain"
    ):
        yield f"Scores ignore a constant phase and a Doppler shift at: {'; '.join(aligned)}."
    # Only the runs of external methods have `sha.images`.
    code_hashes = {r.settings.get("sha.isarlab") for r in runs if "sha.images" not in r.settings}
    if len(code_hashes) > 1:
        yield "These runs were made by different versions of isarlab's code."


def _list_cost_notes(groups: list[RunGroup]) -> Iterator[str]:
    """Yield the sentences that follow the cost table."""
    costs = [(group.method, run.cost) for group in groups for run in group.finished_runs]
    if devices := dict.fromkeys(cost["device"] for _, cost in costs if "device" in cost):
        warning = " Latencies on different devices do not compare." if len(devices) > 1 else ""
        yield f"Latency was measured on: {'; '.join(devices)}.{warning}"
    reasons = {method: cost["flops_withheld"] for method, cost in costs if "flops_withheld" in cost}
    for method, reason in reasons.items():
        yield f"The FLOPs of {method} are withheld: {reason}."


def _draw_curves_by_scene(groups: list[RunGroup]) -> Iterator[tuple[str, Figure]]:
    for scene in dict.fromkeys(group.scene for group in groups):
        scene_groups = [group for group in groups if group.scene == scene]
        for caption, figure in draw_curve_figures(scene_groups):
            yield f"{caption} {scene}".strip(), figure


def _encode_data_url(figure: Figure) -> str:
    """Render `figure` as a PNG in a data URL, and freeze its layout."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    # Computing the layout again would double the time that the PDF takes.
    figure.set_layout_engine("none")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _make_figure_paths(
    directory: Path, captioned_figures: Iterable[tuple[str, Figure]]
) -> dict[Path, Figure]:
    """A distinct PDF path for each figure, derived from its caption."""
    figure_by_path: dict[Path, Figure] = {}
    for caption, figure in captioned_figures:
        stem = re.sub(r"[^a-z0-9]+", "_", caption.lower())[:_MAX_STEM_LENGTH].strip("_")
        path, number = directory / f"{stem}.pdf", 1
        while path in figure_by_path:
            number += 1
            path = directory / f"{stem}_{number}.pdf"
        figure_by_path[path] = figure
    return figure_by_path


def _write_figures(directory: Path, figure_by_path: dict[Path, Figure]) -> None:
    """Write the figures, after deleting those of any earlier report in `directory`."""
    directory.mkdir(exist_ok=True)
    for path in directory.glob("*.pdf"):
        if _is_report_file(path):
            path.unlink()
    # Under Hydra's logging, fontTools would print every step of embedding a font.
    logger = logging.getLogger("fontTools")
    previous_level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        # Journals reject the Type 3 fonts that Matplotlib embeds by default.
        with matplotlib.rc_context({"pdf.fonttype": 42}):
            for path, figure in figure_by_path.items():
                with write_atomically(path) as temporary:
                    figure.savefig(temporary, dpi=200, metadata={"Subject": FIGURE_MARKER})
    finally:
        logger.setLevel(previous_level)


def _is_report_file(path: Path) -> bool:
    return _MARKER_BY_SUFFIX[path.suffix].encode() in path.read_bytes()
