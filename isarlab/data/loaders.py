"""DataLoaders that shard samples among processes without padding, and resume within an epoch."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler, SequentialSampler

from isarlab.data.samples import Batch


@dataclass(frozen=True)
class Batching:
    """The training batches that a LightningModule requests from a `SceneDataModule`.

    Attributes:
        batch_size: samples per step, summed over all processes.
        is_streaming: whether each step gets the next scenes, with new masks and noise. Otherwise
            every step gets the first `batch_size` samples, and counts as an epoch.
        strip_cells: range cells in the strip that accompanies each sample; 0 for no strip.
        strip_folds: each step draws one of these factors, which multiplies its strips' range cells
            and divides their pulses.
    """

    batch_size: int = 4
    is_streaming: bool = True
    strip_cells: int = 0
    strip_folds: tuple[int, ...] = (1,)


class ShardedBatchSampler(DistributedSampler[range], SequentialSampler):
    """Yields this process's sample indices for each batch, as a `range`.

    The base classes keep Lightning from replacing it. Lightning's `DistributedSampler` would pad
    with repeated samples, and `overfit_batches` replaces any sampler but a `SequentialSampler`.

    Args:
        trainer: supplies the rank, the world size and the batch count; None for one process.
        sample_count, batch_size: per epoch and per batch, summed over all processes.
        is_streaming: whether the indices continue after the last batch trained on, instead of
            restarting from 0. Under `overfit_batches` they always restart.
    """

    def __init__(
        self,
        trainer: pl.Trainer | None,
        sample_count: int,
        batch_size: int,
        is_streaming: bool = False,
    ) -> None:
        self.trainer = trainer
        self.sample_count = sample_count
        self.batch_size = batch_size
        self.is_streaming = is_streaming and not getattr(trainer, "overfit_batches", 0)
        self.rank = trainer.global_rank if trainer else 0
        self.num_replicas = trainer.world_size if trainer else 1
        self.shuffle = False

    def __len__(self) -> int:
        return len(range(self.rank, self.sample_count, self.batch_size))

    def __iter__(self) -> Iterator[range]:  # type: ignore[override]
        first = 0
        if self.trainer and self.is_streaming:
            first = (self.trainer.fit_loop.total_batch_idx + 1) * self.batch_size
        end = first + self.sample_count
        return (
            range(start + self.rank, min(start + self.batch_size, end), self.num_replicas)
            for start in range(first, end - self.rank, self.batch_size)
        )


@dataclass(frozen=True)
class _BatchDataset(Dataset[Batch]):
    make_batch: Callable[[range], Batch]

    def __getitem__(self, indices: range) -> Batch:
        return self.make_batch(indices)


def make_loader(
    make_batch: Callable[[range], Batch], sampler: ShardedBatchSampler, worker_count: int
) -> DataLoader[Batch]:
    """Return a loader of `make_batch(indices)` for each range of indices from `sampler`.

    With a `worker_count` of 0, batches are made in the calling process.
    """
    trainer = sampler.trainer
    return DataLoader(
        _BatchDataset(make_batch),
        batch_size=None,
        sampler=sampler,
        num_workers=worker_count,
        persistent_workers=worker_count > 0 and sampler.is_streaming,
        pin_memory=bool(trainer and trainer.strategy.root_device.type == "cuda"),
        worker_init_fn=_ignore_external_signals,
        # The default would draw the workers' seed from the global generator, which dropout uses.
        generator=torch.Generator(),
    )


def _ignore_external_signals(_worker_id: int) -> None:
    """Keep a worker process alive until its parent sends it SIGTERM.

    Ctrl-C and a scheduler's signals reach every process, but the trainer needs its workers until it
    has stopped.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        threading.Thread(target=_wait_for_parent_sigterm, args=[os.getppid()], daemon=True).start()


def _wait_for_parent_sigterm(parent_pid: int) -> None:
    """Exit the process on SIGTERM from `parent_pid`, and discard any other SIGTERM."""
    while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent_pid:
        pass
    os._exit(0)
