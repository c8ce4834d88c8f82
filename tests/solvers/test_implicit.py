import pytest
import torch

from isarlab.solvers.anderson import Anderson
from isarlab.solvers.implicit import (
    attach_implicit_gradient,
    estimate_spectral_radius,
    run_phantom_steps,
)


def compute_input_gradient(slopes, momentum, steps=12):
    """For q = slopes · q + b at its fixed point, and the loss Σ q."""
    slopes, b = torch.tensor([slopes]).double(), torch.ones(1, len(slopes)).double()
    point, b = b / (1 - slopes), b.requires_grad_()
    solver = Anderson(5, 1e-9, steps, momentum)
    q = attach_implicit_gradient(lambda q: slopes * q + b, point, solver)
    return torch.autograd.grad(q.sum(), b)[0][0]


def test_the_safeguard_keeps_the_sign_of_a_growing_mode():
    slopes = [1.1, 0.5, 0.2]
    assert compute_input_gradient(slopes, None)[0] == pytest.approx(-10, rel=0.01)
    assert compute_input_gradient(slopes, 0.3)[0] > 0


def test_the_safeguard_leaves_a_stable_gradient_exact():
    slopes = [0.9, 0.5, -0.6, 0.2]
    expected = 1 / (1 - torch.tensor(slopes).double())
    torch.testing.assert_close(
        compute_input_gradient(slopes, 0.3, 200), expected, rtol=1e-5, atol=0
    )


def test_the_spectral_radius_is_that_of_the_dense_jacobian():
    matrices = torch.randn(3, 6, 6).double() * torch.tensor([0.1, 0.4, 1])[:, None, None]
    actual = estimate_spectral_radius(
        lambda q: (matrices @ q[..., None])[..., 0], matrices[:, 0], 400
    )
    expected = torch.linalg.eigvals(matrices).abs().amax(dim=1)
    torch.testing.assert_close(actual, expected, rtol=0.02, atol=0)


def test_the_implicit_gradient_equals_finite_differences():
    solver = Anderson(5, 1e-13, 200)

    def solve_equilibrium(weight, bias):
        def apply_layer(state):
            return torch.tanh(state @ weight + bias)

        solution = solver.solve(apply_layer, bias.detach())
        return attach_implicit_gradient(apply_layer, solution.value, solver)

    weight = (0.2 * torch.randn(4, 4).double()).requires_grad_()
    assert torch.autograd.gradcheck(
        solve_equilibrium, (weight, torch.randn(2, 4).double().requires_grad_())
    )


@pytest.mark.parametrize("damping", [0, 0.5, 1])
def test_damping_scales_the_jacobian(damping):
    offset = torch.ones(1, 1, dtype=torch.float64, requires_grad=True)
    point = attach_implicit_gradient(
        lambda q: 0.8 * q + offset, 5 * offset, Anderson(5, 1e-12, 50), damping
    )
    point.sum().backward()
    assert float(offset.grad) == pytest.approx(1 / (1 - 0.8 * damping))


def test_the_phantom_gradient_tends_to_the_exact_one():
    bias = torch.ones(1, 1, dtype=torch.float64, requires_grad=True)
    gradients = [
        torch.autograd.grad(run_phantom_steps(lambda q: q / 2 + bias, 2 * bias, n)[-1].sum(), bias)
        for n in (1, 60)
    ]
    assert [float(g) for (g,) in gradients] == pytest.approx([0.8, 2])
