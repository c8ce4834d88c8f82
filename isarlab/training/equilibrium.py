"""Training of ADnDEQ in three phases: as a denoiser, unrolled, and by the implicit gradient."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from isarlab.data.samples import Batch
from isarlab.errors import (
    TrainingError,
    construct_from_settings,
    require_choice,
    require_flag,
    require_integer,
    require_number,
)
from isarlab.fast.equilibrium import enable_graph_replay
from isarlab.models.adndeq import AdnDeq, EquilibriumMap
from isarlab.models.estimate import Estimate
from isarlab.models.parts.dncnn import DnCNN
from isarlab.models.parts.planes import REPRESENTATIONS
from isarlab.solvers.anderson import Anderson
from isarlab.solvers.fixed_point import Solution
from isarlab.solvers.implicit import (
    attach_implicit_gradient,
    estimate_spectral_radius,
    run_phantom_steps,
)
from isarlab.training.losses import Loss, compute_convergence_penalty
from isarlab.training.scoring import ModelSpec
from isarlab.training.supervised import ImagingModule

_LOGGER = logging.getLogger(__name__)

PHASES = ("denoiser", "unrolled", "implicit")
# Limit on the solver steps before the unrolled stages, at the start and at the end of training.
_MAX_WARMUP_STEPS = (6, 20)
# Warm-up steps after which the unrolled stages are penalized for still changing the image.
_MIN_STEPS_TO_CONVERGE = 8
# The run length in steps for which the phases were tuned. It applies if the Trainer has no limit.
_DEFAULT_TOTAL_STEPS = 600
# Relative difference between two calls of a denoiser on one input: the default solver tolerance.
# It is above bfloat16's rounding and the drift of spectral normalization's power iteration.
_MAX_DENOISER_VARIATION = 0.01


@dataclass(frozen=True)
class EquilibriumSettings:
    """The keys of `training.equilibrium`.

    Attributes:
        denoiser_share: fraction of the steps, at the start, that train the denoiser alone.
        unrolled_share: fraction of the steps, after those, that back-propagate through the last
            `unrolled_stages` stages. The remaining steps use the implicit gradient.
        settling: weight of the penalty on the change that one more stage makes. It makes solves
            converge.
        forward_steps, backward_steps: limits on the steps of the two solves in the implicit phase.
        backward_tolerance: relative residual at which the backward solve stops.
        gradient: "exact", "damped" by the factor `damping`, "jacobian_free", or "phantom", which
            back-propagates through `unrolled_stages` more stages from the fixed point.
        update_statistics: whether batch normalization's running statistics are updated between
            optimizer steps.
        shortest_solve: if set, each forward solve takes a random number of steps from this to
            `forward_steps`, regardless of its residual, so that the image is good at any step.
        backward_momentum: Anderson's safeguard in the backward solve. With None, the exact gradient
            has the wrong sign for scatterers whose amplitude is still growing, and training fails.
        radius_every: steps between estimates of the Jacobian's spectral radius; 0 for none.
    """

    denoiser_share: float = 0.05
    unrolled_share: float = 0.45
    unrolled_stages: int = 4
    settling: float = 3.0
    forward_steps: int = 25
    backward_steps: int = 12
    backward_tolerance: float = 0.05
    gradient: str = "exact"
    damping: float = 0.9
    update_statistics: bool = False
    shortest_solve: int | None = None
    backward_momentum: float | None = 0.3
    radius_every: int = 50

    def __post_init__(self) -> None:
        require_number("denoiser_share", self.denoiser_share, maximum=1)
        remaining_fraction = round(1 - self.denoiser_share, 9)
        require_number("unrolled_share", self.unrolled_share, maximum=remaining_fraction)
        require_integer("unrolled_stages", self.unrolled_stages)
        require_number("settling", self.settling)
        require_integer("forward_steps", self.forward_steps)
        require_integer("backward_steps", self.backward_steps)
        require_number("backward_tolerance", self.backward_tolerance)
        require_number("damping", self.damping, maximum=1)
        require_choice("gradient", self.gradient, ("exact", "damped", "phantom", "jacobian_free"))
        require_flag("update_statistics", self.update_statistics)
        if self.shortest_solve is not None:
            require_integer("shortest_solve", self.shortest_solve, maximum=self.forward_steps)
        if self.backward_momentum is not None:
            require_number("backward_momentum", self.backward_momentum, maximum=1)
        require_integer("radius_every", self.radius_every, minimum=0)


class AdnDeqModule(ImagingModule):
    """Trains ADnDEQ through `PHASES`.

    `equilibrium` holds fields of `EquilibriumSettings`, and the other keywords are
    `ImagingModule`'s. The phase and every random choice depend only on the step number, so a run
    can be resumed. As in the paper, `f` is one stage and `q` its state, whose channel 0 is the
    image.
    """

    model: AdnDeq

    def __init__(
        self,
        model: ModelSpec = "adndeq",
        loss: str | Loss = "log",
        batch_size: int = 3,
        equilibrium: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, loss, batch_size, **options)
        self.equilibrium = construct_from_settings(
            EquilibriumSettings, "training.equilibrium", equilibrium or {}
        )
        self._denoiser_input: Tensor | None = None
        self._spectral_radius: Tensor | None = None
        self._previous_phase: str | None = None

    @property
    def completed_fraction(self) -> float:
        """The fraction of the run's steps that are complete once the current one is."""
        total_steps = self.total_steps if self.total_steps < math.inf else _DEFAULT_TOTAL_STEPS
        return (self.global_step + 1) / total_steps

    @property
    def phase(self) -> str:
        """The current step's entry of `PHASES`."""
        ends = np.cumsum([self.equilibrium.denoiser_share, self.equilibrium.unrolled_share])
        return PHASES[int((self.completed_fraction > ends + 1e-9).sum())]

    def compute_sample_losses(self, batch: Batch) -> Tensor:
        settings, rng, phase = self.equilibrium, np.random.default_rng(self.global_step), self.phase
        part, data, scale = self.normalize_batch(batch)
        f = self.model.build_equilibrium_map(data, part.operator)
        self._log_phase(phase)
        # The images before and after a stage that is expected to change nothing.
        converged_pair: list[Tensor] = []
        if phase == "denoiser":
            images = [_denoise_label(f, (part.label / scale).nan_to_num(0, 0, 0), rng)]
        elif phase == "unrolled":
            images, warmup_steps = self._run_unrolled_stages(f, rng)
            if warmup_steps >= _MIN_STEPS_TO_CONVERGE:
                converged_pair = images[-2:]
        else:
            fixed_point = self._solve_forward(f, rng)
            images = self._attach_gradient(f, fixed_point)
            if settings.settling:
                states = run_phantom_steps(f, fixed_point, 2, relaxation=1)
                converged_pair = [q[:, 0] for q in states]
        losses = self.compute_losses(Estimate(images[-1], stages=images).scale_by(scale), part)
        if not converged_pair:
            return losses
        # A small limit cycle hardly affects the image loss, but keeps the solver from converging.
        converged = Estimate(converged_pair[1], stages=converged_pair).scale_by(scale)
        return losses + settings.settling * compute_convergence_penalty(converged, part)

    def _run_unrolled_stages(
        self, f: EquilibriumMap, rng: np.random.Generator
    ) -> tuple[list[Tensor], int]:
        """Run a random number of warm-up steps without gradients, and then the unrolled stages.

        The limit on the warm-up rises during training.

        Returns:
            The image before the first stage and after each one, and the number of warm-up steps.
        """
        max_warmup_steps = int(np.interp(self.completed_fraction, (0, 1), _MAX_WARMUP_STEPS))
        warmup_steps = int(rng.integers(max_warmup_steps + 1))
        if warmup_steps:
            solver = replace(self.model.solver, tolerance=0, max_steps=warmup_steps)
            states = [f.solve(solver).value]
        else:
            states = [f.make_initial_state()]
        for _ in range(self.equilibrium.unrolled_stages):
            states.append(f(states[-1]))
        return [q[:, 0] for q in states], warmup_steps

    def _solve_forward(self, f: EquilibriumMap, rng: np.random.Generator) -> Tensor:
        """Return the fixed point without a gradient, and log the solve's diagnostics."""
        settings = self.equilibrium
        solver = replace(self.model.solver, max_steps=settings.forward_steps)
        if min_steps := settings.shortest_solve:
            steps = round(min_steps * (settings.forward_steps / min_steps) ** rng.random())
            solver = replace(solver, tolerance=0, max_steps=steps)
        solution = f.solve(solver, self.model.compute_initial_image(f.data, f.operator))
        self._log_solution("train/", solution)
        if not (self.model.is_deterministic or solution.converged.all()):
            _require_repeatable_denoiser(f)
        if settings.radius_every and self.global_step % settings.radius_every == 0:
            self._spectral_radius = estimate_spectral_radius(f, solution.value).mean()
        if self._spectral_radius is not None:
            self.log("train/spectral_radius", self._spectral_radius)
        if settings.update_statistics:
            # The denoiser's input is x + u, which equals z + u at equilibrium.
            self._denoiser_input = solution.value.sum(dim=1)
        return solution.value

    def _attach_gradient(self, f: EquilibriumMap, fixed_point: Tensor) -> list[Tensor]:
        """Return the images after `fixed_point`, differentiable as `gradient` specifies."""
        settings = self.equilibrium
        if settings.gradient == "phantom":
            return [q[:, 0] for q in run_phantom_steps(f, fixed_point, settings.unrolled_stages)]
        backward_solver = Anderson(
            self.model.solver.memory,
            settings.backward_tolerance,
            settings.backward_steps,
            settings.backward_momentum,
        )
        q = attach_implicit_gradient(
            f,
            fixed_point,
            enable_graph_replay(backward_solver, f.data),
            {"exact": 1, "damped": settings.damping, "jacobian_free": 0}[settings.gradient],
            report=lambda solution: self._log_solution("train/backward_", solution),
        )
        return [q[:, 0]]

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        super().optimizer_step(*arguments, **options)
        # A solve and its gradient must use the same map, so statistics change only between steps.
        if self._denoiser_input is not None and isinstance(self.model.denoiser, DnCNN):
            self._update_statistics(self.model.denoiser, self._denoiser_input)
        self._denoiser_input = None

    @torch.no_grad()
    def _update_statistics(self, network: DnCNN, image: Tensor) -> None:
        """Update the batch normalizations' running statistics from `image`, over all processes."""
        features = network.make_layers()[0](REPRESENTATIONS[network.reads](image).planes)
        for kernel, norm in network.compute_inner_layers():
            assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
            features = functional.conv2d(features, kernel, padding=1).to(norm.weight.dtype)
            sums = torch.stack([(features**order).sum((0, 2, 3)) for order in (0, 1, 2)])
            count, total, sum_of_squares = self.trainer.strategy.reduce(sums, reduce_op="sum")
            mean = total / count
            variance = (sum_of_squares / count - mean.square()).clamp_min(0)
            norm.running_mean.lerp_(mean, norm.momentum)
            norm.running_var.lerp_(variance, norm.momentum)
            features = functional.batch_norm(
                features, mean, variance, norm.weight, norm.bias
            ).relu()

    def _log_phase(self, phase: str) -> None:
        self.log("train/phase", float(PHASES.index(phase)))
        if phase != self._previous_phase and self.global_rank == 0:
            _LOGGER.info("step %d: training in the %s phase", self.global_step + 1, phase)
        self._previous_phase = phase

    def _log_solution(self, prefix: str, solution: Solution) -> None:
        for name in ("steps", "residual", "converged"):
            self.log(prefix + name, getattr(solution, name).float().mean())


def _denoise_label(f: EquilibriumMap, label: Tensor, rng: np.random.Generator) -> Tensor:
    """Denoise `label` plus the sample's noise and a random fraction of its sidelobes."""
    projection, coverage = f.operator.project(label), f.operator.compute_coverage(label)
    noise, sidelobes = (f.data - projection) / coverage, projection / coverage - label
    # The zero term gives ρ and η a gradient, which DDP requires of every parameter.
    return f.denoise(label + noise + rng.random() * sidelobes) + 0 * (f.rho + f.eta)


@torch.no_grad()
def _require_repeatable_denoiser(f: EquilibriumMap) -> None:
    """Reject randomness that cannot be replayed: any that is not from the global generators."""
    first, second = f.denoise(f.data), f.denoise(f.data)
    if (variation := (second - first).norm() / first.norm()) > _MAX_DENOISER_VARIATION:
        raise TrainingError(
            f"model.denoiser's output varies by {variation:.0%} between calls on one input, so it "
            "has no fixed point: draw from the global generator of torch, NumPy or random, and "
            "keep no state between calls"
        )
