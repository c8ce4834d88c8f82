import pytest
import torch

from isarlab.data.build import build_data
from isarlab.models.bayesian.posterior import Posterior


@pytest.mark.parametrize("pattern", ["azimuth", "block", "range", "both"])
def test_the_posterior_mean_equals_the_dense_solution(pattern):
    batch = build_data("points", size=12, pattern=pattern, ratio=0.5).make_sample("test", 0)
    aperture, data = batch.operator, batch.operator.least_norm(batch.echo.cdouble())
    groups, gain = aperture.make_alias_groups(), 0.4 * torch.rand(1, 12, 12).double() + 0.01
    guess, mean = torch.randn(2, 1, 12, 12, dtype=torch.complex128)
    posterior = Posterior.solve(data, aperture, groups, gain, guess, mean, steps=60)

    rho = posterior.noise / posterior.interference
    penalty = (rho * (1 - gain) / gain).flatten()
    projector = aperture.project(torch.eye(144, dtype=torch.complex128).view(-1, 12, 12))
    system = projector.flatten(1).T + torch.diag(penalty)
    expected = torch.linalg.solve(system, data.flatten() + penalty * mean.flatten())
    torch.testing.assert_close(posterior.image.flatten(), expected, atol=1e-5, rtol=0)
