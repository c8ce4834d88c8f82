"""Self-supervised training of PIN: each branch must predict the samples that it did not receive."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isarlab.data.samples import Batch
from isarlab.errors import InputError
from isarlab.models.baselines.pin import Pin
from isarlab.physics.aperture import require_aperture
from isarlab.signal.power import compute_power
from isarlab.training.scoring import ModelSpec
from isarlab.training.supervised import ImagingModule

# Added to the relative squared error before the logarithm, as in the `log` loss.
_LOG_FLOOR = 0.02


class PinModule(ImagingModule):
    """Minimizes each branch's residual on all received samples, plus the branches' variance.

    The keywords are `ImagingModule`'s, except `loss`, which is part of the method.
    """

    model: Pin

    def __init__(self, model: ModelSpec = "pin", **options: Any) -> None:
        if "loss" in options:
            raise InputError(
                f"loss={options['loss']} is not allowed: pin has a fixed self-supervised loss"
            )
        super().__init__(model, **options)
        self.hparams.pop("loss", None)
        self.loss_name = "self_supervised"

    def compute_sample_losses(self, batch: Batch) -> Tensor:
        part, data, _ = self.normalize_batch(batch)
        aperture = require_aperture(part.operator, "training pin")
        rng = np.random.default_rng(self.global_step)
        has_only_frequency_gaps = aperture.mask.shape[1] > 1 and aperture.received_pulses.all()
        shape = (aperture.shape[0], 1) if has_only_frequency_gaps else (1, aperture.shape[1])
        images = []
        for branch_index in range(len(self.model.branches)):
            is_selected = torch.from_numpy(rng.random(shape) < self.model.subset).to(self.device)
            mask = aperture.mask & is_selected
            # A branch whose subset is empty gets all the received samples.
            mask = torch.where(mask.any(dim=(1, 2), keepdim=True), mask, aperture.mask)
            subset = replace(aperture, mask=mask)
            images.append(self.model.run_branch(branch_index, subset.project(data), subset))
        stack = torch.stack(images)
        residual = torch.stack([compute_power(aperture.project(image) - data) for image in images])
        variance = compute_power(stack - stack.mean(dim=0))
        # In the network's units, the complete echo's power per sample is about the coverage.
        coverage = aperture.compute_coverage(data)
        errors = (residual / coverage + self.model.agreement * variance) / coverage
        return (errors.mean(dim=(0, 2, 3)) + _LOG_FLOOR).log()
