"""The adapters against deepinv itself. No test downloads weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import isarlab
from isarlab.data.build import build_data
from isarlab.interop import (
    make_deepinv_physics,
    merge_channels,
    split_channels,
    wrap_deepinv_denoiser,
)

deepinv = pytest.importorskip("deepinv")


class MatrixOperator(isarlab.Operator):
    image_shape = (6, 8)

    def __init__(self):
        self.matrix = torch.randn(8, 5, dtype=torch.complex64)

    def forward(self, image):
        return image @ self.matrix

    def adjoint(self, echo):
        return echo @ self.matrix.mH


class Shrinkage(deepinv.models.Denoiser):
    """The posterior mean under a prior in which 2% of the pixels have the variance 0.1."""

    def forward(self, x, sigma):
        noise, total = float(sigma) ** 2 + 1e-8, float(sigma) ** 2 + 0.1
        power = x.square().sum(dim=1, keepdim=True)
        log_odds = np.log(0.02 * noise / total) + power / 2 * (1 / noise - 1 / total)
        return x * log_odds.sigmoid() * 0.1 / total


OPERATORS = {
    "pulses": lambda: isarlab.Aperture(torch.rand(2, 1, 8) < 0.6, (6, 8), phase=torch.rand(2, 8)),
    "both": lambda: isarlab.Aperture(torch.rand(1, 6, 8) < 0.6, (6, 8), "frequency"),
    "oversampled": lambda: isarlab.Aperture(torch.rand(2, 1, 8) < 0.6, (6, 8), oversample=2),
    "matrix": MatrixOperator,
}


@pytest.fixture
def batch():
    data = build_data("points", size=32, density=0.02, ratio=0.5, snr_db=30)
    return data.make_sample("test", 0)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_physics_is_the_operator_and_its_prox_is_optimal(name):
    operator = OPERATORS[name]()
    physics = make_deepinv_physics(operator)
    x, z = torch.randn(2, 2, 2, *operator.image_shape)
    y = physics(x)
    assert torch.equal(merge_channels(y), operator.forward(merge_channels(x)))
    assert physics.adjointness_test(x, num_samples=2) < 1e-4
    torch.testing.assert_close(physics.A_adjoint_A(x), physics.A_adjoint(y), atol=1e-4, rtol=0)
    assert (physics.A(physics.A_dagger(y)) - y).norm() < 2e-3 * y.norm()
    for gamma in (0.3, 50.0, torch.tensor([0.5, 4.0]).view(2, 1, 1, 1)):
        solution = physics.prox_l2(z, y, gamma)
        gradient = gamma * physics.A_adjoint(physics.A(solution) - y) + solution - z
        assert gradient.norm() < 2e-3 * (gamma * physics.A_adjoint(y) + z).norm()
    torch.testing.assert_close(physics.prox_l2(None, y, 2.0), physics.prox_l2(0 * z, y, 2.0))


def test_an_apertures_prox_is_its_data_step(batch):
    z, least_norm = torch.randn_like(batch.label), batch.operator.least_norm(batch.echo)
    physics = make_deepinv_physics(batch.operator)
    actual = physics.prox_l2(split_channels(z), split_channels(batch.echo), 4.0)
    expected = batch.operator.data_step(z, least_norm, torch.tensor(0.25))
    assert torch.equal(merge_channels(actual), expected)


def test_noise_is_added_only_to_received_samples_and_the_mask_is_fixed(batch):
    physics = make_deepinv_physics(batch.operator, deepinv.physics.GaussianNoise(0.1))
    noise = physics.clone()(torch.zeros(1, 2, 32, 32))
    assert torch.equal(noise != 0, physics.mask == 1)
    with pytest.raises(isarlab.InputError, match="mask cannot be updated"):
        physics.update(mask=torch.ones_like(noise))


@pytest.mark.parametrize("method", ["plug_and_play", "ddrm"])
def test_solvers_and_samplers_recover_a_sparse_scene(batch, method, error_db):
    sigmas = np.geomspace(0.5, 0.005, 40)
    if method == "ddrm":
        solver = deepinv.sampling.DDRM(Shrinkage(), sigmas)
    else:
        prior = deepinv.optim.PnP(Shrinkage())
        solver = deepinv.optim.HQS(
            deepinv.optim.L2(), prior, stepsize=100.0, g_param=list(sigmas), max_iter=len(sigmas)
        )
    physics = make_deepinv_physics(batch.operator, deepinv.physics.GaussianNoise(0.002))
    image = merge_channels(solver(split_channels(batch.echo), physics))
    assert error_db(batch.operator.adjoint(batch.echo), batch.label) > -5
    assert error_db(image, batch.label) < -20


@pytest.mark.parametrize("oversample", [1, 2])
def test_the_splitting_loss_hides_received_samples_and_trains(batch, oversample):
    physics = make_deepinv_physics(replace(batch.operator, oversample=oversample))
    y, loss = split_channels(batch.echo), deepinv.loss.SplittingLoss(split_ratio=0.8)
    network = deepinv.models.DnCNN(2, 2, depth=3, nf=8, pretrained=None)
    model = loss.adapt_model(deepinv.models.ArtifactRemoval(network))
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.01), []
    for _ in range(20):
        optimizer.zero_grad()
        value = loss(model(y, physics, update_parameters=True), y, physics, model)
        value.backward()
        optimizer.step()
        losses.append(value.item())
    (visible,) = model.get_masks()
    assert (visible <= physics.mask).all() and 0.7 < visible.sum() / physics.mask.sum() < 0.9
    assert np.mean(losses[-5:]) < losses[0]


def test_a_deepinv_denoiser_runs_and_gets_gradients_inside_adndeq(batch):
    network = deepinv.models.DnCNN(2, 2, depth=3, nf=8, pretrained=None)
    model = isarlab.build_model("adndeq", width=4, max_steps=10)
    model.denoiser = wrap_deepinv_denoiser(network)
    (model(batch.echo, batch.operator).image - batch.label).norm().backward()
    assert all(0 < parameter.grad.norm() < torch.inf for parameter in network.parameters())
