"""Confidence intervals of paired differences."""

import csv

import numpy as np
import pytest
from scipy import stats

from isarlab.reporting.differences import compute_mean_and_interval
from isarlab.reporting.report import write_report


def test_a_difference_has_the_paired_t_interval(add_run, tmp_path):
    rng = np.random.default_rng(0)
    first = rng.normal(30, 5, 12)
    second = first + rng.normal(1, 0.3, 12)
    add_run("rd", psnr=first)
    add_run("adn", psnr=second)
    write_report(tmp_path, baseline="rd", metrics=["psnr"])
    (row,) = csv.DictReader((tmp_path / "differences.csv").read_text().splitlines())
    expected = stats.ttest_rel(second, first).confidence_interval()
    assert (float(row["low"]), float(row["high"])) == pytest.approx(expected)


@pytest.mark.parametrize("has_one_test_set", [True, False])
def test_the_intervals_have_nominal_coverage_over_seeds_and_samples(has_one_test_set):
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        table = rng.normal(size=(4, 1)) + rng.normal(size=(1 if has_one_test_set else 4, 24)) * 2
        mean, half_width, *_ = compute_mean_and_interval(
            [(0 if has_one_test_set else n, r) for n, r in enumerate(table)]
        )
        covered.append(abs(mean) < half_width)
    assert 0.92 < np.mean(covered) < 0.98
