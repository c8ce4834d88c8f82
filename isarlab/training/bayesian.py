"""Training of PriorNet's image and error bars, on strips of scenes."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from isarlab.data.samples import Batch
from isarlab.fast.replay import call_with_replay
from isarlab.models.bayesian.base import BayesianModel
from isarlab.models.estimate import Estimate
from isarlab.physics.aperture import require_aperture
from isarlab.physics.gaps import GapStructure
from isarlab.training.alignment import align_estimate
from isarlab.training.losses import BUILT_IN_LOSSES, Loss, compute_error_bar_loss, resolve_loss
from isarlab.training.scoring import ModelSpec, require_per_sample_values
from isarlab.training.supervised import ImagingModule

# See `Batching.strip_folds`. Strips with more range cells and fewer pulses simulate short
# recordings, and targets that fill the Doppler band.
_STRIP_FOLDS = (1, 1, 1, 2, 4)
# Weight of the error bars' loss, relative to the image's.
_ERROR_BAR_WEIGHT = 0.4


class PriorNetModule(ImagingModule):
    """Adds a loss for `Estimate.std` to the image loss. The keywords are `ImagingModule`'s."""

    model: BayesianModel

    def __init__(
        self, model: ModelSpec = "priornet", loss: str | Loss = "deep_log", **options: Any
    ) -> None:
        super().__init__(model, loss, **options)
        self.batching = replace(self.batching, strip_folds=_STRIP_FOLDS)
        # `call_with_replay` records a CUDA graph for a name, but not for a user's function, which
        # may be unsafe to capture.
        self._replayable_loss = loss if loss in BUILT_IN_LOSSES else self.loss
        self.loss_name += "+error_bars"

    @classmethod
    def uses_strips(cls, model: nn.Module) -> bool:
        return True

    def compute_sample_losses(self, batch: Batch) -> Tensor:
        """Compute the losses and their gradient in one call, which a GPU replays as one graph.

        Each result has the mean gradient over the batch attached, not its own.
        """
        aperture = batch.select_training_part().aperture
        # A step's samples have the same pattern, so one sample's structure represents all.
        gaps = max(self.model.classify_gaps(aperture), key=lambda item: item.structured)
        gaps = replace(gaps, copies=(1, 1))
        arguments = self.model, self._replayable_loss, batch, gaps, self.has_training_phase_errors
        with torch.no_grad():
            # In these cases tensor shapes depend on the masks, which rules out a CUDA graph.
            if gaps.structured or gaps.few_pulses or aperture.aliased_axes is None:
                losses, gradient = compute_losses_and_gradient(*arguments)
            else:
                losses, gradient = call_with_replay(compute_losses_and_gradient, *arguments)
        weights = parameters_to_vector(self.model.parameters())
        return losses + (weights - weights.detach()) @ gradient / len(losses)


@torch.enable_grad()
def compute_losses_and_gradient(
    model: BayesianModel,
    loss: str | Loss,
    batch: Batch,
    gaps: GapStructure,
    is_aligned: bool = False,
) -> tuple[Tensor, Tensor]:
    """Run `model` forward and backward on the strips of `batch`, or on its scenes if it has none.

    With `is_aligned`, the estimate is aligned with the label before the losses.

    Returns:
        The detached (batch,) losses, including the error bars' term, and the gradient of their
        sum, flattened in the order of `model.parameters()`.
    """
    # As in inference, a strip's scale and noise floor come from the whole echo.
    whole_aperture = require_aperture(batch.operator, "priornet")
    _, scale, noise_floor = model.normalize_echo(batch.echo, whole_aperture)
    part, gain = batch.select_training_part(), scale.reciprocal()
    aperture = require_aperture(part.operator, "priornet")
    part = Batch(part.echo * gain, aperture, part.label * gain, whole_label=part.scene * gain)
    data = aperture.least_norm(part.echo)

    def estimate_item(item: Tensor) -> Estimate:
        item_aperture = aperture.select(item)
        (item_gaps,) = model.classify_gaps(item_aperture)
        item_gaps = replace(item_gaps, copies=(1, 1))
        return model.estimate_image(data[item], item_aperture, noise_floor[item], item_gaps)

    if aperture.aliased_axes is None:
        # Under one pattern, a short strip can have all its frequencies while another has gaps.
        items = torch.arange(len(data), device=data.device)[:, None]
        estimate = Estimate.concatenate([estimate_item(item) for item in items])
    else:
        estimate = model.estimate_image(data, aperture, noise_floor, gaps)
    if is_aligned:
        estimate, part = align_estimate(estimate, part)
    losses = require_per_sample_values("the loss", resolve_loss(loss)(estimate, part), len(gain))
    losses = losses + _ERROR_BAR_WEIGHT * compute_error_bar_loss(estimate, part)
    gradients = torch.autograd.grad(losses.sum(), list(model.parameters()), materialize_grads=True)
    return losses.detach(), torch.cat([gradient.flatten() for gradient in gradients])
