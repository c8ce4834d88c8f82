import pytest
import torch
from scipy import stats

from isarlab.signal.statistics import compute_gamma_quantile, compute_running_median


@pytest.mark.parametrize("sample_count", [0.5, 1, 4, 200])
@pytest.mark.parametrize("deviations", [2, 3.72])
def test_gamma_quantile_matches_scipy(sample_count, deviations):
    expected = stats.gamma.isf(stats.norm.sf(deviations), sample_count) / sample_count
    assert compute_gamma_quantile(sample_count, deviations) == pytest.approx(expected, rel=0.08)


def test_running_median_keeps_a_trend_and_removes_a_peak():
    trend = torch.logspace(0, 2, 50)
    torch.testing.assert_close(compute_running_median(trend, 6), trend)
    peaked = torch.ones(50).index_fill(0, torch.arange(20, 25), 100)
    torch.testing.assert_close(compute_running_median(peaked, 6), torch.ones(50))
