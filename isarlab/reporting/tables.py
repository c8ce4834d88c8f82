"""Tables of scores, of differences and of training, as cells that any output format can render."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from isarlab.errors import InputError, require_choice
from isarlab.reporting.differences import Difference
from isarlab.reporting.labels import abbreviate_values
from isarlab.reporting.metric_columns import (
    MAXIMIZE,
    MINIMIZE,
    MetricColumn,
    get_metric_column,
    list_all_metrics,
    list_default_metrics,
)
from isarlab.reporting.sweep import RunGroup

# What a score table's rows and columns can vary, besides a setting.
_DIMENSION_TITLES = {"data": "data", "snr_db": "SNR (dB)", "ratio": "ratio", "method": "method"}
_DIMENSION_ALIASES = {"data.ratio": "ratio", "data.snr_db": "snr_db", "model": "method"}
_DIRECTION_BY_SUFFIX = {"max": MAXIMIZE, "min": MINIMIZE}
_TRAINING_METRICS = ("parameters", "training_steps", "training_seconds", "training_memory_mb")
_COST_METRICS = ("parameters", "flops", "latency_ms")
_LOSS_PREFIX = "training_loss_"


@dataclass(frozen=True)
class Cell:
    """A table's cell, which is `span` columns wide."""

    text: str
    bold: bool = False
    span: int = 1


@dataclass(frozen=True)
class Table:
    """Rows of cells. The first `label_count` cells of a row are labels, and the rest numbers."""

    heading: list[list[Cell]]
    body: list[list[Cell]]
    label_count: int


def format_metrics_table(validation: dict[str, float], test: dict[str, float]) -> str:
    """One run's mean scores as text for the terminal, with a line for each metric in `test`."""
    lines = [f"{'metric':<24}{'validation':>12}{'test':>12}"]
    for name, value in test.items():
        decimals = get_metric_column(name).decimals
        validation_text = f"{validation[name]:.{decimals}f}" if name in validation else "-"
        lines.append(f"{name:<24}{validation_text:>12}{value:>12.{decimals}f}")
    return "\n".join(lines)


def select_metric_columns(
    groups: list[RunGroup], metrics: Sequence[str]
) -> dict[str, MetricColumn]:
    """The columns of `metrics` by name, or those of the default metrics if it is empty.

    An entry may end in `:max` or `:min`, which sets the direction of the best value.
    """
    if not metrics:
        return {name: get_metric_column(name) for name in list_default_metrics(groups)}
    columns = {}
    for entry in metrics:
        name, _, suffix = entry.partition(":")
        require_choice("--metrics", name, list_all_metrics(groups))
        columns[name] = get_metric_column(name)
        if suffix:
            require_choice(f"--metrics {name}:", suffix, tuple(_DIRECTION_BY_SUFFIX))
            columns[name] = replace(columns[name], direction=_DIRECTION_BY_SUFFIX[suffix])
    return columns


def build_score_table(
    groups: list[RunGroup],
    metrics: dict[str, MetricColumn],
    rows: Sequence[str],
    columns: Sequence[str],
) -> Table:
    """Mean ± standard deviation over seeds, with each condition's best in bold.

    `rows` and `columns` list what varies along each: "method", "data", "ratio", "snr_db" or a
    setting's dotted key. Whatever else varies is added to the rows.
    """
    row_keys = [_DIMENSION_ALIASES.get(key, key) for key in rows]
    column_keys = [_DIMENSION_ALIASES.get(key, key) for key in columns]
    setting_keys = [key for key in (*row_keys, *column_keys) if key not in _DIMENSION_TITLES]
    for key in setting_keys:
        if not any(key in run.settings for group in groups for run in group.runs):
            raise InputError(
                f"{key} is no row or column: choose {', '.join(_DIMENSION_TITLES)} or a setting"
            )

    text_by_setting = {
        (key, id(group)): text
        for key in setting_keys
        for group, text in zip(
            groups, abbreviate_values(key, [each.runs[0].settings for each in groups]), strict=True
        )
        if group.runs[0].settings.get(key) is not None
    }

    def format_labels(group: RunGroup, keys: Sequence[str]) -> tuple[str, ...]:
        return tuple(
            text_by_setting.get((key, id(group))) or group.format_label(key, setting_keys)
            for key in keys
        )

    # The default layout also shows the dimensions that are constant, and the run counts.
    is_default_layout = not rows and not columns
    for key in _DIMENSION_TITLES:
        distinct = {format_labels(group, [key]) for group in groups}
        is_shown = len(distinct) > 1 or (is_default_layout and distinct != {("",)})
        if is_shown and key not in (*row_keys, *column_keys):
            row_keys.append(key)
    group_by_labels = {
        (format_labels(group, row_keys), format_labels(group, column_keys)): group
        for group in groups
    }
    row_labels = list(dict.fromkeys(row for row, _ in group_by_labels))
    column_labels = list(dict.fromkeys(column for _, column in group_by_labels))
    best_scores = _find_best_scores(groups, metrics)

    def build_cells(group: RunGroup | None) -> list[Cell]:
        if group is None:
            return [Cell("-")] * len(metrics)
        cells = [
            Cell(_format_score(group, name, column), bold=(id(group), name) in best_scores)
            for name, column in metrics.items()
        ]
        return [Cell(_format_run_counts(group)), *cells] if is_default_layout else cells

    titles = [Cell(column.title) for column in metrics.values()]
    label_count = len(row_keys)
    if is_default_layout:
        titles.insert(0, Cell("runs"))
        label_count += 1
    row_titles = [Cell(_DIMENSION_TITLES.get(key, key)) for key in row_keys]
    heading = [row_titles + titles * len(column_labels)]
    if column_keys:
        spanning_titles = [
            Cell(", ".join(map(_format_column_label, column_keys, labels)), span=len(titles))
            for labels in column_labels
        ]
        heading.insert(0, [Cell("")] * len(row_keys) + spanning_titles)
    body = []
    for row in row_labels:
        body.append(list(map(Cell, row)))
        for column in column_labels:
            body[-1] += build_cells(group_by_labels.get((row, column)))
    return Table(heading, body, label_count)


