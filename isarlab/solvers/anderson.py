"""Anderson acceleration, as in Algorithm 2 of ADnDEQ."""

from dataclasses import dataclass

import torch
from torch import Tensor

from isarlab.errors import require_number
from isarlab.solvers.fixed_point import History, Solver

# As a fraction of the Gram matrix's diagonal. It keeps nearly parallel residuals solvable.
_RIDGE = 1e-4


@dataclass(frozen=True)
class Anderson(Solver):
    """q ← Σ αᵢ f(qᵢ), with α minimizing ‖Σ αᵢ (f(qᵢ) − qᵢ)‖ and Σ αᵢ = 1.

    The coefficients are real, because f need not be complex-linear, and each item has its
    own. `memory=1` is plain iteration.

    Where a mode is still growing, as when a scatterer emerges, Anderson extrapolates back to the
    unstable point that it grows from, and stalls there. With `momentum`, a step that would fall
    behind a steadily moving plain iteration becomes f(q) + momentum · (f(q) − the previous f).
    """

    momentum: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.momentum is not None:
            require_number("momentum", self.momentum, maximum=1)

    def propose_state(
        self,
        history: History,
        step_index: int,
        output: Tensor,
        change: Tensor,
        monitored_count: int | None,
    ) -> Tensor:
        if not history:
            history["outputs"] = output.new_empty(len(output), self.memory, output.shape[1])
            history["changes"] = torch.empty_like(history["outputs"])
            history["gram"] = output.new_zeros(len(output), self.memory, self.memory)
        outputs, changes, gram = history.values()
        slot, filled_count = step_index % self.memory, min(step_index + 1, self.memory)
        outputs[:, slot], changes[:, slot] = output, change
        products = (change[:, None] @ changes[:, :filled_count].mT)[:, 0]
        gram[:, slot, :filled_count] = gram[:, :filled_count, slot] = products
        weights = _compute_mixing_weights(gram[:, :filled_count, :filled_count])
        if self.momentum is not None and filled_count > 1:
            previous_slot = (step_index - 1) % self.memory
            monitored_change = change[:, None, :monitored_count]
            previous_change = changes[:, previous_slot, :monitored_count, None]
            is_steady = (monitored_change @ previous_change)[:, 0] > 0
            projections = (monitored_change @ outputs[:, :filled_count, :monitored_count].mT)[:, 0]
            relative_projections = projections - projections[:, slot, None]
            is_lagging = (weights * relative_projections).sum(1, keepdim=True) < 0
            momentum_weights = torch.zeros_like(weights)
            momentum_weights[:, slot] = 1 + self.momentum
            momentum_weights[:, previous_slot] = -self.momentum
            weights = torch.where(is_steady & is_lagging, momentum_weights, weights)
        return (weights[:, None] @ outputs[:, :filled_count])[:, 0]


def _compute_mixing_weights(gram: Tensor) -> Tensor:
    """Return the (batch, m) α that minimizes αᵀ G α with Σ α = 1, for (batch, m, m) G."""
    diagonal = gram.diagonal(dim1=1, dim2=2).double()
    system = gram.double() + torch.diag_embed(_RIDGE * diagonal + 1e-200)
    # `linalg.solve` may select a routine that synchronizes a GPU with the host.
    lower = torch.linalg.cholesky_ex(system).L
    intermediate = torch.linalg.solve_triangular(
        lower, torch.ones_like(lower[..., :1]), upper=False
    )
    weights = torch.linalg.solve_triangular(lower.mT, intermediate, upper=True)[..., 0]
    return (weights / weights.sum(dim=1, keepdim=True)).to(gram.dtype)
