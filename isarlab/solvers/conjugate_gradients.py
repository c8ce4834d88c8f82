"""Preconditioned conjugate gradients for a batch of Hermitian positive definite systems A x = b.

With the residual r = b − A x and the preconditioner M ≈ A, each step computes

    z = M⁻¹ r,   β = ⟨r, z⟩ / previous ⟨r, z⟩,   p ← z + β p,
    α = ⟨r, z⟩ / ⟨p, A p⟩,   x ← x + α p,   r ← r − α A p.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from isarlab.solvers.implicit import attach_gradient_rule

# Step limit of `solve_linear_system`.
_MAX_STEPS = 100
# Its tolerance on ‖r‖ / ‖b‖, in machine epsilons of the dtype.
_TOLERANCE_EPSILONS = 100


class LinearSystem(ABC):
    """The operators of A x = b. A and M must be self-adjoint under `compute_inner_product`."""

    # Added to the denominators of α and β, for systems whose residual can be exactly 0.
    epsilon = 0.0

    @abstractmethod
    def apply_matrix(self, p: Tensor) -> Tensor:
        """Return A p."""

    def apply_preconditioner(self, r: Tensor) -> Tensor:
        """Return M⁻¹ r, in memory that is not `r`'s. By default M is the identity."""
        return r.clone()

    def compute_inner_product(self, u: Tensor, v: Tensor) -> Tensor:
        """Return Re ⟨u, v⟩ for each independent system, in a shape that broadcasts to `u`.

        By default each item of a (batch, rows, columns) tensor is one system.
        """
        return (u.conj() * v).real.sum(dim=(1, 2), keepdim=True)

    def on_direction_update(self, r: Tensor, z: Tensor, beta: Tensor | None) -> None:  # noqa: B027
        """Called after p ← z + β p, so that a system can update a linear function of p by the
        same recurrence. `beta` is None at the first step, where p = z."""

    def on_solution_update(self, alpha: Tensor) -> None:  # noqa: B027
        """Called after x ← x + α p, so that a system can update a linear function of x."""


def run_conjugate_gradients(
    system: LinearSystem, x: Tensor, r: Tensor, max_steps: int, tolerance: float = 0
) -> tuple[Tensor, Tensor]:
    """Improve the solution `x`, whose residual is `r`, and return the new x and r.

    `x` and `r` = b − A x have one shape, which is (batch, rows, columns) unless `system` overrides
    `compute_inner_product`. `solve_linear_system` is simpler for an A with no preconditioner.
    With gradients enabled the steps are differentiable. Otherwise `x` and `r` are overwritten.

    Args:
        tolerance: each system stops once √⟨r, z⟩ has fallen to this fraction of its initial value.
            With 0, exactly `max_steps` run and no value is read on the host, as a CUDA graph needs.
            A system whose residual reaches exactly 0 then gives NaN, unless it sets `epsilon`.
    """
    p = z = system.apply_preconditioner(r)
    rz = system.compute_inner_product(r, z)
    min_rz = rz * tolerance**2 if tolerance else None
    system.on_direction_update(r, z, None)

    def compute_coefficient(denominator: Tensor) -> Tensor:
        """⟨r, z⟩ / denominator, or 0 for the systems that have converged."""
        ratio = rz / (denominator + system.epsilon)
        return (ratio if min_rz is None else torch.where(rz > min_rz, ratio, 0)).to(r.dtype)

    for step_index in range(max_steps):
        if step_index:
            z = system.apply_preconditioner(r)
            previous_rz, rz = rz, system.compute_inner_product(r, z)
            beta = compute_coefficient(previous_rz)
            p = torch.addcmul(z, p, beta, out=get_output_buffer(p))
            system.on_direction_update(r, z, beta)
        if min_rz is not None and not (rz > min_rz).any():
            break
        Ap = system.apply_matrix(p)
        alpha = compute_coefficient(system.compute_inner_product(p, Ap).abs())
        x, r = add_product(x, p, alpha), add_product(r, Ap, -alpha)
        system.on_solution_update(alpha)
    return x, r


def get_output_buffer(values: Tensor | None) -> Tensor | None:
    """Return the `out=` argument that overwrites `values`, or None if gradients are enabled.

    For a large image, allocating a result takes longer than computing it.
    """
    return None if torch.is_grad_enabled() else values


def add_product(values: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Return values + first · second, which overwrites `values` unless gradients are enabled."""
    return torch.addcmul(values, first, second, out=get_output_buffer(values))


def solve_linear_system(apply_matrix: Callable[[Tensor], Tensor], b: Tensor) -> Tensor:
    """Solve A x = b to near the rounding error, for each item of a (batch, rows, columns) `b`.

    `apply_matrix` computes A x for a Hermitian positive definite A. The gradient with respect to
    `b` and to A's parameters takes one more solve, and no memory for the steps.
    """

    @torch.no_grad()
    def apply_inverse(b: Tensor) -> Tensor:
        tolerance = _TOLERANCE_EPSILONS * torch.finfo(b.dtype).eps
        system, x = _MatrixFreeSystem(apply_matrix), torch.zeros_like(b)
        return run_conjugate_gradients(system, x, b.clone(), _MAX_STEPS, tolerance)[0]

    x = apply_inverse(b)
    if not torch.is_grad_enabled():
        return x
    r = b - apply_matrix(x)
    return x + attach_gradient_rule(r - r.detach(), apply_inverse)


@dataclass
class _MatrixFreeSystem(LinearSystem):
    function: Callable[[Tensor], Tensor]

    def apply_matrix(self, p: Tensor) -> Tensor:
        return self.function(p)
