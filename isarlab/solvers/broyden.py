"""Broyden's first method, with limited memory."""

from dataclasses import dataclass

import torch
from torch import Tensor

from isarlab.solvers.fixed_point import History, Solver

# As a fraction of ‖step‖². An update with a smaller denominator is skipped.
_MIN_DENOMINATOR = 1e-6


@dataclass(frozen=True)
class Broyden(Solver):
    """q ← q + H (f(q) − q), where H = I + Σ uᵢ vᵢᵀ estimates (I − J)⁻¹.

    Each update makes H map the last decrease in f(q) − q to the last step. The updates build on
    each other, so a full memory is cleared rather than shifted.
    """

    def propose_state(
        self,
        history: History,
        step_index: int,
        output: Tensor,
        change: Tensor,
        monitored_count: int | None,
    ) -> Tensor:
        if not history:
            zeros = output.new_zeros(len(output), self.memory, output.shape[1])
            history.update(u=zeros, v=zeros.clone(), step=change, change=change)
            return output
        slot, step = (step_index - 1) % self.memory, history["step"]
        u, v = history["u"][:, :slot], history["v"][:, :slot]
        predicted_step = _apply_low_rank(u, v, history["change"] - change)
        denominator = (step * predicted_step).sum(dim=1, keepdim=True)
        is_valid = denominator.abs() > _MIN_DENOMINATOR * step.square().sum(dim=1, keepdim=True)
        history["v"][:, slot] = _apply_low_rank(v, u, step)
        history["u"][:, slot] = torch.where(is_valid, (step - predicted_step) / denominator, 0)
        step = _apply_low_rank(history["u"][:, : slot + 1], history["v"][:, : slot + 1], change)
        history.update(step=step, change=change)
        return output - change + step


def _apply_low_rank(left: Tensor, right: Tensor, vector: Tensor) -> Tensor:
    """Return (I + Σ leftᵢ rightᵢᵀ) vector, for (batch, rank, n) `left` and `right`."""
    return vector + ((vector[:, None] @ right.mT) @ left)[:, 0]
