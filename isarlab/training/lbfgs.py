"""Full-batch training by L-BFGS with a line search, as in the 2D-ADN paper."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from isarlab.data.loaders import Batching
from isarlab.data.samples import Batch
from isarlab.errors import TrainingError, require_integer, require_number
from isarlab.solvers.random_state import preserve_random_state, seed_generators
from isarlab.training.losses import Loss
from isarlab.training.scoring import TRAINING_STREAM, ModelSpec
from isarlab.training.trainable import TrainableModule

_LOGGER = logging.getLogger(__name__)

# Relative difference between two evaluations at one point. It is above the rounding of a GPU's
# nondeterministic kernels.
_MAX_LOSS_VARIATION = 1e-3
# Limit on the evaluations of the loss in one step, including its line search.
_MAX_EVALUATIONS = 25


@dataclass(frozen=True)
class _Evaluation:
    """The loss and gradients on `batch`, for the flattened parameters `point`."""

    batch: Batch | None
    point: Tensor
    loss: Tensor
    gradients: list[Tensor | None]


class AdnModule(TrainableModule):
    """Section 4 of the 2D-ADN paper, for any `model`. A step is one L-BFGS iteration, and an epoch.

    The line search and the curvature pairs need one objective, so every evaluation of a batch
    repeats the same draws from the global generators: dropout keeps one mask.

    Args:
        model, loss: as for `ImagingModule`.
        history: the number of curvature pairs that L-BFGS stores.
        tolerance: training stops when a step changes the loss by less than this.
        scenes: the maximum number of training scenes in the batch, each with one mask and noise.
    """

    def __init__(
        self,
        model: ModelSpec = "adn",
        loss: str | Loss = "relative",
        history: int = 100,
        tolerance: float = 1e-6,
        scenes: int = 20,
    ) -> None:
        super().__init__(model, loss)
        require_integer("history", history)
        require_number("tolerance", tolerance)
        require_integer("scenes", scenes)
        self.history, self.tolerance = history, tolerance
        self.batching = Batching(scenes, is_streaming=False)
        self._cached_evaluation: _Evaluation | None = None
        self._batch: Batch | None = None

    def on_before_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        if self.trainer.training:
            self._batch = batch
        return batch

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        # Processes with different losses would end the line search after different evaluations.
        return self.average_over_processes(
            self.compute_losses(self(batch.echo, batch.operator), batch)
        )

    def optimizer_step(
        self,
        epoch: int,
        batch_idx: int,
        optimizer: Any,
        optimizer_closure: Callable[[], Any] | None = None,
    ) -> None:
        assert optimizer_closure is not None

        def compute_loss() -> Tensor:
            with preserve_random_state(self.device):
                key = self.seed, TRAINING_STREAM, batch_idx, self.global_rank
                seed_generators(self.device, *key)
                return optimizer_closure()

        cached = self._cached_evaluation
        before = self._evaluate_loss(compute_loss)
        optimizer.step(closure=lambda: self._evaluate_loss(compute_loss))
        after = self._evaluate_loss(compute_loss)
        if not after.isfinite():
            raise TrainingError(f"the loss is {after} at step {self.global_step + 1}")
        # A line search never increases a fixed objective. At a stationary point it evaluates
        # nothing, but Lightning requires a call of the closure in every step.
        if after > before or self._cached_evaluation is cached:
            _require_repeatable_loss(after, compute_loss().detach())
        self.log("train/loss", after, prog_bar=True)
        if abs(before - after) < self.tolerance:
            if self.global_rank == 0:
                message = "step %d: stopping, since the loss changed by less than tolerance=%g"
                _LOGGER.info(message, self.global_step + 1, self.tolerance)
            self.trainer.should_stop = True

    def _evaluate_loss(self, closure: Callable[[], Any]) -> Tensor:
        """Return the loss and set the gradients, calling `closure` only on a cache miss.

        Each iteration starts at the point where the previous line search ended, which is cached.
        """
        point, latest = parameters_to_vector(self.parameters()).detach(), self._cached_evaluation
        if (
            latest is None
            or latest.batch is not self._batch
            or not torch.equal(point, latest.point)
        ):
            loss = closure()
            gradients = [None if p.grad is None else p.grad.clone() for p in self.parameters()]
            latest = self._cached_evaluation = _Evaluation(
                self._batch, point, loss.detach(), gradients
            )
        for parameter, gradient in zip(self.parameters(), latest.gradients, strict=True):
            parameter.grad = None if gradient is None else gradient.clone()
        return latest.loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.LBFGS(
            self.parameters(),
            max_iter=1,
            max_eval=_MAX_EVALUATIONS,
            history_size=self.history,
            line_search_fn="strong_wolfe",
        )


def _require_repeatable_loss(first: Tensor, second: Tensor) -> None:
    if (variation := ((second - first) / first).abs()) > _MAX_LOSS_VARIATION:
        raise TrainingError(
            f"the loss varies by {variation:.1%} between evaluations of the same weights, and "
            "optimizer=lbfgs needs a fixed objective: draw from the global generator of torch, "
            "NumPy or random and keep no state between calls, or choose optimizer=adam"
        )
