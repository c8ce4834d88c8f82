"""What 2D-FISTA and 2D-ADMM share: the ℓ₁ problem, its λ and its stopping rule.

The problem is (4) of Li, Bai and Zhou, doi 10.3390/rs13122326.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from isarlab.errors import require_integer, require_number
from isarlab.models.classical.fine_grid import MAX_FINENESS, solve_on_fine_grid
from isarlab.models.estimate import Estimate
from isarlab.models.parts.scaling import compute_normalized_image, normalize_by_peak
from isarlab.physics.operator import Operator
from isarlab.signal.power import compute_power
from isarlab.signal.statistics import find_kth_smallest

# λ over the residual's median modulus. Chosen on validation scenes by scripts/tune_l1.py.
MEDIAN_MULTIPLIER = 2.1
# The smallest adaptive λ, as a fraction of the zero-filled peak. Chosen by scripts/tune_l1.py.
MIN_THRESHOLD = 0.003
# The largest adaptive λ, as a fraction of the zero-filled peak. At 1 the image would be zero.
MAX_THRESHOLD = 0.9
# Factor by which the lower bound on the adaptive λ falls in each round.
_THRESHOLD_DECAY = 0.25
# Rounds during which λ adapts.
_ADAPTIVE_ROUND_COUNT = 6
# Steps between two convergence tests.
_STEPS_PER_ROUND = 10

State = tuple[Tensor, Tensor]
"""The image and the method's auxiliary variable, both complex (batch, range, Doppler)."""


def apply_soft_threshold(values: Tensor, threshold: Tensor) -> Tensor:
    """Return S(w, τ) = sign(w) · max(|w| − τ, 0) for complex `values`; `threshold` broadcasts."""
    return values * (1 - threshold * (compute_power(values) + 1e-30).rsqrt()).relu()


