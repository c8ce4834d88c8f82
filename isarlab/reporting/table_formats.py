"""Formatting of the report's tables as LaTeX, and of its numbers as CSV."""

import csv
import io
import re
from collections.abc import Sequence

from isarlab.reporting.differences import Difference
from isarlab.reporting.metric_columns import STANDARD_COLUMNS, list_all_metrics
from isarlab.reporting.sweep import RunGroup
from isarlab.reporting.tables import Cell, Table

# Every file of each format starts with these, which identify it as a report's.
LATEX_START = r"% Needs \usepackage{booktabs}."
CSV_START = "method,data,ratio,snr_db,"
_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "\n": " ",
    # Directly after the `\\` that ends a row, LaTeX would read these two as its arguments.
    "[": "{[}",
    "*": "{*}",
} | {character: f"\\{character}" for character in "&%$#_{}"}


def format_latex(table: Table) -> str:
    """`table` as a booktabs `tabular` environment, with the text of its cells escaped."""
    heading, body = (
        [" & ".join(map(_format_latex_cell, row)) + r" \\" for row in rows]
        for rows in (table.heading, table.body)
    )
    alignment = ("l" * table.label_count).ljust(len(table.heading[-1]), "r")
    lines = [LATEX_START, rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", *heading, r"\midrule"]
    return "\n".join([*lines, *body, r"\bottomrule", r"\end{tabular}", ""])


def _format_latex_cell(cell: Cell) -> str:
    text = cell.text.translate(str.maketrans(_LATEX_ESCAPES))
    text = re.sub(r"(?<![\w.])-(?=\d)", "$-$", text)
    if cell.bold:
        text = rf"\textbf{{\boldmath {text}}}" if "$" in text else rf"\textbf{{{text}}}"
    return rf"\multicolumn{{{cell.span}}}{{c}}{{{text}}}" if cell.span > 1 else text


def format_summary_csv(groups: list[RunGroup]) -> str:
    """A row for each group: its run counts, and each metric's mean and deviation over seeds."""
    statuses, metrics = ("finished", "failed", "unfinished"), list_all_metrics(groups)
    heading = [f"{metric}_{statistic}" for metric in metrics for statistic in ("mean", "std")]
    rows = []
    for group in groups:
        statistics = [value for metric in metrics for value in group.summarize_metric(metric)]
        rows.append((group, [*map(group.count_runs, statuses), *statistics]))
    return _format_csv([*statuses, *heading], rows)


def format_runs_csv(groups: list[RunGroup]) -> str:
    """A row for each run, whatever its status."""
    extra_metrics = list_all_metrics(groups)[len(STANDARD_COLUMNS) :]
    rows = [
        (
            group,
            [
                run.seed,
                run.status,
                *map(run.metrics.get, STANDARD_COLUMNS),
                run.directory.path.name,
                run.error,
                *map(run.metrics.get, extra_metrics),
                run.data_seed,
            ],
        )
        for group in groups
        for run in group.runs
    ]
    heading = ["seed", "status", *STANDARD_COLUMNS, "folder", "error", *extra_metrics, "data_seed"]
    return _format_csv(heading, rows)


def format_differences_csv(differences: list[Difference]) -> str:
    """A row for each difference, with the ends of its confidence interval if it has one."""
    rows = []
    for difference in differences:
        mean, half_width = difference.mean, difference.half_width
        ends = (None, None) if half_width is None else (mean - half_width, mean + half_width)
        counts = difference.sample_count, difference.pair_count
        cells = [difference.baseline.method, difference.metric, mean, *ends, *counts]
        rows.append((difference.group, cells))
    return _format_csv(["minus", "metric", "mean", "low", "high", "samples", "seeds"], rows)


def _format_csv(heading: list[str], rows: Sequence[tuple[RunGroup, Sequence[object]]]) -> str:
    """Each row starts with the columns of `CSV_START`, which identify its group."""
    lines: list[Sequence[object]] = [[*CSV_START.split(",")[:-1], *heading]]
    lines += [[group.method, group.scene, group.ratio, group.snr_db, *row] for group, row in rows]
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape_formula, line) for line in lines)
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[-=+@]", cell) else cell
