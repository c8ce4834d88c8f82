"""The posterior under structured gaps, against dense linear algebra."""

import pytest
import torch

from isarlab.models.bayesian import exact_posterior
from isarlab.models.bayesian.exact_posterior import ExactPosterior, Rows
from isarlab.physics.aperture import Aperture


def create_problem(mask=None):
    """Aᴴy, the aperture, the prior variances and the noise power, for two range cells."""
    mask = torch.arange(24) % 8 < 3 if mask is None else mask
    aperture, shape = Aperture(mask[None, None], (2, len(mask))), (1, 2, len(mask))
    data = aperture.project(torch.randn(shape, dtype=torch.complex128))
    return data, aperture, torch.rand(shape).double() ** 4, torch.full((1, 1, 1), 0.05).double()


def create_dense_operator(aperture):
    mask = aperture.received_pulses[0]
    return torch.fft.ifft(torch.eye(len(mask)).double(), norm="ortho")[mask]


def test_the_exact_posterior_equals_the_dense_one():
    data, aperture, prior, noise = create_problem()
    posterior = exact_posterior.exact(data, aperture, prior, noise)
    matrix = create_dense_operator(aperture)
    for row in range(2):
        row_noise = posterior.noise[0, row]
        covariance = (matrix.mH @ matrix / row_noise + torch.diag(1 / prior[0, row])).inverse()
        torch.testing.assert_close(posterior.image[0, row], covariance @ data[0, row] / row_noise)
        variance = (posterior.gain * posterior.interference)[0, row]
        torch.testing.assert_close(variance, covariance.diagonal().real)


def test_the_flat_posterior_is_the_exact_one_under_a_constant_prior():
    data, aperture, _, noise = create_problem()
    level = torch.full_like(noise, 0.7)
    expected = exact_posterior.exact(data, aperture, level.expand(data.shape), noise)
    actual = ExactPosterior.flat(data, aperture, level, expected.noise)
    torch.testing.assert_close(vars(actual), vars(expected))


def test_the_negative_log_evidence_equals_the_dense_one():
    data, aperture, prior, noise = create_problem()
    matrix, variances = create_dense_operator(aperture), (prior + noise)[0]
    covariances, samples = matrix * variances[:, None] @ matrix.mH, data[0] @ matrix.T
    quadratic_forms = torch.linalg.vecdot(samples, torch.linalg.solve(covariances, samples)).real
    actual = Rows(aperture.received_pulses[0], variances).surprise(data[0])
    torch.testing.assert_close(actual, quadratic_forms + covariances.slogdet().logabsdet)


def test_the_gradient_equals_finite_differences():
    data, aperture, prior, noise = create_problem()

    def compute_correlation(variances):
        return Rows(aperture.received_pulses[0], variances).compute_correlation(data[0])

    assert torch.autograd.gradcheck(compute_correlation, (prior + noise)[0].requires_grad_())


def test_iteration_reaches_the_exact_mean():
    data, aperture, prior, noise = create_problem()
    start = ExactPosterior.flat(data, aperture, prior.mean(dim=2, keepdim=True), noise)
    actual = exact_posterior.iterated(data, aperture, prior, noise, start)
    expected = exact_posterior.exact(data, aperture, prior, actual.noise)
    torch.testing.assert_close(actual.image, expected.image, atol=1e-3, rtol=0)


@pytest.mark.parametrize("weak_row", [0, 1])
def test_rows_that_are_solved_by_different_methods_keep_their_order(weak_row, error_db):
    data, aperture, prior, noise = create_problem(torch.arange(256) % 8 < 3)
    prior[:, 1 - weak_row] *= 100
    start = ExactPosterior.flat(data, aperture, prior.mean(dim=2, keepdim=True), noise)
    actual = exact_posterior.solve(data, aperture, prior, noise, start)
    expected = exact_posterior.exact(data, aperture, prior, noise)
    assert error_db(actual.image[:, 1 - weak_row], expected.image[:, 1 - weak_row]) < -200
    assert -200 < error_db(actual.image[:, weak_row], expected.image[:, weak_row]) < -60
