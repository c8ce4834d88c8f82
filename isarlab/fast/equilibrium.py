"""ADnDEQ with a folded denoiser, skipped range cells, a float32 fallback and CUDA graphs."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import torch
from torch import Tensor

from isarlab.fast.compilation import exclude_from_compilation
from isarlab.fast.layers import FastDnCNN, FoldedDnCNN
from isarlab.fast.module import AcceleratedModule
from isarlab.fast.precision import has_bfloat16
from isarlab.fast.range_cells import can_split_rows, infer_occupied_rows
from isarlab.fast.replay import call_with_replay
from isarlab.fast.tiles import apply_in_groups
from isarlab.models.adndeq import AdnDeq, EquilibriumMap
from isarlab.models.bayesian.prior import PriorDenoiser
from isarlab.models.estimate import Estimate, Imager
from isarlab.physics.aperture import is_aperture
from isarlab.physics.operator import Operator
from isarlab.solvers.fixed_point import History, Progress, Solution, Solver

# Steps with a relative change under twice the tolerance, after which a CPU switches to float32.
_MAX_STALLED_STEPS = 5
# Steps after which a GPU switches to float32.
_MAX_BFLOAT16_GPU_STEPS = 20


class FastAdnDeq(AcceleratedModule, AdnDeq):
    def build_equilibrium_map(self, data: Tensor, operator: Operator) -> EquilibriumMap:
        plain, denoiser = super().build_equilibrium_map(data, operator), self.denoiser
        if not isinstance(denoiser, FastDnCNN):
            return _FastMap(**vars(plain))
        has_fallback = (
            denoiser.precision == "auto" and has_bfloat16(data.device) and not self.training
        )
        return _FastMap(
            data, operator, denoiser.make_function(), plain.rho, plain.eta, has_fallback
        )

    @exclude_from_compilation
    def infer(self, data: Tensor, operator: Operator) -> Estimate:
        if not (is_aperture(operator) and can_split_rows(self, data, operator)):
            return super().infer(data, operator)
        infer: Imager = super().infer
        # The receptive field of a user's denoiser may exceed the margin of rows that is kept.
        if self.skip_empty_cells and isinstance(self.denoiser, FastDnCNN | PriorDenoiser):
            infer = partial(infer_occupied_rows, infer)
        return apply_in_groups(infer, data, operator, 1)


@dataclass(frozen=True)
class _FastMap(EquilibriumMap):
    """With few, noisy pulses, bfloat16's rounding alone changes z by about the tolerance. With
    `falls_back_to_float32`, a solve that stalls just above the tolerance continues in float32."""

    falls_back_to_float32: bool = False

    def __call__(self, q: Tensor) -> Tensor:
        return call_with_replay(EquilibriumMap.__call__, self, q)

    def solve(self, solver: Solver, initial_image: Tensor | None = None) -> Solution:
        solver = enable_graph_replay(solver, self.data)
        if not (self.falls_back_to_float32 and isinstance(self.denoise, FoldedDnCNN)):
            return super().solve(solver, initial_image)
        float32_map = replace(self, denoise=self.denoise.convert_to_float32())
        stalled_steps, step_indices = torch.zeros(len(self.data)), count()

        def apply_map(q: Tensor) -> Tensor:
            if not q.is_cpu:
                # Testing for a stall would synchronize the GPU, where float32 costs little more.
                return (self if next(step_indices) < _MAX_BFLOAT16_GPU_STEPS else float32_map)(q)
            output = (float32_map if stalled_steps.max() >= _MAX_STALLED_STEPS else self)(q)
            change, norm = _compute_norms(output[:, 0] - q[:, 0]), _compute_norms(q[:, 0])
            stalled_steps.add_(change < 2 * solver.tolerance * norm)
            return output

        initial_state = self.make_initial_state(initial_image)
        return solver.solve(apply_map, initial_state, monitored_count=self.data[0].numel())


def _compute_norms(images: Tensor) -> Tensor:
    return torch.view_as_real(images).flatten(1).norm(dim=1)


def enable_graph_replay(solver: Solver, like: Tensor) -> Solver:
    """Return `solver` if `like` is on the CPU, and otherwise an equivalent `ReplayedSolver`."""
    if like.is_cpu:
        return solver
    return ReplayedSolver(solver.memory, solver.tolerance, solver.max_steps, solver)


@dataclass(frozen=True)
class ReplayedSolver(Solver):
    """Takes the steps of `plain`, and replays their many small operations from CUDA graphs."""

    plain: Solver = Solver()  # noqa: RUF009 (frozen)

    def update_progress(
        self, best: Progress, state: Tensor, output: Tensor, monitored_count: int | None
    ) -> tuple[Progress, Tensor]:
        solver = Solver(tolerance=self.tolerance)
        return call_with_replay(
            Solver.update_progress, solver, best, state, output, monitored_count
        )

    def propose_state(
        self,
        history: History,
        step_index: int,
        output: Tensor,
        change: Tensor,
        monitored_count: int | None,
    ) -> Tensor:
        # A proposal does not depend on the stopping rule, and a full history is a ring buffer, so
        # many steps share one graph.
        solver = replace(self.plain, tolerance=0, max_steps=1)
        cyclic_index = min(step_index, self.memory + step_index % self.memory)
        state, new_history = call_with_replay(
            _propose_state, solver, history, cyclic_index, output, change, monitored_count
        )
        history.update(new_history)
        return state


def _propose_state(
    solver: Solver,
    history: History,
    step_index: int,
    output: Tensor,
    change: Tensor,
    monitored_count: int | None,
) -> tuple[Tensor, History]:
    """Also return `history`, because a replayed function must return every tensor it changes."""
    return solver.propose_state(history, step_index, output, change, monitored_count), history
