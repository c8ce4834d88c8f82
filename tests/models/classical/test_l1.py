import pytest
import torch

from isarlab import Aperture, load_model
from isarlab.data.build import build_data
from isarlab.models.classical.admm import Admm
from isarlab.models.classical.l1 import L1Problem, apply_soft_threshold
from isarlab.models.parts.stage import run_admm_stage
from isarlab.models.registry import MODELS


@pytest.mark.parametrize("name", ["fista", "admm"])
@pytest.mark.parametrize("oversample", [1, 2])
def test_the_result_meets_the_l1_optimality_conditions(name, oversample):
    data = build_data("points", size=(15, 24), pattern="both", ratio=0.6, oversample=oversample)
    batch = data.make_sample("test", 0)
    echo, aperture = batch.echo.cdouble(), batch.operator
    model = load_model(name, threshold=0.1, tolerance=1e-9, max_steps=20_000, fineness=1)
    image = model(echo, aperture).image
    threshold = 0.1 * aperture.adjoint(echo).abs().max()
    correlation = aperture.adjoint(echo - aperture.forward(image)) / threshold
    assert correlation.abs().max() < 1.001
    torch.testing.assert_close(correlation[image != 0], image[image != 0].sgn(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["fista", "admm"])
def test_reaching_max_steps_is_reported(name):
    batch = build_data("points", size=32).make_sample("test", 0)
    assert not load_model(name, max_steps=3)(batch.echo, batch.operator).converged
    assert load_model(name)(batch.echo, batch.operator).converged


def test_the_soft_threshold_works_in_any_memory_layout():
    values, threshold = torch.randn(2, 5, 7, dtype=torch.complex64).mT, torch.rand(2, 1, 1)
    expected = values.sgn() * (values.abs() - threshold).relu()
    torch.testing.assert_close(apply_soft_threshold(values, threshold), expected)


def test_an_admm_step_equals_the_stage_of_the_networks():
    aperture = build_data("points", size=12, ratio=0.5).make_sample("test", 0).operator
    z, u, image = torch.randn(3, 1, 12, 12, dtype=torch.complex128)
    problem = L1Problem(aperture.project(image), aperture, torch.tensor(0.1), rho=0.3)
    _, *expected = run_admm_stage(z, u, problem.data, aperture, 0.3, 1.4, problem.shrink_moduli)
    torch.testing.assert_close(Admm(rho=0.3, eta=1.4).step((z, u), 0, problem), expected)


@pytest.mark.parametrize("accelerated", [False, True])
@pytest.mark.parametrize("name", ["fista", "admm"])
def test_each_item_of_a_batch_stops_independently(name, accelerated):
    settings = {"threshold": 0.02, "tolerance": 1e-5}
    model = load_model(name, **settings) if accelerated else MODELS[name](**settings)
    ratios = torch.tensor([1, 0.7, 0.4]).view(3, 1, 1)
    aperture = Aperture(torch.rand(3, 1, 24) < ratios, (8, 24))
    scene = torch.randn(3, 8, 24, dtype=torch.complex128) * (torch.rand(8, 24) < 0.1)
    echo = aperture.forward(scene)
    estimate = model(echo, aperture)
    assert len(estimate.steps.unique()) > 1
    for item in torch.arange(3)[:, None]:
        expected = model(echo[item], aperture.select(item))
        assert estimate.steps[item] == expected.steps
        torch.testing.assert_close(estimate.image[item], expected.image)
