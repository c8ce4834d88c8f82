"""Fine-tuning without labels: the image from a subset of the pulses must predict the others."""

import copy
import logging
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from isarlab.analysis.holdout import HoldoutSplit
from isarlab.errors import InputError, require_integer
from isarlab.fast.precision import use_single_precision
from isarlab.io.weights import read_weights
from isarlab.physics.aperture import Aperture
from isarlab.preprocessing.validation import prepare_echo, validate_echo
from isarlab.signal.power import compute_power
from isarlab.training.callbacks import StepProgressBar
from isarlab.training.losses import SIGNIFICANT_POWER_RATIO
from isarlab.training.trainer import make_trainer, suppress_lightning_messages

_LOGGER = logging.getLogger(__name__)

# Received pulses in each recording: enough to hold some out twice, for validation and for the loss.
_MIN_PULSE_COUNT = 10
# Decrease of the validation error that is required to replace the initial weights.
_MIN_IMPROVEMENT_DB = 0.02
# Validations during a run.
_VALIDATION_COUNT = 10
_LEARNING_RATE = 2e-4


@dataclass(frozen=True)
class FinetuneResult:
    """The prediction error on the validation pulses, in dB relative to their power."""

    before_db: float
    after_db: float

    @property
    def improved(self) -> bool:
        return self.after_db < self.before_db


class SelfSupervisedModule(pl.LightningModule):
    """Trains on a batch that is only a step number, which selects a recording and seeds a new
    split of its training pulses.

    Args:
        splits: each recording's training pulses and held-out validation pulses.
        validate_every: steps between validations. The last step is validated too.

    Attributes:
        initial_error_db, best_error_db: the validation error, averaged over the recordings.
        best_state: the model's `state_dict` at `best_error_db`.
    """

    def __init__(self, model: nn.Module, splits: list[HoldoutSplit], validate_every: int) -> None:
        super().__init__()
        self.model = model
        self.splits = splits
        self.validate_every = validate_every
        self.initial_error_db = self.best_error_db = self._compute_validation_error()
        self.best_state = copy.deepcopy(model.state_dict())

    def training_step(self, step: int, batch_index: int) -> Tensor | None:
        outer = self.splits[step % len(self.splits)]
        rng = np.random.default_rng(step)
        inner = HoldoutSplit.draw_split(outer.echo, outer.training_aperture, rng)
        loss = inner.compute_error_db(self._reconstruct_image, self.device)
        self.log("train/loss", loss, batch_size=1)
        return loss if loss.isfinite() else None

    def on_train_batch_end(self, *_: object, **__: object) -> None:
        if self.global_step % self.validate_every and self.global_step < self.trainer.max_steps:
            return
        error_db = self._compute_validation_error()
        _LOGGER.info("step %d: validation error %.2f dB", self.global_step, error_db)
        if error_db < min(self.best_error_db, self.initial_error_db - _MIN_IMPROVEMENT_DB):
            self.best_error_db = error_db
            self.best_state = copy.deepcopy(self.model.state_dict())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), _LEARNING_RATE)

    def _reconstruct_image(self, echo: Tensor, aperture: Aperture) -> Tensor:
        return self.model(echo, aperture).image

    @torch.no_grad()
    def _compute_validation_error(self) -> float:
        errors_db = [
            float(split.compute_error_db(self._reconstruct_image, self.device))
            for split in self.splits
        ]
        return float(np.mean(errors_db))


