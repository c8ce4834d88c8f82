"""The ℓ₁ solvers for an aperture, in blocks that stay in the cache and with fused operations.

The loop, the stopping rule and each method's step are those of the plain models. This module
supplies only the layout of the state, and faster `StepOperations`.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from isarlab.fast import budgets
from isarlab.fast.compilation import exclude_from_compilation
from isarlab.fast.module import AcceleratedModule
from isarlab.fast.replay import call_with_replay
from isarlab.models.classical.admm import Admm
from isarlab.models.classical.fista import Fista
from isarlab.models.classical.l1 import (
    Iteration,
    L1Model,
    State,
    compute_adaptive_threshold,
    run_steps,
)
from isarlab.models.estimate import Estimate
from isarlab.physics.aperture import Aperture, DataStep, is_aperture
from isarlab.physics.operator import Operator
from isarlab.signal.power import compute_power


class _FastL1(AcceleratedModule, L1Model):
    @exclude_from_compilation
    def solve(self, data: Tensor, operator: Operator) -> Estimate:
        return super().solve(data, operator)

    def start_iteration(self, data: Tensor, operator: Operator) -> Iteration:
        if is_aperture(operator):
            return _BlockIteration(self, data, operator)
        return super().start_iteration(data, operator)


class FastFista(_FastL1, Fista):
    pass


class FastAdmm(_FastL1, Admm):
    pass


def apply_unit_soft_threshold(values: Tensor) -> Tensor:
    """Return v − v / max(|v|, 1), the soft threshold at 1 of complex `values`. No gradients."""
    # |v|² (1 + j) holds the power in both parts, so no operation needs strided access.
    result = values.contiguous().conj_physical()
    torch.addcmul(values.new_zeros(()), values, result, value=1 + 1j, out=result)
    parts, powers = torch.view_as_real(values), torch.view_as_real(result)
    torch.addcmul(parts, parts, powers.clamp_min_(1).rsqrt_(), value=-1, out=powers)
    return result


@dataclass(frozen=True)
class _FusedOperations:
    """`StepOperations` in units of the threshold, which saves each step a pass over the data."""

    data_step: DataStep

    def take_data_step(self, w: Tensor) -> Tensor:
        return self.data_step(w)

    # For an aperture, the data step with ρ = 0 is the gradient step.
    take_gradient_step = take_data_step

    def shrink_moduli(self, values: Tensor) -> Tensor:
        return apply_unit_soft_threshold(values)

    def combine_linearly(self, start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
        if not isinstance(weight, Tensor) and weight == 1:
            return end
        parts = torch.view_as_real(start).lerp(torch.view_as_real(end), weight)
        return torch.view_as_complex(parts)


@dataclass
class _Block:
    """Some subproblems that are stepped together.

    Attributes:
        indices: of the subproblems, (count,).
        items: the batch item to which each belongs, (count,).
        unit: each one's soft threshold, (count or 1, 1, 1), in units of which `state` is held.
    """

    indices: Tensor
    items: Tensor
    unit: Tensor
    operations: _FusedOperations
    state: State


class _BlockIteration(Iteration):
    """Splits the batch into subproblems: range cells if those separate, and otherwise images.

    A subproblem whose peak has stayed under λ has the solution zero, and is skipped. While
    `blocks` is not None, it holds newer values than `state`.
    """

    operator: Aperture

    def __init__(self, model: L1Model, data: Tensor, aperture: Aperture) -> None:
        super().__init__(model, data, aperture)
        count_per_item = data.shape[1] if aperture.separates_range_cells else 1
        self.subproblems = data.reshape(len(data) * count_per_item, -1, data.shape[2])
        self.peaks = compute_power(self.subproblems).amax(dim=(1, 2)).sqrt().view(len(data), -1)
        self.has_fixed_shapes = (
            not data.is_cpu and data.numel() <= budgets.L1_MAX_UNSCREENED_GPU_PIXELS
        )
        self.started = torch.full_like(self.peaks, self.has_fixed_shapes, dtype=torch.bool)
        self.blocks: list[_Block] | None = None

    def get_image(self) -> Tensor:
        self._flush_blocks()
        return super().get_image()

    def adapt_threshold(self, round_index: int) -> None:
        self.threshold = call_with_replay(
            compute_adaptive_threshold, round_index, self.get_image(), self.data, self.operator
        )

    def stop_items(self, converged: Tensor) -> None:
        self._flush_blocks()
        super().stop_items(converged)

    def run_round(self, steps: range, measure_change: bool) -> Tensor | None:
        if self.blocks is None:
            self.blocks = self._make_blocks()
        step_numbers: range | Tensor = steps
        if self.has_fixed_shapes:
            # With the numbers in a tensor, one graph serves every round. A range is not replayed.
            step_numbers = torch.arange(steps.start, steps.stop, device=self.data.device)
        item_norms = self.peaks.new_zeros(len(self.data), 4)
        for block in self.blocks:
            block.state, norms = call_with_replay(
                run_steps, self.model, block.state, step_numbers, block.operations, measure_change
            )
            if norms is not None:
                item_norms.index_add_(0, block.items, norms)
        return item_norms if measure_change else None

    def _make_blocks(self) -> list[_Block]:
        """Gather the running subproblems that have exceeded λ into blocks of about equal size."""
        self.started |= self.peaks > self.threshold[:, 0]
        active = (self.started & self.running[:, None]).flatten().nonzero()[:, 0]
        if not len(active):
            return []
        aperture, dtype, rho = self.operator, self.data.dtype, self.model.rho
        if aperture.separates_range_cells:
            aperture = replace(aperture, shape=(1, aperture.shape[1]))
        pixel_count = len(active) * self.subproblems[0].numel()
        block_count = -(-pixel_count // budgets.L1_BLOCK.get_limit(self.data))
        blocks = []
        for indices in active.tensor_split(min(block_count, len(active))):
            items = indices // self.peaks.shape[1]
            threshold = self.threshold if len(self.threshold) == 1 else self.threshold[items]
            unit = (threshold / (rho or 1)).clamp_min(1e-9)
            gain = unit.reciprocal().to(dtype)
            data, image, auxiliary = (
                values.view_as(self.subproblems).index_select(0, indices) * gain
                for values in (self.subproblems, *self.state)
            )
            operations = _FusedOperations(aperture.select(items).data_stepper(data, rho))
            blocks.append(_Block(indices, items, unit.to(dtype), operations, (image, auxiliary)))
        return blocks

    def _flush_blocks(self) -> None:
        """Write the blocks back to `state`, and discard them."""
        for block in self.blocks or ():
            for values, part in zip(self.state, block.state, strict=True):
                values.view_as(self.subproblems).index_copy_(0, block.indices, part * block.unit)
        self.blocks = None