def build_difference_table(differences: list[Difference]) -> Table:
    """A row for each group. A difference is in bold if its confidence interval excludes zero."""
    metrics = list(dict.fromkeys(difference.metric for difference in differences))
    differences_by_group: dict[int, dict[str, Difference]] = defaultdict(dict)
    for difference in differences:
        differences_by_group[id(difference.group)][difference.metric] = difference
    body = []
    for by_metric in differences_by_group.values():
        first = next(iter(by_metric.values()))
        labels = [first.group.condition, first.group.method, first.baseline.method]
        row = list(map(Cell, [*labels, str(first.sample_count), str(first.pair_count)]))
        body.append(row + [_build_interval_cell(by_metric.get(metric)) for metric in metrics])
    label_titles = ["condition", "method", "minus"]
    titles = [*label_titles, "samples", "seeds", *(get_metric_column(m).title for m in metrics)]
    return Table([list(map(Cell, titles))], body, len(label_titles))


def build_training_table(groups: list[RunGroup]) -> Table:
    """A row for each trained method. Each loss has its own column, as losses do not compare."""
    trained_groups = [
        group
        for group in groups
        if group.finished_runs
        and "parameters" in group.finished_runs[0].metrics
        and group.finished_runs[0].directory.path.parent.name != "tests"
    ]
    available = list_all_metrics(trained_groups)
    names = [name for name in _TRAINING_METRICS if name in available]
    if any(
        group.summarize_metric("training_kept_step") != group.summarize_metric("training_steps")
        for group in trained_groups
    ):
        names.insert(2, "training_kept_step")
    columns = {name: get_metric_column(name) for name in names}
    for name in available:
        if name.startswith(_LOSS_PREFIX):
            columns[name] = MetricColumn(f"last {name.removeprefix(_LOSS_PREFIX)} loss", 4)
    body = []
    for group in trained_groups:
        settings = group.finished_runs[0].settings
        optimizer = settings.get("optimizer.name", settings.get("optimizer._target_", "-"))
        rate = "line search" if optimizer == "lbfgs" else str(settings.get("optimizer.lr", "-"))
        scores = [_format_score(group, name, column) for name, column in columns.items()]
        body.append(list(map(Cell, [group.condition, group.method, optimizer, rate, *scores])))
    label_titles = ["condition", "method", "optimizer", "learning rate"]
    titles = [*label_titles, *(column.title for column in columns.values())]
    return Table([list(map(Cell, titles))], body, len(label_titles))


def build_cost_table(groups: list[RunGroup]) -> Table:
    """A row for each method and condition whose cost was measured. Solver steps depend on both."""
    body = []
    for group in groups:
        if any(run.cost for run in group.finished_runs):
            scores = [_format_score(group, m, get_metric_column(m)) for m in _COST_METRICS]
            body.append(list(map(Cell, [group.condition, group.method, *scores])))
    label_titles = ["condition", "method"]
    titles = [*label_titles, *(get_metric_column(metric).title for metric in _COST_METRICS)]
    return Table([list(map(Cell, titles))], body, len(label_titles))


def _format_column_label(key: str, value: str) -> str:
    return {"method": value, "data": value, "snr_db": f"SNR {value} dB"}.get(key, f"{key} {value}")


def _format_run_counts(group: RunGroup) -> str:
    """The number of finished runs and then of the others, as in "3, 1 failed"."""
    counts = [str(len(group.finished_runs))] if group.finished_runs else []
    for status in ("failed", "unfinished"):
        if count := group.count_runs(status):
            counts.append(f"{count} {status}")
    return ", ".join(counts)


def _format_score(group: RunGroup, metric: str, column: MetricColumn) -> str:
    """Mean ± standard deviation, without the latter if it rounds to zero."""
    mean, std = group.summarize_metric(metric)
    if mean is None:
        return "-"
    mean_text, std_text = column.format_value(mean), column.format_value(std or 0, like=mean)
    return f"{mean_text} ± {std_text}" if float(std_text) else mean_text


def _find_best_scores(
    groups: list[RunGroup], metrics: dict[str, MetricColumn]
) -> set[tuple[int, str]]:
    """(id(group), metric) for the best mean of each metric in each condition.

    Means are compared as they are printed. If all of them tie, none is the best.
    """
    signed_means: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for group in groups:
        for name, column in metrics.items():
            if column.direction and (mean := group.summarize_metric(name)[0]) is not None:
                signed_mean = column.direction * float(column.format_value(mean))
                signed_means[group.condition, name][id(group)] = signed_mean
    return {
        (group_id, name)
        for (_, name), scores in signed_means.items()
        for group_id, score in scores.items()
        if score == max(scores.values()) > min(scores.values())
    }


def _build_interval_cell(difference: Difference | None) -> Cell:
    if difference is None:
        return Cell("-")
    mean, half_width = difference.mean, difference.half_width
    spec = f"+.{get_metric_column(difference.metric).decimals}f"
    if half_width is None:
        return Cell(f"{mean:{spec}}, no interval")
    text = f"{mean:{spec}} [{mean - half_width:{spec}}, {mean + half_width:{spec}}]"
    return Cell(text, bold=abs(mean) > half_width)
