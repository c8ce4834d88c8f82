"""What one image costs: the model's parameters, floating-point operations and latency."""

import copy
import logging
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import pytorch_lightning as pl
import torch
from torch import nn

from isarlab.analysis.flops import UncountableError, count_flops
from isarlab.data.samples import Batch
from isarlab.experiments.experiment import Experiment
from isarlab.fast.module import AcceleratedModule
from isarlab.physics.aperture import is_aperture
from isarlab.solvers.random_state import preserve_random_state, seed_generators
from isarlab.training.scoring import ScoringModule

_logger = logging.getLogger(__name__)
# A sample is timed until its calls have taken this long in total, or are this many.
_MIN_TIMING_S = 0.5
_MAX_TIMED_CALLS = 5


def count_parameters(model: nn.Module) -> int:
    """Return the number of elements in the model's parameters, frozen ones included."""
    return sum(parameter.numel() for parameter in model.parameters())


def measure_cost(experiment: Experiment, trainer: pl.Trainer) -> dict[str, Any]:
    """Return the `cost` entry of status.json, for the first `test.cost_samples` test samples.

    It has the means of `latency_ms` and of `flops`, or `flops_withheld` with the reason, and the
    `device`. It is empty for no samples. `trainer` gives the device and the precision.
    """
    if not (sample_count := experiment.config["test"].get("cost_samples", 0)):
        return {}
    meter = _CostMeter(experiment.module, sample_count)
    trainer.limit_test_batches = sample_count
    trainer.test(meter, experiment.data, verbose=False)
    cost: dict[str, Any] = {
        "requested_samples": sample_count,
        "device": _describe_device(trainer.strategy.root_device),
        "latency_ms": statistics.fmean(meter.latencies_ms),
    }
    if meter.withheld_reason:
        _logger.info("FLOPs are withheld: %s", meter.withheld_reason)
        return cost | {"flops_withheld": meter.withheld_reason}
    return cost | {"flops": statistics.fmean(meter.flop_counts)}


class _CostMeter(pl.LightningModule):
    """Measures the model of `scoring_module` on the first `sample_count` samples of a test."""

    def __init__(self, scoring_module: ScoringModule, sample_count: int) -> None:
        super().__init__()
        self.scoring_module, self.sample_count = scoring_module, sample_count
        self.latencies_ms: list[float] = []
        self.flop_counts: list[float] = []
        self.withheld_reason: str | None = None

    def test_step(self, batch: Batch, batch_index: int) -> None:
        for sample in islice(_split_batch(batch), self.sample_count - len(self.latencies_ms)):
            with preserve_random_state(self.device):
                seed_generators(self.device, self.scoring_module.seed, len(self.latencies_ms))
                self._measure_sample(self.scoring_module.focus_batch(sample))

    def _measure_sample(self, sample: Batch) -> None:
        model, item_count = self.scoring_module.model, len(sample.echo)
        self.latencies_ms.append(_measure_latency_ms(model, sample) / item_count)
        try:
            flop_count = count_flops(_remove_fast_paths(model), sample.echo, sample.operator)
            self.flop_counts.append(flop_count / item_count)
        except UncountableError as error:
            self.withheld_reason = str(error)


def _split_batch(batch: Batch) -> Iterator[Batch]:
    """Yield the samples singly. Only an aperture can be split, so another batch stays whole."""
    if not is_aperture(operator := batch.operator):
        yield batch
        return
    for item in torch.arange(len(batch.echo), device=batch.echo.device).split(1):
        echo, label = batch.echo[item], batch.label[item]
        yield replace(batch, echo=echo, operator=operator.select(item), label=label)


def _measure_latency_ms(model: nn.Module, sample: Batch) -> float:
    """Return the shortest time of a call. Unless it is slow, that excludes its first call's
    allocations and graph capture."""
    durations_s: list[float] = []
    while sum(durations_s) < _MIN_TIMING_S and len(durations_s) < _MAX_TIMED_CALLS:
        start_s = _read_clock_s(sample.echo.device)
        model(sample.echo, sample.operator)
        durations_s.append(_read_clock_s(sample.echo.device) - start_s)
    return 1000 * min(durations_s)


def _read_clock_s(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def _describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    thread_count = torch.get_num_threads()
    return f"CPU, {thread_count} thread{'s' if thread_count > 1 else ''}"


def _remove_fast_paths(module: nn.Module) -> nn.Module:
    """Return a module that shares the tensors of `module`, and has plain classes throughout.

    The operations of a fast path depend on the hardware, and those in a CUDA graph are invisible.
    """
    if not any(isinstance(part, AcceleratedModule) for part in module.modules()):
        return module
    plain_class = type(module).__bases__[-1] if isinstance(module, AcceleratedModule) else None
    plain = copy.copy(module) if plain_class is None else object.__new__(plain_class)
    children = module._modules.items()
    vars(plain).update(
        vars(module),
        _modules={
            key: None if part is None else _remove_fast_paths(part) for key, part in children
        },
    )
    return plain