def estimate_threshold(residual: Tensor) -> Tensor:
    """Return λ, (batch, 1, 1), from `residual` = A⁺(y − A x), complex (batch, range, Doppler).

    The residual's median modulus measures the noise, plus the aliasing of what x omits.
    """
    median_power = find_kth_smallest(compute_power(residual), (residual[0].numel() + 1) // 2)
    return MEDIAN_MULTIPLIER * median_power.sqrt()


class StepOperations(Protocol):
    """The operations in which a method's step is written. All map images to an image."""

    def take_gradient_step(self, w: Tensor) -> Tensor:
        """Return w − A⁺(A w − y). It is for methods with ρ = 0."""

    def take_data_step(self, w: Tensor) -> Tensor:
        """Return the x that minimizes ‖A x − y‖² / ‖A‖² + ρ ‖x − w‖²."""

    def shrink_moduli(self, values: Tensor) -> Tensor:
        """Return S(values, λ / ρ), or S(values, λ) for a method with ρ = 0."""

    def combine_linearly(self, start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
        """Return start + weight · (end − start). A negative `weight` extrapolates."""


@dataclass(frozen=True)
class L1Problem:
    """`StepOperations` for any operator.

    Attributes:
        data: A⁺y, complex (batch, range, Doppler).
        threshold: λ, in the units of `data`. It broadcasts to `data`.
        rho: the penalty ρ, or 0 for a method that has none.
    """

    data: Tensor
    operator: Operator
    threshold: Tensor
    rho: float = 0.0

    def take_gradient_step(self, w: Tensor) -> Tensor:
        return w - (self.operator.project(w) - self.data)

    def take_data_step(self, w: Tensor) -> Tensor:
        return self.operator.data_step(w, self.data, self.rho)

    def shrink_moduli(self, values: Tensor) -> Tensor:
        return apply_soft_threshold(values, self.threshold / (self.rho or 1))

    def combine_linearly(self, start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
        return start + weight * (end - start)


class L1Model(nn.Module, ABC):
    """Minimizes ½ ‖A x − y‖² / ‖A‖² + λ ‖x‖₁, in rounds of ten steps. A subclass defines `step`.

    Args:
        threshold: λ as a fraction of the zero-filled peak. With None, λ descends from that peak
            to `estimate_threshold` over six rounds.
        tolerance: an item stops when the relative change in one step falls below it.
        fineness: how many times finer than the image's the Doppler grid of x is.
    """

    rho = 0.0

    def __init__(
        self, threshold: float | None, max_steps: int, tolerance: float, fineness: int
    ) -> None:
        super().__init__()
        if threshold is not None:
            require_number("threshold", threshold, maximum=1, exclude_minimum=True)
        require_integer("max_steps", max_steps)
        require_number("tolerance", tolerance)
        require_integer("fineness", fineness, maximum=MAX_FINENESS)
        self.fineness = fineness
        self.threshold = threshold
        self.max_steps = max_steps
        self.tolerance = tolerance

    @abstractmethod
    def step(self, state: State, k: int | Tensor, problem: StepOperations) -> State:
        """Return the state after step number `k`, counted from 0."""

    @torch.no_grad()
    def forward(self, echo: Tensor, operator: Operator) -> Estimate:
        data, peak = compute_normalized_image(echo, operator)
        return solve_on_fine_grid(self.solve, data, operator, self.fineness).scale_by(peak)

    @torch.no_grad()
    def infer(self, data: Tensor, operator: Operator) -> Estimate:
        """Return the estimate for `data` = A⁺y, (batch, range, Doppler), in the same units."""
        data, peak = normalize_by_peak(data)
        return solve_on_fine_grid(self.solve, data, operator, self.fineness).scale_by(peak)

    def solve(self, data: Tensor, operator: Operator) -> Estimate:
        """Return the estimate on the grid of `data`, which is A⁺y scaled to a peak of 1."""
        iteration = self.start_iteration(data, operator)
        residual = torch.full_like(data.real[:, 0, 0], torch.inf)
        step_counts = torch.zeros_like(residual, dtype=torch.long)
        adaptive_round_count = _ADAPTIVE_ROUND_COUNT if self.threshold is None else 0
        for round_index, first_step in enumerate(range(0, self.max_steps, _STEPS_PER_ROUND)):
            steps = range(first_step, min(first_step + _STEPS_PER_ROUND, self.max_steps))
            if round_index < adaptive_round_count:
                iteration.adapt_threshold(round_index)
            can_converge = self.tolerance > 0 and round_index + 1 >= adaptive_round_count
            norms = iteration.run_round(steps, can_converge or steps.stop == self.max_steps)
            step_counts = torch.where(iteration.running, steps.stop, step_counts)
            if norms is None:
                continue
            residual = torch.where(iteration.running, _compute_relative_change(norms), residual)
            if (converged := iteration.running & (residual < self.tolerance)).any():
                iteration.stop_items(converged)
                if not iteration.running.any():
                    break
        return Estimate(iteration.get_image(), residual < self.tolerance, step_counts, residual)

    def start_iteration(self, data: Tensor, operator: Operator) -> "Iteration":
        """Return the iteration that `solve` drives, starting from zeros."""
        return Iteration(self, data, operator)


class Iteration:
    """The variables of one call of `L1Model.solve`.

    Attributes:
        threshold: the current λ, (batch, 1, 1).
        running: bool (batch,); false for the items that have converged, whose state is final.
    """

    def __init__(self, model: L1Model, data: Tensor, operator: Operator) -> None:
        self.model, self.data, self.operator = model, data, operator
        self.state = data.new_zeros(data.shape), data.new_zeros(data.shape)
        self.threshold = torch.full_like(data.real[:, :1, :1], model.threshold or 1)
        self.running = torch.ones(len(data), dtype=torch.bool, device=data.device)

    def get_image(self) -> Tensor:
        """Return the current image, shaped like `data`."""
        return self.state[0]

    def adapt_threshold(self, round_index: int) -> None:
        """Set λ for that round from the current residual."""
        image = self.get_image()
        self.threshold = compute_adaptive_threshold(round_index, image, self.data, self.operator)

    def stop_items(self, converged: Tensor) -> None:
        """Freeze the items for which `converged`, bool (batch,), is true."""
        self.running = self.running & ~converged

    def run_round(self, steps: range, measure_change: bool) -> Tensor | None:
        """Take `steps` on the running items, and return the squared norms of `run_steps`."""
        problem = L1Problem(self.data, self.operator, self.threshold, self.model.rho)
        (image, auxiliary), norms = run_steps(
            self.model, self.state, steps, problem, measure_change
        )
        running = self.running[:, None, None]
        self.state = image.where(running, self.state[0]), auxiliary.where(running, self.state[1])
        return norms


def run_steps(
    model: L1Model,
    state: State,
    steps: range | Tensor,
    problem: StepOperations,
    measure_change: bool,
) -> tuple[State, Tensor | None]:
    """Apply `model.step` for each step number in `steps`, which must not be empty.

    Returns the new state and, if `measure_change`, (batch, 4) squared norms: of the two parts of
    the state before the last step, and of their changes in it.
    """
    for k in steps:
        previous, state = state, model.step(state, k, problem)
    if not measure_change:
        return state, None
    images = (*previous, state[0] - previous[0], state[1] - previous[1])
    norms = [torch.view_as_real(image).flatten(1).norm(dim=1) for image in images]
    return state, torch.stack(norms, dim=1).square()


def compute_adaptive_threshold(
    round_index: int, image: Tensor, data: Tensor, operator: Operator
) -> Tensor:
    """Return λ, (batch, 1, 1), for a round that starts at `image`. `data` is A⁺y with peak 1."""
    minimum = max(MIN_THRESHOLD, _THRESHOLD_DECAY ** (round_index + 1))
    return estimate_threshold(data - operator.project(image)).clamp(minimum, MAX_THRESHOLD)


def _compute_relative_change(squared_norms: Tensor) -> Tensor:
    """Both parts of the state count, because ADMM's image can stall while its multiplier grows."""
    image, auxiliary, image_change, auxiliary_change = squared_norms.sqrt().unbind(1)
    image = image + 1e-30
    return torch.maximum(image_change / image, auxiliary_change / (image + auxiliary))
