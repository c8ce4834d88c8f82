"""The damped Gauss-Newton step, for a batch of problems with explicit Jacobians.

A fit that forms JᴴJ without J calls `solve_normal_equations` directly.
"""

from torch import Tensor

from isarlab.solvers.normal_equations import solve_normal_equations


def compute_gauss_newton_step(
    jacobian: Tensor, residual: Tensor, ridge: Tensor, max_step: Tensor | float
) -> Tensor:
    """Return the real (…, parameters) step δ that minimizes ‖r − J δ‖² + ridge · ‖δ‖², clamped.

    Args:
        jacobian: J, the model's derivatives, (…, samples, parameters), real or complex.
        residual: r, the samples minus the model, (…, samples).
        ridge: broadcasts to (…, parameters).
        max_step: the bound on the magnitude of each element of δ.
    """
    normal, gradient = jacobian.mH @ jacobian, (jacobian.mH @ residual[..., None])[..., 0]
    step = solve_normal_equations(normal.real, gradient.real, ridge=ridge)
    return step.clamp(-max_step, max_step)  # type: ignore[arg-type]
