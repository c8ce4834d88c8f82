"""The base class of the LightningDataModules: seeding, splits and loaders."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader

from isarlab.data.interval import NumberOrInterval
from isarlab.data.loaders import Batching, ShardedBatchSampler, make_loader
from isarlab.data.samples import Batch, ObservationConditions, concatenate_batches
from isarlab.data.scene import Scene
from isarlab.errors import require_flag, require_integer, require_number
from isarlab.fast.precision import use_single_precision

SPLITS = ("train", "validation", "test")
# Samples per process in a validation, test or prediction batch.
_EVALUATION_BATCH_SIZE = 4
# An evaluation of at most this many batches takes less time than starting worker processes.
_MAX_BATCHES_WITHOUT_WORKERS = 8
# Size of the scene cache, summed over the workers.
_MAX_CACHE_BYTES = 2**30


class _RandomStream(IntEnum):
    """Independent random sequences. The values are part of the seeds, and must not change."""

    SCENE = 0
    MASK = 1
    NOISE = 2
    SCENE_ORDER = 3
    PATTERN = 4
    STRIP_FOLD = 5


def require_seed(name: str, value: object) -> None:
    """Raise `InputError` unless `value` is a signed or unsigned 64-bit integer."""
    require_integer(name, value, minimum=-(2**63), maximum=2**64 - 1)


@dataclass(eq=False, kw_only=True)
class SceneDataModule(pl.LightningDataModule, ABC):
    """A data set defined by `make_scene`. A sample depends only on (seed, split, index).

    Samples are therefore independent of the model, the workers and the number of processes, and a
    resumed run gets those of an uninterrupted one. An epoch contains every training scene, each
    with a new mask and new noise.

    Attributes:
        ratio: fraction of the samples that are received; a number or [low, high].
        snr_db: mean power of the complete echo over the noise power; a number or [low, high].
        pattern: a sampling pattern from docs/data.md, or a list of them to draw from.
        mask: the file of a fixed mask, which replaces `ratio` and `pattern`.
        phase_error: half-width in radians of a uniform random phase on each pulse of a test sample.
        train_phase_error: the same for training and validation samples.
        oversample: the label's pixels per resolution cell, along each axis.
        one_mask: whether every sample of every split has the same mask.
        batch_size: summed over all processes; None uses the LightningModule's.
        workers: the number of DataLoader worker processes.
    """

    ratio: NumberOrInterval = 0.25
    snr_db: NumberOrInterval = 20
    pattern: str | list[str] = "azimuth"
    mask: str | Path | None = None
    phase_error: float = 0
    train_phase_error: float = 0
    oversample: int = 1
    one_mask: bool = False
    train_scenes: int | None = 1080
    validation_scenes: int | None = 8
    test_scenes: int | None = 24
    seed: int = 0
    batch_size: int | None = None
    workers: int = 0

    can_train: ClassVar[bool] = True

    def __post_init__(self) -> None:
        pl.LightningDataModule.__init__(self)
        require_flag("one_mask", self.one_mask)
        require_number("phase_error", self.phase_error)
        require_number("train_phase_error", self.train_phase_error)
        require_seed("seed", self.seed)
        require_integer("workers", self.workers, minimum=0)
        if self.batch_size is not None:
            require_integer("batch_size", self.batch_size)
        self.conditions = ObservationConditions(
            self.ratio, self.snr_db, self.pattern, self.mask, self.oversample
        )
        self.batching = Batching()
        self.files: list[Path] = [Path(self.mask).expanduser()] if self.mask else []
        """The input files on which the samples depend."""
        self._scene_cache: dict[tuple[str, int], Scene] = {}
        self.prepare_scenes()
        for split in SPLITS:
            require_integer(f"{split}_scenes", self.count_scenes(split))

    def prepare_scenes(self) -> None:
        """Validate a subclass's settings and find its files. The constructor calls this."""

    @abstractmethod
    def make_scene(self, split: str, index: int, rng: np.random.Generator) -> Scene:
        """Return scene `index` of `split`, one of `SPLITS`, drawing only from `rng`."""

    def count_scenes(self, split: str) -> int:
        """Return the number of distinct scenes in `split`, one of `SPLITS`."""
        return getattr(self, f"{split}_scenes")

    @property
    def steps_per_epoch(self) -> int:
        if not self.batching.is_streaming:
            return 1
        return -(-self.count_scenes("train") // self.batching.batch_size)

    def make_sample(self, split: str, index: int) -> Batch:
        """Return sample `index` of `split` as a batch of one.

        An index beyond the last scene starts another epoch, which has the scenes in a new order.
        """
        batching, scene_count = self.batching, self.count_scenes(split)
        if split == "train" and batching.is_streaming:
            # An epoch's last batch is filled with its first scenes.
            epoch_length = self.steps_per_epoch * batching.batch_size
            samples_per_pattern = batching.batch_size
        else:
            epoch_length, samples_per_pattern = scene_count, 1
        epoch, position = divmod(index, epoch_length)
        scene_index = position % scene_count
        if epoch:
            order = self._make_rng(_RandomStream.SCENE_ORDER, split, epoch).permutation(scene_count)
            scene_index = int(order[scene_index])

        mask_split, mask_index = ("train", 0) if self.one_mask else (split, index)
        # A step's samples have one pattern and one strip shape, so that they run as one batch.
        pattern_index, step = mask_index // samples_per_pattern, index // batching.batch_size
        pattern_rng = self._make_rng(_RandomStream.PATTERN, mask_split, pattern_index)
        fold_rng = self._make_rng(_RandomStream.STRIP_FOLD, split, step)
        return self.conditions.observe_scene(
            self._get_scene(split, scene_index),
            str(pattern_rng.choice(self.conditions.patterns)),
            self._make_rng(_RandomStream.MASK, mask_split, mask_index),
            self._make_rng(_RandomStream.NOISE, split, index),
            phase_error=self.phase_error if split == "test" else self.train_phase_error,
            strip_cells=batching.strip_cells if split == "train" else 0,
            strip_fold=int(fold_rng.choice(batching.strip_folds)),
        )

    def make_batch(self, split: str, indices: range) -> Batch:
        """Return the samples `indices` of `split` as one batch."""
        return concatenate_batches([self.make_sample(split, index) for index in indices])

    def train_dataloader(self) -> DataLoader[Batch]:
        if self.trainer is not None:
            self.batching = getattr(self.trainer.lightning_module, "batching", self.batching)
        is_streaming = self.batching.is_streaming
        batch_size = self.batch_size or self.batching.batch_size
        if not is_streaming:
            batch_size = min(batch_size, self.count_scenes("train"))
        self.batching = replace(self.batching, batch_size=batch_size)
        sample_count = batch_size * self.steps_per_epoch
        sampler = ShardedBatchSampler(self.trainer, sample_count, batch_size, is_streaming)
        if is_streaming:
            return make_loader(partial(self.make_batch, "train"), sampler, self.workers)
        fixed_batches = {indices: self.make_batch("train", indices) for indices in sampler}
        return make_loader(fixed_batches.__getitem__, sampler, worker_count=0)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._make_evaluation_loader("validation")

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._make_evaluation_loader("test")

    def predict_dataloader(self) -> DataLoader[Batch]:
        return self._make_evaluation_loader("test")

    def transfer_batch_to_device(
        self, batch: Batch, device: torch.device, dataloader_idx: int
    ) -> Batch:
        return batch.to(device)

    def _make_evaluation_loader(self, split: str) -> DataLoader[Batch]:
        world_size = 1 if self.trainer is None else self.trainer.world_size
        batch_size = _EVALUATION_BATCH_SIZE * world_size
        sampler = ShardedBatchSampler(self.trainer, self.count_scenes(split), batch_size)
        worker_count = self.workers if len(sampler) > _MAX_BATCHES_WITHOUT_WORKERS else 0
        return make_loader(partial(self.make_batch, split), sampler, worker_count)

    def _make_rng(self, stream: _RandomStream, split: str, index: int) -> np.random.Generator:
        return np.random.default_rng([stream.value, SPLITS.index(split), index, self.seed % 2**64])

    def _get_scene(self, split: str, index: int) -> Scene:
        """Return the scene from the cache, or make it, and cache it if there is room."""
        if (scene := self._scene_cache.get((split, index))) is None:
            rng = self._make_rng(_RandomStream.SCENE, split, index)
            with use_single_precision():
                scene = self.make_scene(split, index, rng)
            # Each worker has a separate cache.
            cached_count = len(self._scene_cache) * max(self.workers, 1)
            if cached_count * (scene.echo.nbytes + scene.label.nbytes) < _MAX_CACHE_BYTES:
                self._scene_cache[split, index] = scene
        return scene
