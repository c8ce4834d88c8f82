"""Supervised training by a first-order optimizer, with new masks and noise in each step."""

import logging
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from isarlab.data.loaders import Batching
from isarlab.data.samples import Batch
from isarlab.errors import TrainingError, require_integer, require_number
from isarlab.models.parts.normalized import NormalizedModel
from isarlab.training.locality import choose_strip_cells
from isarlab.training.losses import Loss
from isarlab.training.optimizers import Adam
from isarlab.training.schedules import RelativeSchedule, StepDecay
from isarlab.training.scoring import ModelSpec
from isarlab.training.trainable import TrainableModule

_LOGGER = logging.getLogger(__name__)

# Consecutive steps with a non-finite loss or gradient after which training fails.
_MAX_NONFINITE_STEPS = 10
# The metric that `ReduceLROnPlateau` monitors.
_PLATEAU_METRIC = "val/complex_error_db"


class ImagingModule(TrainableModule):
    """Trains any `model(echo, operator)` against the labels.

    Args:
        model: a module, the name of an untrained model, or a dict of its `name` and settings.
        loss: a registered name, or `loss(estimate, batch)` that returns a value for each sample.
        batch_size: samples per step, summed over all processes.
        strip_cells: range cells in the strips on which the CNN models train; 0 for whole scenes.
            None means 16, but 0 if a user's model or denoiser does not set `is_local = True`.
        lr: the initial learning rate; None uses the optimizer's default.
        optimizer: called with the parameters, and with `lr` if that is set.
        scheduler: called with the optimizer. The result is stepped after each optimizer step.
        clip_norm: the limit on the gradient's norm; None disables clipping.

    Attributes:
        step_limit: the step at which a callback expects to stop training; infinite by default.
    """

    def __init__(
        self,
        model: ModelSpec,
        loss: str | Loss = "relative",
        batch_size: int = 4,
        strip_cells: int | None = None,
        lr: float | None = None,
        optimizer: Callable[..., Optimizer] = Adam,
        scheduler: Callable[[Optimizer], LRScheduler] | None = StepDecay,
        clip_norm: float | None = 1.0,
    ) -> None:
        super().__init__(model, loss)
        require_integer("batch_size", batch_size)
        strip_cells = choose_strip_cells(self.model, strip_cells)
        require_integer("strip_cells", strip_cells, minimum=0)
        for name, value in {"lr": lr, "clip_norm": clip_norm}.items():
            if value is not None:
                require_number(name, value, exclude_minimum=True)
        uses_strips = self.uses_strips(self.model)
        self.batching = Batching(batch_size, strip_cells=strip_cells if uses_strips else 0)
        self.make_optimizer = optimizer
        self.make_scheduler = scheduler
        self.lr = lr
        self.clip_norm = clip_norm
        self.step_limit = math.inf
        self._latest_loss = torch.zeros(())
        self._nonfinite_step_count = 0
        self._has_new_validation = False

    @classmethod
    def uses_strips(cls, model: nn.Module) -> bool:
        """Return whether this class trains `model` on strips, if `strip_cells` is not 0."""
        return isinstance(model, NormalizedModel) or getattr(model, "is_local", False)

    @property
    def total_steps(self) -> float:
        """The number of optimizer steps in the whole run; infinite if it has no limit."""
        steps = self.trainer.estimated_stepping_batches
        return min(steps if steps > 0 else math.inf, self.step_limit)

    def compute_sample_losses(self, batch: Batch) -> Tensor:
        """Run the model on `batch` or its strips, and return differentiable (batch,) losses."""
        if batch.strip is None or not isinstance(self.model, NormalizedModel):
            part = batch.select_training_part()
            return self.compute_losses(self(part.echo, part.operator), part)
        part, data, scale = self.normalize_batch(batch)
        return self.compute_losses(self.model.infer(data, part.operator).scale_by(scale), part)

    def normalize_batch(self, batch: Batch) -> tuple[Batch, Tensor, Tensor]:
        """Prepare the input of a `NormalizedModel`'s `infer`.

        As in inference, a strip's scale comes from its whole scene.

        Returns:
            `batch.select_training_part()`; its least-norm image A⁺y divided by the scale; and the
            (batch, 1, 1) scale, which is 0 where it would not be finite.
        """
        assert isinstance(self.model, NormalizedModel)
        part = batch.select_training_part()
        data, scale = self.model.normalize_echo(batch.echo, batch.operator)
        scale = torch.where(scale.isfinite(), scale, 0)
        if part is not batch:
            data = (part.operator.least_norm(part.echo) / scale).nan_to_num(0, 0, 0)
        return part, data, scale

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        loss = self.average_over_processes(self.compute_sample_losses(batch))
        self._latest_loss = loss.detach()
        self.log("train/loss", self._latest_loss, prog_bar=True)
        return loss

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        norm = nn.utils.get_total_norm([p.grad for p in self.parameters() if p.grad is not None])
        self.log_dict({"train/gradient_norm": norm, "train/lr": optimizer.param_groups[0]["lr"]})
        if not norm.isfinite():
            # An optimizer skips parameters that have no gradient, so its moments stay finite.
            optimizer.zero_grad()
        elif self.clip_norm is not None:
            nn.utils.clip_grads_with_norm_(self.parameters(), self.clip_norm, norm)
        if norm.isfinite() and self._latest_loss.isfinite():
            self._nonfinite_step_count = 0
            return
        self._nonfinite_step_count += 1
        if self.global_rank == 0:
            message = "step %d is not finite: loss=%g, gradient_norm=%g"
            _LOGGER.info(message, self.global_step + 1, self._latest_loss, norm)
        if self._nonfinite_step_count >= min(_MAX_NONFINITE_STEPS, self.total_steps):
            raise TrainingError(
                "the loss or its gradient was not finite for "
                f"{self._nonfinite_step_count} consecutive steps"
            )

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer(self.parameters(), **({"lr": self.lr} if self.lr else {}))
        if self.make_scheduler is None:
            return optimizer
        scheduler = self.make_scheduler(optimizer)
        if isinstance(scheduler, RelativeSchedule):
            scheduler.get_total_steps = lambda: self.total_steps
        scheduler_config = {"scheduler": scheduler, "interval": "step"}
        if isinstance(scheduler, ReduceLROnPlateau):
            # Lightning requires a metric that every step logs; `lr_scheduler_step` ignores it.
            scheduler_config["monitor"] = "train/loss"
        return {"optimizer": optimizer, "lr_scheduler": scheduler_config}

    def on_validation_end(self) -> None:
        self._has_new_validation = not self.trainer.sanity_checking

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()
        elif self._has_new_validation:
            # The scheduler's `patience` therefore counts validations, not steps.
            scheduler.step(self.trainer.callback_metrics[_PLATEAU_METRIC])
        self._has_new_validation = False
