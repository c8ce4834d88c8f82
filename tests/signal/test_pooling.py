import pytest
import torch

from isarlab.signal.pooling import compute_moving_mean, compute_moving_sum


@pytest.mark.parametrize("radius", [0, 1, 9])
def test_windows_are_truncated_at_the_ends(radius):
    rows = torch.randn(6, 3)
    windows = [rows[max(0, index - radius) : index + radius + 1] for index in range(6)]
    sums = torch.stack([window.sum(dim=0) for window in windows])
    means = torch.stack([window.mean(dim=0) for window in windows])
    torch.testing.assert_close(compute_moving_sum(rows, radius), sums)
    torch.testing.assert_close(compute_moving_mean(rows, radius), means)
