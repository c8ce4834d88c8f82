"""The fitter against the model's equation, finite differences and a dense Jacobian."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.polynomial import legendre

from isarlab.physics.band import Band
from isarlab.scatterers.fit import Fit, synthesize_echo
from isarlab.scatterers.model import FIRST_FADING, PARAMETER_COUNT, Centers
from isarlab.scatterers.residual_image import ResidualImage
from isarlab.scatterers.samples import prepare_samples


def create_fit(motion, is_weighted=False):
    mask = (torch.arange(40) ** 2 % 7 < 3)[None]
    values, grid = prepare_samples(torch.randn(15, 40, dtype=torch.cfloat) * mask, mask, Band())
    if is_weighted:
        weights = {"pulse_weights": torch.rand(len(values)), "range_weights": torch.rand(15)}
        grid = replace(grid, **{name: weight + 0.2 for name, weight in weights.items()})
    parameters = torch.randn(3, PARAMETER_COUNT).double() * 0.3
    parameters[:, :4] *= 5
    is_free = torch.ones_like(parameters, dtype=torch.bool)
    return Fit(values, grid, Centers(parameters, is_free, torch.tensor(motion).double()))


def compute_dense_jacobian(fit):
    centers, columns = fit.centers, []
    vector = torch.cat([centers.parameters.flatten(), centers.motion])
    for step in 3e-3 * torch.eye(len(vector)).double():
        echoes = [
            synthesize_echo(Centers(v[:-5].view(3, -1), centers.is_free, v[-5:]), fit.grid)
            for v in (vector + step, vector - step)
        ]
        columns.append((echoes[0] - echoes[1]) / 6e-3)
    return torch.stack(columns)


def test_the_echo_equals_the_closed_form():
    bandwidth, curvature, warp, common, drift = motion = (0.1, 0.4, 0.05, 0.2, 0.3)
    fit = create_fit(motion)
    u, p = fit.grid.times.numpy()[:, None], fit.grid.frequencies.numpy()
    angle, q, expected = np.sqrt(2 * bandwidth * curvature), u + warp * u**2, 0
    for row in fit.centers.parameters.numpy():
        real, imaginary, range_cells, doppler, chirp, slope = row[:FIRST_FADING]
        psi = doppler * np.sin(angle * q) / angle + chirp * q**2
        psi += range_cells * (1 - np.cos(angle * q)) / bandwidth
        envelope = np.exp(legendre.legval(2 * u, [0, *row[FIRST_FADING:]]))
        cycles = psi + common * u**2 - p * (range_cells - bandwidth * psi - drift * u)
        amplitude = (real + 1j * imaginary) * envelope / envelope.mean()
        expected = expected + amplitude * np.exp(slope * p + 2j * np.pi * cycles)
    np.testing.assert_allclose(synthesize_echo(fit.centers, fit.grid), expected, atol=1e-4)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_normal_equations_equal_the_dense_ones(is_weighted):
    fit = replace(create_fit([0, 0, 0, 0.2, 0], is_weighted), free_motion=(0, 1, 3, 4))
    fit.centers.parameters[:, 4] = 0
    jacobian = compute_dense_jacobian(fit)[[*range(3 * PARAMETER_COUNT), -5, -4, -2, -1]]
    weighted = torch.stack([fit.grid.weight_samples(column) for column in jacobian]).flatten(1)
    expected = (weighted.conj() @ jacobian.flatten(1).T).real.double()
    normal, gradient = fit.compute_normal_equations(0)
    scales = expected.diagonal().rsqrt()
    assert ((normal - expected) * scales * scales[:, None]).abs().max() < 0.01
    expected_gradient = (weighted.conj() @ fit.residual.flatten()).real
    assert ((gradient - expected_gradient) * scales).abs().max() < 0.01 * fit.cost**0.5
    block = fit.compute_diagonal_blocks(0)[0]
    torch.testing.assert_close(block, normal[:PARAMETER_COUNT, :PARAMETER_COUNT])


def test_the_fit_converges_to_migrating_centers():
    truth = create_fit([0.05, 0.1, 0.05, 0, 0], is_weighted=True)
    truth.centers.parameters[:, 2:4] = torch.tensor([[-4.2, 1.3], [0.4, -2.6], [3.7, 0.2]])
    start = replace(truth.centers, parameters=truth.centers.parameters + 0.05)
    fit = Fit(synthesize_echo(truth.centers, truth.grid), truth.grid, start).refine_parameters(
        1e-9, 50, 1
    )
    torch.testing.assert_close(fit.centers.positions, truth.centers.positions, atol=2e-3, rtol=0)


def test_the_residual_image_is_the_gain_of_one_more_point():
    fit = create_fit([0, 0, 0, 0, 0], is_weighted=True)
    point = Centers.from_positions(torch.tensor([[2.5, -3.0]]), fit.centers.motion)
    gain = fit.cost - Fit(fit.residual, fit.grid, point).refit_amplitudes(0).cost
    image = ResidualImage(fit)
    assert float(image.get_windows(point.positions, (0, 0))) == pytest.approx(gain, rel=0.02)
