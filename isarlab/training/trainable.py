"""The base class of the training methods: the loss, and its mean over processes."""

import torch
from torch import Tensor

from isarlab.data.loaders import Batching
from isarlab.data.samples import Batch
from isarlab.models.estimate import Estimate
from isarlab.training.alignment import align_estimate
from isarlab.training.losses import Loss, resolve_loss
from isarlab.training.scoring import ModelSpec, ScoringModule, require_per_sample_values


class TrainableModule(ScoringModule):
    """A `ScoringModule` with a loss.

    Attributes:
        batching: the training batches to request from a `SceneDataModule`. A subclass sets it.
        loss_name: the loss's label in a run's status and in reports.
    """

    batching: Batching

    def __init__(self, model: ModelSpec, loss: str | Loss) -> None:
        super().__init__(model)
        self.loss = resolve_loss(loss)
        self.loss_name = loss if isinstance(loss, str) else getattr(loss, "__name__", "own")

    def compute_losses(self, estimate: Estimate, batch: Batch) -> Tensor:
        """Return `loss(estimate, batch)`, validated to be a real (batch,) tensor.

        Under training phase errors the estimate is aligned first, as it is for the scores.
        """
        if self.has_training_phase_errors:
            estimate, batch = align_estimate(estimate, batch)
        losses = self.loss(estimate, batch)
        return require_per_sample_values(f"the loss {self.loss_name}", losses, len(batch.echo))

    def average_over_processes(self, losses: Tensor) -> Tensor:
        """Return the mean of all processes' `losses`, whose lengths may differ.

        The value is the same in every process. The gradient is scaled so that DDP's average over
        the processes is the gradient of that mean.
        """
        if self.trainer.world_size == 1:
            return losses.mean()
        local_sums = torch.stack([losses.detach().sum(), losses.new_tensor(len(losses))])
        total, count = self.trainer.strategy.reduce(local_sums, reduce_op="sum")
        local_term = losses.sum() * (self.trainer.world_size / count)
        return total / count + (local_term - local_term.detach())
