"""2D-FISTA: the ℓ₁ baseline of Li, Bai and Zhou, doi 10.3390/rs13122326.

Each step is a proximal gradient step from a point extrapolated by momentum. Like every ℓ₁ method,
it underestimates each scatterer by λ divided by the sampling ratio.
"""

from torch import Tensor

from isarlab.models.classical.l1 import L1Model, State, StepOperations
from isarlab.models.registry import register_model


@register_model("fista")
class Fista(L1Model):
    """The state is the image x and the extrapolated point w. The arguments are `L1Model`'s."""

    def __init__(
        self,
        threshold: float | None = None,
        max_steps: int = 500,
        tolerance: float = 1e-3,
        fineness: int = 1,
    ) -> None:
        super().__init__(threshold, max_steps, tolerance, fineness)

    def step(self, state: State, k: int | Tensor, problem: StepOperations) -> State:
        previous, w = state
        x = problem.shrink_moduli(problem.take_gradient_step(w))  # S(w − A⁺(A w − y), λ)
        w = problem.combine_linearly(x, previous, -k / (k + 3))  # x + k / (k + 3) · (x − previous)
        return x, w
