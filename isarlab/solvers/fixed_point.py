"""A batch of fixed-point iterations: the loop, its stopping test, and plain iteration."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from isarlab.errors import require_integer, require_number

History = dict[str, Tensor]
"""A solver's state between steps. The first axis of each tensor is the batch."""


@dataclass(frozen=True)
class Solution:
    """The result of `Solver.solve`. The first axis of each field is the batch.

    Attributes:
        value: f(q) for the iterate q that converged, or else had the smallest ‖f(q) − q‖.
        residual: ‖f(q) − q‖ / ‖q‖ of that iterate.
        steps: the number of evaluations of f until the item stopped.
        converged: whether `residual` is below the tolerance.
    """

    value: Tensor
    residual: Tensor
    steps: Tensor
    converged: Tensor


@dataclass(frozen=True)
class Progress:
    """The `Solution` so far, with `value` as (batch, n) real rows.

    Attributes:
        change_norm: ‖f(q) − q‖ of the best iterate.
        is_running: the item has neither converged nor produced a non-finite value.
    """

    value: Tensor
    residual: Tensor
    change_norm: Tensor
    steps: Tensor
    is_running: Tensor


@dataclass(frozen=True)
class Solver:
    """Solves q = f(q) by q ← f(q). Subclasses extrapolate from their last `memory` steps.

    An item's result is final once it converges or becomes non-finite, so items are independent.
    `tolerance=0` never stops early.
    """

    memory: int = 5
    tolerance: float = 0.01
    max_steps: int = 50

    def __post_init__(self) -> None:
        require_integer("memory", self.memory)
        require_number("tolerance", self.tolerance)
        require_integer("max_steps", self.max_steps)

    @torch.no_grad()
    def solve(
        self,
        function: Callable[[Tensor], Tensor],
        start: Tensor,
        monitored_count: int | None = None,
    ) -> Solution:
        """Iterate from `start`, (batch, ...), until ‖f(q) − q‖ / ‖q‖ < tolerance.

        Complex states are solved as pairs of real numbers, because f need not be complex-linear.

        Args:
            function: f, which keeps the shape and the dtype of `start`.
            monitored_count: limits the stopping test to this many leading elements of each
                flattened item. None tests all.
        """

        def restore_shape(rows: Tensor) -> Tensor:
            return rows.view(start.dtype).view(start.shape)

        state = _flatten_to_real(start)
        if monitored_count is not None and start.is_complex():
            monitored_count *= 2
        infinity = state.new_full((len(state),), torch.inf)
        progress = Progress(
            value=state,
            residual=infinity,
            change_norm=infinity,
            steps=torch.zeros_like(infinity, dtype=torch.long),
            is_running=torch.ones_like(infinity, dtype=torch.bool),
        )
        history: History = {}
        for step_index in range(self.max_steps):
            output = _flatten_to_real(function(restore_shape(state)))
            progress, change = self.update_progress(progress, state, output, monitored_count)
            if step_index + 1 == self.max_steps or not progress.is_running.any():
                break
            # The caller's autocast is meant for `function`. The proposal needs full precision.
            with torch.autocast(state.device.type, enabled=False):
                state = self.propose_state(history, step_index, output, change, monitored_count)
        converged = progress.residual < self.tolerance
        return Solution(restore_shape(progress.value), progress.residual, progress.steps, converged)

    def update_progress(
        self, best: Progress, state: Tensor, output: Tensor, monitored_count: int | None
    ) -> tuple[Progress, Tensor]:
        """Count the step from `state` to `output` = f(state), which are (batch, n) real rows.

        Returns the new progress and `output` − `state`. No value is read on the host.
        """
        change = output - state
        is_valid = best.is_running & change.norm(dim=1).isfinite()
        change_norm = change[:, :monitored_count].norm(dim=1)
        residual = change_norm / (
            state[:, :monitored_count].norm(dim=1) + torch.finfo(state.dtype).tiny
        )
        is_converged = residual < self.tolerance
        # Iterates are ranked by absolute change: a diverging one can have a small relative change.
        is_better = is_valid & ((change_norm < best.change_norm) | is_converged)
        progress = Progress(
            torch.where(is_better[:, None], output, best.value),
            torch.where(is_better, residual, best.residual),
            torch.where(is_better, change_norm, best.change_norm),
            best.steps + best.is_running,
            is_valid & ~is_converged,
        )
        return progress, change

    def propose_state(
        self,
        history: History,
        step_index: int,
        output: Tensor,
        change: Tensor,
        monitored_count: int | None,
    ) -> Tensor:
        """Return the next (batch, n) state, after step `step_index` (from 0) gave `output`.

        `change` is `output` minus the current state. `history` is empty at the first step, and is
        updated in place.
        """
        return output


def _flatten_to_real(values: Tensor) -> Tensor:
    """Return a (batch, n) view in which a complex element is two real ones."""
    return values.resolve_conj().flatten(1).contiguous().view(values.real.dtype)
