"""The gradient of a fixed point, in memory that does not depend on the steps taken to find it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from isarlab.solvers.fixed_point import Solution, Solver
from isarlab.solvers.random_state import FixedRandomness


def attach_implicit_gradient(
    function: Callable[[Tensor], Tensor],
    fixed_point: Tensor,
    solver: Solver,
    damping: float = 1.0,
    report: Callable[[Solution], None] | None = None,
) -> Tensor:
    """Return f(q*), differentiable as the solution of q = f(q) is: ADnDEQ's (19) to (21).

    The backward pass solves g = damping · Jᵀ g + ∂loss/∂q* with `solver`, passes that solve to
    `report`, and sends g through the one recorded call of f. Damping 1 is the exact gradient and 0
    the Jacobian-free one.

    Where a forward solve has stopped with a mode still growing, J has an eigenvalue λ > 1, and
    1 / (1 − λ) gives that mode's gradient the wrong sign. Anderson's `momentum` keeps the solve
    from extrapolating to that answer. At a stable fixed point it changes nothing.
    """
    state = fixed_point.detach().requires_grad_()
    output = function(state)
    if not damping:
        return output

    def solve_adjoint(gradient: Tensor) -> Tensor:
        axes = tuple(range(1, gradient.ndim))
        gradient = torch.where(gradient.isfinite().all(dim=axes, keepdim=True), gradient, 0)
        # The equation is linear, so it is solved at unit norm, where no Gram matrix underflows.
        norm = torch.linalg.vector_norm(gradient, dim=axes, keepdim=True).clamp_min(1e-30)
        source = gradient / norm

        def update_adjoint(adjoint: Tensor) -> Tensor:
            (product,) = torch.autograd.grad(output, state, adjoint, retain_graph=True)
            return source + damping * product

        solution = solver.solve(FixedRandomness(update_adjoint), source)
        if report is not None:
            report(solution)
        return solution.value * norm

    return attach_gradient_rule(output, solve_adjoint)


def estimate_spectral_radius(
    function: Callable[[Tensor], Tensor], point: Tensor, steps: int = 24
) -> Tensor:
    """Return the (batch,) spectral radius of the Jacobian of `function` at `point`, (batch, ...).

    It is the geometric mean of the growth over the second half of `steps` power iterations. A
    single step's growth oscillates if the leading eigenvalues are a complex pair.
    """
    state = point.detach().requires_grad_()
    output, growth_factors = function(state), []
    # A local generator gives a resumed run the same direction.
    noise = torch.randn(point.shape, dtype=point.dtype, generator=torch.Generator().manual_seed(0))
    direction = noise.to(point.device)
    for _ in range(steps):
        (direction,) = torch.autograd.grad(output, state, direction, retain_graph=True)
        norm = torch.linalg.vector_norm(direction, dim=tuple(range(1, point.ndim)), keepdim=True)
        direction = direction / norm.clamp_min(1e-30)
        growth_factors.append(norm.flatten())
    return torch.stack(growth_factors[steps // 2 :]).log().mean(dim=0).exp()


def run_phantom_steps(
    function: Callable[[Tensor], Tensor], fixed_point: Tensor, steps: int, relaxation: float = 0.8
) -> list[Tensor]:
    """Return the `steps` iterates of q ← q + relaxation · (f(q) − q) from the detached fixed point.

    Back-propagating through them gives the phantom gradient, which tends to the implicit one as
    `steps` grows.
    """
    states = [fixed_point.detach()]
    for _ in range(steps):
        states.append(states[-1] + relaxation * (function(states[-1]) - states[-1]))
    return states[1:]


def attach_gradient_rule(value: Tensor, rule: Callable[[Tensor], Tensor]) -> Tensor:
    """Return a copy of `value` whose backward pass replaces a gradient g by `rule(g)`."""
    return _ReplaceGradient.apply(value, rule)


class _ReplaceGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, rule: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.rule = rule
        return value.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.rule(gradient), None
