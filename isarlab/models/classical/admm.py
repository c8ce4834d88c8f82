"""2D-ADMM: (9) to (11) of Li, Bai and Zhou, doi 10.3390/rs13122326."""

from torch import Tensor

from isarlab.errors import require_number
from isarlab.models.classical.l1 import L1Model, State, StepOperations
from isarlab.models.registry import register_model


@register_model("admm")
class Admm(L1Model):
    """ADMM with a constant penalty `rho` and multiplier step `eta`, and a soft threshold at λ / ρ.

    The state is the image z and the scaled multiplier u. The other arguments are `L1Model`'s.
    """

    def __init__(
        self,
        threshold: float | None = None,
        rho: float = 0.1,
        eta: float = 1.0,
        max_steps: int = 500,
        tolerance: float = 1e-3,
        fineness: int = 2,
    ) -> None:
        super().__init__(threshold, max_steps, tolerance, fineness)
        require_number("rho", rho, exclude_minimum=True)
        require_number("eta", eta, maximum=1.6, exclude_minimum=True)
        self.rho = rho
        self.eta = eta

    def step(self, state: State, k: int | Tensor, problem: StepOperations) -> State:
        z, u = state
        v = problem.take_data_step(z - u) + u  # x + u, with x from (9)
        z = problem.shrink_moduli(v)  # (10)
        u = problem.combine_linearly(u, v - z, self.eta)  # (11): u + η (x − z)
        return z, u
