import pytest
import torch

from isarlab.scatterers.regression import fit_random_effects


@pytest.mark.parametrize("scatter", [0, 3])
def test_regression_errors_cover_unstated_scatter(scatter):
    scores = []
    for _ in range(60):
        design, variances = torch.randn(20, 2).double(), torch.rand(20).double() + 0.1
        values = design.sum(dim=1) + torch.randn(20) * (variances + scatter**2).sqrt()
        means, stds = fit_random_effects(design, values, variances, has_known_scale=True)
        scores.append((means - 1) / stds)
    assert 0.65 < torch.cat(scores).square().mean().sqrt() < 1.2
    assert fit_random_effects(design[:2], values[:2], variances[:2], True)[1].isinf().all()
