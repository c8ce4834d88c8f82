from dataclasses import replace

import pytest
import torch
from torch.profiler import profile

from isarlab import load_model
from isarlab.analysis.image_quality import compute_image_scores
from isarlab.data.build import build_data
from isarlab.data.samples import concatenate_batches
from isarlab.models.adndeq import AdnDeq
from isarlab.solvers.anderson import Anderson


def make_batch(count, **settings):
    data = build_data("aircraft", **settings)
    return concatenate_batches([data.make_sample("test", index) for index in range(count)])


def test_the_size_and_the_solver_match_the_paper():
    model = AdnDeq()
    assert sum(p.numel() for p in model.parameters()) == 112_130
    assert model.solver == Anderson(memory=5, tolerance=0.01, max_steps=50, momentum=0.3)


def test_the_implicit_gradient_equals_finite_differences_in_float64():
    model = AdnDeq(width=4, eta=1.0, tolerance=1e-13, max_steps=600).double()
    with torch.no_grad():
        # A linear denoiser underneath makes the map a contraction, with one fixed point.
        denoiser = model.denoiser
        for conv in (denoiser.first, *denoiser.inner, denoiser.last):
            conv.weight.mul_(0.1)
        denoiser.first.weight[:2, 0, 1, 1] += torch.tensor([1, -1])
        denoiser.last.weight[0, :2, 1, 1] += torch.tensor([0.3, -0.3])
        for conv, norm in zip(denoiser.inner, denoiser.norms, strict=True):
            conv.weight[range(4), range(4), 1, 1] += 1
            norm.weight.fill_(1)
            norm.bias.normal_(std=0.05)
    batch = make_batch(2, size=12, ratio=0.5)

    def compute_loss():
        estimate = model(batch.echo.cdouble(), batch.operator)
        assert estimate.converged.all()
        return (estimate.image - batch.label).abs().square().sum()

    compute_loss().backward()
    for name, parameter in model.named_parameters():
        direction, original = torch.randn_like(parameter), parameter.detach().clone()
        with torch.no_grad():
            losses = []
            for step in (1e-7, -1e-7):
                parameter.copy_(original + step * direction)
                losses.append(compute_loss())
            parameter.copy_(original)
        expected = float(losses[0] - losses[1]) / 2e-7
        actual = float((parameter.grad * direction).sum())
        assert actual == pytest.approx(expected, rel=1e-4, abs=1e-4), name


def test_training_memory_does_not_grow_with_the_step_count():
    batch = make_batch(1, size=24)

    def measure_peak_bytes(steps):
        model = AdnDeq(tolerance=0, max_steps=steps)
        with profile(profile_memory=True) as record:
            estimate = model(batch.echo, batch.operator)
            estimate.image.abs().sum().backward()
        assert estimate.steps == steps
        events = [e for e in record.profiler.kineto_results.events() if e.name() == "[memory]"]
        changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
        return int(torch.tensor(changes).cumsum(0).max())

    baseline_bytes = measure_peak_bytes(6)
    assert baseline_bytes > 1e6
    assert measure_peak_bytes(48) < 1.05 * baseline_bytes


def test_a_nan_sample_does_not_affect_the_others():
    batch, model = make_batch(2, size=32, ratio=0.5), load_model("adndeq", precision="float32")
    corrupted = batch.echo.clone()
    corrupted[0] = torch.nan
    with torch.no_grad():
        clean, estimate = (model(echo, batch.operator) for echo in (batch.echo, corrupted))
    assert estimate.converged.tolist() == [False, True]
    torch.testing.assert_close(estimate.image[1], clean.image[1], atol=1e-3, rtol=1e-3)


@torch.no_grad()
@pytest.mark.slow
def test_the_shipped_weights_hold_their_equilibrium_in_either_precision():
    batch = make_batch(2, ratio=0.5, snr_db=10)
    # The rows that hold the target: a quarter of the cost, with scenes like those of the training.
    aperture = replace(batch.operator, shape=(64, 256), domain="range")
    label = batch.label[:, 96:160]
    echo = aperture.forward(batch.operator.adjoint(batch.echo)[:, 96:160])

    def compute_psnr(**settings):
        estimate = load_model("adndeq", **settings)(echo, aperture)
        assert (estimate.steps <= settings.get("max_steps", 50)).all()
        return float(compute_image_scores(estimate.image, label)["psnr"].mean())

    float32_psnr = compute_psnr(precision="float32")
    assert compute_psnr(precision="bfloat16") > float32_psnr - 0.1
    assert compute_psnr(precision="float32", max_steps=200, tolerance=0) > float32_psnr - 0.3
    assert compute_psnr(precision="float32", max_steps=2, warm_start=False) < float32_psnr - 1


@torch.no_grad()
@pytest.mark.slow
def test_rounding_does_not_keep_a_solve_from_converging():
    batch, model = make_batch(1, size=48, ratio=0.5), load_model("adndeq", precision="bfloat16")
    function = model.build_equilibrium_map(
        model.normalize_echo(batch.echo, batch.operator)[0], batch.operator
    )
    floor = float(function.solve(Anderson(5, 0, 60, 0.3)).residual)
    solver = Anderson(5, 0.75 * floor, 60, 0.3)
    assert not function.solve(solver).converged
    assert replace(function, falls_back_to_float32=True).solve(solver).converged
