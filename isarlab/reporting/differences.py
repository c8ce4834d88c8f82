"""Paired differences between methods, with confidence intervals over samples and seeds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from isarlab.reporting.sweep import RunGroup

_CONFIDENCE_LEVEL = 0.95

RunPair = tuple[object, np.ndarray]
"""The data seed of two runs' common test set, and their scores' differences, (samples,)."""


@dataclass(frozen=True)
class Difference:
    """The mean of `metric` for `group` minus that for `baseline`, on the same samples.

    Attributes:
        half_width: of the 95% confidence interval; None for a single sample.
        sample_count: distinct test samples.
        pair_count: pairs of runs.
    """

    group: RunGroup
    baseline: RunGroup
    metric: str
    mean: float
    half_width: float | None
    sample_count: int
    pair_count: int


def compute_differences(
    groups: list[RunGroup], metrics: Sequence[str], baseline: str | None
) -> Iterator[Difference]:
    """Yield each group's difference from the baseline of its condition, for each of `metrics`.

    `baseline` is one of a method's `list_names()`. With None, it is the method with the
    lowest complex error. A condition that lacks the baseline is skipped.
    """
    groups_by_condition = defaultdict(list)
    for group in groups:
        if group.finished_runs:
            groups_by_condition[group.condition].append(group)
    for members in groups_by_condition.values():
        if (baseline_group := _select_baseline(members, baseline)) is None:
            continue
        for group in members:
            if group is baseline_group:
                continue
            for metric in metrics:
                if pairs := _pair_runs(group, baseline_group, metric):
                    statistics = compute_mean_and_interval(pairs)
                    yield Difference(group, baseline_group, metric, *statistics)


def _select_baseline(groups: list[RunGroup], name: str | None) -> RunGroup | None:
    if name is None:
        return min(groups, key=lambda group: group.summarize_metric("complex_error_db")[0] or 0)
    matches = [group for group in groups if group.method == name]
    matches += [group for group in groups if name in group.aliases]
    matches += [group for group in groups if name in group.list_names()]
    return matches[0] if matches else None


def _pair_runs(group: RunGroup, baseline: RunGroup, metric: str) -> list[RunPair]:
    """The pairs of runs on each common test set, except those with a non-finite difference.

    Runs are paired in the order of their seeds. If one method has fewer runs, their mean is paired
    with each run of the other.
    """
    baseline_scores_by_seed = _read_scores_by_data_seed(baseline, metric)
    pairs: list[RunPair] = []
    for data_seed, scores in _read_scores_by_data_seed(group, metric).items():
        baseline_scores = baseline_scores_by_seed.get(data_seed)
        if not baseline_scores or len(set(map(len, scores + baseline_scores))) > 1:
            continue
        if len(scores) > len(baseline_scores):
            baseline_scores = [np.mean(baseline_scores, axis=0)]
        elif len(scores) < len(baseline_scores):
            scores = [np.mean(scores, axis=0)]
        rows = np.array(scores) - np.array(baseline_scores)
        pairs += [(data_seed, row) for row in rows if np.isfinite(row).all()]
    return pairs


def _read_scores_by_data_seed(group: RunGroup, metric: str) -> dict[object, list[np.ndarray]]:
    """For each test set, the (samples,) scores of each run, sorted by the runs' seeds as text."""
    scores_by_seeds = {
        (run.seed, run.data_seed): scores
        for run in group.finished_runs
        if (scores := run.directory.read_scores().get(metric)) is not None
    }
    result: dict[object, list[np.ndarray]] = {data_seed: [] for _, data_seed in scores_by_seeds}
    for seed, data_seed in sorted(scores_by_seeds, key=str):
        result[data_seed].append(scores_by_seeds[seed, data_seed])
    return result


def compute_mean_and_interval(pairs: list[RunPair]) -> tuple[float, float | None, int, int]:
    """The `mean`, `half_width`, `sample_count` and `pair_count` of a `Difference`.

    On one test set, the variances over samples and over seeds add, with Satterthwaite's degrees of
    freedom. On several, the variance of the test sets' means includes both.
    """
    rows_by_data_seed = defaultdict(list)
    for data_seed, row in pairs:
        rows_by_data_seed[data_seed].append(row)
    tables = [np.array(rows) for rows in rows_by_data_seed.values()]
    if len(tables) > 1:
        marginal_means = [np.array([table.mean() for table in tables])]
    else:
        marginal_means = [tables[0].mean(axis=0), tables[0].mean(axis=1)]
    mean, sample_count = float(marginal_means[0].mean()), sum(table.shape[1] for table in tables)
    if len(marginal_means[0]) < 2:
        return mean, None, sample_count, len(pairs)
    # Each component's variance of the mean, and its degrees of freedom.
    components = [(x.var(ddof=1) / len(x), len(x) - 1) for x in marginal_means if len(x) > 1]
    variance = sum(component for component, _ in components)
    degrees_of_freedom = variance**2 / sum(v**2 / dof for v, dof in components) if variance else 1
    quantile = stats.t.ppf((1 + _CONFIDENCE_LEVEL) / 2, degrees_of_freedom)
    return mean, float(quantile * variance**0.5), sample_count, len(pairs)