@use_single_precision()
def finetune(
    echoes: Sequence[ArrayLike | Tensor],
    output: str | Path,
    masks: Sequence[ArrayLike | Tensor | None] | None = None,
    *,
    domain: str | None = None,
    model: str | Path = "default",
    steps: int = 100,
) -> FinetuneResult:
    """Adapt a trained model to recordings that have no labels, and write its weights.

    A fifth of each recording's pulses is held out for validation. Unless the error on those
    decreases, the file holds the initial weights.

    Args:
        echoes: complex (range, pulses) matrices, whose sizes may differ.
        output: the weights file to create, which must not exist.
        masks: one for each echo, as for `reconstruct`.
        domain: of all the echoes, as for `reconstruct`.
        model: the initial weights: a shipped model's name, a weights file or a checkpoint.
        steps: the number of optimizer steps.

    Returns:
        The validation error in dB as `before_db` and `after_db`, and whether it `improved`.
    """
    require_integer("steps", steps)
    output = Path(output).expanduser()
    if output.exists() or not output.parent.is_dir():
        raise InputError(
            f"output={output} is not allowed: expected a new file in an existing directory"
        )
    splits = _split_recordings(echoes, masks, domain)
    weights = read_weights(model)
    validate_every = math.ceil(steps / _VALIDATION_COUNT)
    module = SelfSupervisedModule(weights.build_model().train(), splits, validate_every)
    if not math.isfinite(module.initial_error_db):
        raise InputError(
            f"the initial validation error is {module.initial_error_db} dB: "
            "an echo holds only zeros on its received pulses"
        )
    with suppress_lightning_messages(), tempfile.TemporaryDirectory() as empty_directory:
        trainer = make_trainer(
            Path(empty_directory),
            accelerator="cuda" if torch.cuda.is_available() else "cpu",
            max_steps=steps,
            gradient_clip_val=1.0,
            callbacks=[StepProgressBar()],
        )
        trainer.fit(module, count())
    result = FinetuneResult(module.initial_error_db, module.best_error_db)
    provenance = weights.provenance | {"finetuned": vars(result)}
    tuned = replace(weights, tensors=module.best_state, provenance=provenance)
    if result.improved and weights.name == "priornet":
        # No loss constrains `std` without labels, so it is rescaled to its calibrated level.
        std_ratio = _measure_std_ratio(weights.build_model(), tuned.build_model(), splits)
        std_scale = weights.settings.get("std_scale", 1) / std_ratio
        tuned = replace(tuned, settings=tuned.settings | {"std_scale": std_scale})
    tuned.write_file(output)
    return result


def _split_recordings(
    echoes: Sequence[ArrayLike | Tensor],
    masks: Sequence[ArrayLike | Tensor | None] | None,
    domain: str | None,
) -> list[HoldoutSplit]:
    """Validate each recording, and split its pulses into training and validation pulses."""
    if len(echoes) == 0:
        raise InputError("echoes is empty: expected one or more echoes")
    if masks is not None and len(masks) != len(echoes):
        raise InputError(f"len(masks) is {len(masks)}: expected len(echoes), {len(echoes)}")
    splits = []
    for index, echo in enumerate(echoes):
        mask = None if masks is None else masks[index]
        stack, aperture, _ = prepare_echo(validate_echo(echo), mask, domain, device="cpu")
        if len(stack) > 1:
            raise InputError(f"echoes[{index}] is a stack of {len(stack)}: expected one matrix")
        if (pulse_count := int(aperture.received_pulses.sum())) < _MIN_PULSE_COUNT:
            raise InputError(
                f"echoes[{index}] has {pulse_count} received pulses: "
                f"expected {_MIN_PULSE_COUNT} or more"
            )
        splits.append(HoldoutSplit.draw_split(stack, aperture, np.random.default_rng([index, 1])))
    return splits


@torch.no_grad()
def _measure_std_ratio(initial: nn.Module, tuned: nn.Module, splits: list[HoldoutSplit]) -> float:
    """Return the ratio of `tuned`'s error bars to `initial`'s: the median over each recording's
    significant pixels, then the geometric mean over the recordings."""
    log_ratios = []
    for split in splits:
        mask = split.training_aperture.mask | split.held_out_aperture.mask
        aperture = replace(split.training_aperture, mask=mask)
        before, after = (model(split.echo, aperture) for model in (initial, tuned))
        expected_power = compute_power(before.image) + before.std.square()
        is_significant = expected_power > SIGNIFICANT_POWER_RATIO * expected_power.max()
        log_ratios.append((after.std / before.std)[is_significant].log().median())
    return float(torch.stack(log_ratios).mean().exp())
