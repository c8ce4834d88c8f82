"""The LightningModule that validates, tests and predicts with any model."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from isarlab.analysis.image_quality import average_scores, compute_image_scores
from isarlab.analysis.radar_metrics import compute_radar_scores
from isarlab.data.samples import Batch
from isarlab.errors import InputError
from isarlab.factory import build_model
from isarlab.fast.precision import use_single_precision
from isarlab.models.estimate import Estimate
from isarlab.models.registry import METRICS
from isarlab.motion.autofocus.methods import estimate_phase_error
from isarlab.physics.aperture import is_aperture, require_aperture
from isarlab.physics.operator import Operator
from isarlab.signal.phasors import remove_phase
from isarlab.solvers.random_state import RandomState, preserve_random_state, seed_generators
from isarlab.training.alignment import ALIGNED, align_estimate, choose_scoring
from isarlab.training.trainer import require_precision

_LOGGER = logging.getLogger(__name__)

ModelSpec = nn.Module | str | dict[str, Any]
"""A module, the name of an untrained model, or a dict of its `name` and settings."""

# Keys for `seed_generators`, which give each split an independent random sequence.
_VALIDATION_STREAM = 0
_TEST_STREAM = 1
TRAINING_STREAM = 2


class ScoringModule(pl.LightningModule):
    """Scores `model` on each validation or test sample. Subclasses add a training method.

    Attributes:
        autofocus, align, radar_measures: the config's keys of those names.
        example_indices: the test samples whose images are stored in `examples`.
        seed: with a sample's split and index, seeds the model's random draws for that sample.
        custom_metrics: the registered metrics, by name.
        scores: after a validation or a test, each metric's value for this process's samples.
        examples: by sample index, the `reference`, `zero_filled` and `estimate` images of the first
            validation sample, or of a test's `example_indices`.
    """

    def __init__(self, model: ModelSpec) -> None:
        super().__init__()
        if not isinstance(model, nn.Module | str | dict):
            raise InputError(
                f"model={model!r} is not allowed: expected a module, a name or a dict. To load "
                "the checkpoint of a model that is not registered, pass that model as `model`"
            )
        if not isinstance(model, nn.Module):
            model = build_model(**({"name": model} if isinstance(model, str) else model))
        self.model = model.train()
        self.save_hyperparameters(ignore=["model", "optimizer", "scheduler"], logger=False)
        self.hparams["model"] = getattr(model, "built_from", None)
        hyperparameters = select_json_values(self.hparams)
        self.hparams.clear()
        self.hparams.update(hyperparameters)
        self.autofocus: str | None = None
        self.align = False
        self.seed = 0
        self.radar_measures = False
        self.example_indices: Collection[int] = (0,)
        self.custom_metrics = {name: METRICS[name] for name in METRICS.list_names()}
        self.scores: dict[str, list[float]] = defaultdict(list)
        self.examples: dict[int, dict[str, np.ndarray]] = {}

    @property
    def scoring(self) -> str:
        """`PLAIN` or `ALIGNED`: how images are compared with labels in a test.

        Validation uses it too, but is always aligned if `has_training_phase_errors`.
        """
        return choose_scoring(self._get_data_setting("phase_error"), self.autofocus, self.align)

    @property
    def has_training_phase_errors(self) -> bool:
        """Whether the DataModule's training and validation samples have unknown pulse phases."""
        return bool(self._get_data_setting("train_phase_error"))

    def setup(self, stage: str) -> None:
        require_precision(self.trainer.precision)

    def forward(self, echo: Tensor, operator: Operator) -> Estimate:
        estimate = self.model(echo, operator)
        if not isinstance(estimate, Estimate):
            raise InputError(f"a model must return isarlab.Estimate, not {type(estimate).__name__}")
        return estimate

    def predict_step(self, batch: Batch, batch_index: int) -> Tensor:
        return self(batch.echo, batch.operator).image

    def validation_step(self, batch: Batch, batch_index: int) -> None:
        with preserve_random_state(self.device):
            self._score_batch(batch, is_test=False)

    def test_step(self, batch: Batch, batch_index: int) -> None:
        with preserve_random_state(self.device):
            self._score_batch(batch, is_test=True)

    def on_validation_epoch_start(self) -> None:
        self.scores, self.examples = defaultdict(list), {}

    def on_test_epoch_start(self) -> None:
        self.on_validation_epoch_start()

    def on_validation_epoch_end(self) -> None:
        self._log_mean_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_mean_scores("test")

    def focus_batch(self, batch: Batch) -> Batch:
        """Return a test's input: `batch` without the phase error that `autofocus` estimates."""
        if not self.autofocus:
            return batch
        aperture = require_aperture(batch.operator, "autofocus")
        with use_single_precision():
            phase = estimate_phase_error(self.model, batch.echo, aperture, self.autofocus)
            return replace(batch, echo=remove_phase(batch.echo, phase))

    def _get_data_setting(self, name: str) -> object:
        """Return the DataModule's attribute `name`, or None if there is none or no Trainer."""
        return getattr(getattr(self._trainer, "datamodule", None), name, None)

    def _score_batch(self, batch: Batch, is_test: bool) -> None:
        """Append each sample's scores to `scores`.

        If the model draws random numbers, each sample is run again with its own seed, so that its
        scores do not depend on the batch size or the number of processes.
        """
        first_index, sample_count = len(self.scores["psnr"]), len(batch.echo)
        # Samples are assigned to the processes round-robin.
        global_index = self.global_rank + self.trainer.world_size * first_index
        stream = _TEST_STREAM if is_test else _VALIDATION_STREAM
        seed_generators(self.device, self.seed, stream, global_index)
        initial_state = RandomState.capture(self.device)

        start_s = time.perf_counter()
        model_input = self.focus_batch(batch) if is_test else batch
        estimate = self(model_input.echo, model_input.operator)
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        seconds_per_sample = (time.perf_counter() - start_s) / sample_count

        is_stochastic = RandomState.capture(self.device) != initial_state
        # Only an aperture can be split by sample.
        if is_stochastic and sample_count > 1 and is_aperture(operator := batch.operator):
            for item in torch.arange(sample_count, device=self.device).split(1):
                echo, label = batch.echo[item], batch.label[item]
                sample = replace(batch, echo=echo, operator=operator.select(item), label=label)
                self._score_batch(sample, is_test)
            return

        with use_single_precision():
            if self.scoring == ALIGNED or (self.has_training_phase_errors and not is_test):
                estimate, model_input = align_estimate(estimate, model_input)
            scores = self._compute_scores(estimate, model_input, seconds_per_sample, is_test)
        self._store_examples(estimate, batch, first_index, is_test)
        for name, values in scores.items():
            self.scores[name] += values.double().tolist()

    def _compute_scores(
        self, estimate: Estimate, batch: Batch, seconds_per_sample: float, is_test: bool
    ) -> dict[str, Tensor]:
        """Return a (batch,) tensor for each built-in and custom metric."""
        sample_count = len(batch.echo)
        scores = compute_image_scores(estimate.image, batch.label)
        scores["seconds"] = torch.full((sample_count,), seconds_per_sample)
        for name in ("converged", "steps", "residual"):
            if (values := getattr(estimate, name)) is not None:
                scores[name] = values
        if is_test and self.radar_measures:
            scores |= compute_radar_scores(estimate.image, batch.label)
        for name, metric in self.custom_metrics.items():
            if name in scores:
                raise InputError(f"the metric name {name} is built in: register another name")
            values = metric(estimate, batch)
            scores[name] = require_per_sample_values(f"the metric {name}", values, sample_count)
        return scores

    def _store_examples(
        self, estimate: Estimate, batch: Batch, first_index: int, is_test: bool
    ) -> None:
        requested_indices = self.example_indices if is_test else (0,)
        for item, index in enumerate(range(first_index, first_index + len(batch.echo))):
            if index in requested_indices:
                images = {
                    "reference": batch.label,
                    "zero_filled": batch.operator.adjoint(batch.echo),
                    "estimate": estimate.image,
                }
                self.examples[index] = {
                    name: image[item].cpu().numpy() for name, image in images.items()
                }

    def _log_mean_scores(self, prefix: str) -> None:
        scores_by_rank = [self.scores] * self.trainer.world_size
        if len(scores_by_rank) > 1:
            torch.distributed.all_gather_object(scores_by_rank, self.scores)
        all_scores = {
            name: [value for scores in scores_by_rank for value in scores[name]]
            for name in list(scores_by_rank[0])
        }
        means = {f"{prefix}/{name}": mean for name, mean in average_scores(all_scores).items()}
        self.log_dict(means)
        if self.trainer.is_global_zero:
            summary = ", ".join(f"{name}={mean:.4g}" for name, mean in means.items())
            if self.trainer.state.fn == "fit":
                summary = f"step {self.global_step}: {summary}"
            _LOGGER.info(summary)


def select_json_values(hyperparameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries that JSON can represent, so that loading a checkpoint runs no code."""
    selected = {}
    for key, value in hyperparameters.items():
        with suppress(TypeError):
            selected[key] = json.loads(json.dumps(value))
    return selected


def require_per_sample_values(source: str, values: object, sample_count: int) -> Tensor:
    """Return `values` if it is a real tensor of shape (sample_count,).

    Otherwise raise an `InputError` that names `source`, the loss or metric that returned it.
    """
    if isinstance(values, Tensor) and values.shape == (sample_count,) and not values.is_complex():
        return values
    actual = type(values).__name__
    if isinstance(values, Tensor):
        actual = f"{tuple(values.shape)} of {values.dtype}"
    raise InputError(
        f"{source} must return one real value for each sample: "
        f"expected the shape ({sample_count},), got {actual}"
    )
