"""Samples and batches: scenes observed with gaps, noise and phase errors."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isarlab.data.interval import Interval, NumberOrInterval
from isarlab.data.scene import Scene, make_complete_aperture
from isarlab.errors import InputError, require_choice, require_integer
from isarlab.io.masks import read_mask
from isarlab.physics.aperture import MAX_OVERSAMPLE, Aperture, require_aperture
from isarlab.physics.noise import add_noise, add_phase_errors, compute_noise_power
from isarlab.physics.operator import Operator
from isarlab.physics.sampling import PATTERNS, draw_mask
from isarlab.signal.power import compute_power


@dataclass(frozen=True)
class Batch:
    """A model's inputs, `echo` and `operator`, and the `label` that its image is compared with.

    Attributes:
        echo: complex64, (batch, frequencies, pulses), with zeros where nothing was received.
        label: complex64, (batch, *operator.image_shape).
        strip: if `Batching.strip_cells` is set, a batch of a few range cells from each scene.
        whole_label: in a strip, the label of the scene from which it was cropped.
    """

    echo: Tensor
    operator: Operator
    label: Tensor
    strip: "Batch | None" = None
    whole_label: Tensor | None = None

    @property
    def aperture(self) -> Aperture:
        """The operator, for code that needs its mask. Another operator raises `InputError`."""
        return require_aperture(self.operator, "batch.aperture")

    @property
    def scene(self) -> Tensor:
        """The whole scene's label. Normalize a loss by it, since a strip's label may be zero."""
        return self.label if self.whole_label is None else self.whole_label

    def select_training_part(self) -> "Batch":
        """Return the strip, with `whole_label` set, or this batch if it has no strip."""
        return self if self.strip is None else replace(self.strip, whole_label=self.label)

    def to(self, device: torch.device) -> "Batch":
        """Return the echo, operator, label and strip on `device`, as a new batch."""
        strip = None if self.strip is None else self.strip.to(device)
        echo, label = (
            values.to(device, non_blocking=values.is_cpu) for values in (self.echo, self.label)
        )
        return Batch(echo, self.operator.to(device), label, strip)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the tensors by value. A DataLoader worker would otherwise send them through
        shared memory, of which a container often has only 64 MB."""
        return _unpack_batch, (pickle.dumps(vars(self)),)

    def pin_memory(self) -> "Batch":
        """The DataLoader's hook for page-locked memory, which makes `to` a GPU asynchronous."""
        strip = None if self.strip is None else self.strip.pin_memory()
        return Batch(self.echo.pin_memory(), self.operator, self.label.pin_memory(), strip)


def _unpack_batch(pickled_fields: bytes) -> Batch:
    return Batch(**pickle.loads(pickled_fields))


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    """Concatenate `batches`, and their strips, along the batch axis.

    Their operators must be one object, or apertures that differ only in their masks.
    """
    operator = batches[0].operator
    if any(batch.operator is not operator for batch in batches):
        apertures = [
            require_aperture(batch.operator, "a batch of several operators") for batch in batches
        ]
        masks = torch.cat(torch.broadcast_tensors(*(aperture.mask for aperture in apertures)))
        operator = replace(apertures[0], mask=masks)
    strips = [batch.strip for batch in batches if batch.strip is not None]
    return Batch(
        torch.cat([batch.echo for batch in batches]),
        operator,
        torch.cat([batch.label for batch in batches]),
        concatenate_batches(strips) if strips else None,
    )


def read_fixed_mask(path: str | Path, axis_lengths: tuple[int, ...] = ()) -> np.ndarray:
    """Read the file of `data.mask`, and return a bool (1, pulses) or (frequencies, pulses) array.

    `axis_lengths` holds the expected lengths of the mask, which identify an ambiguous header line.
    """
    mask = np.atleast_2d(read_mask(str(path), None, axis_lengths))
    if mask.ndim != 2 or not mask.any():
        raise InputError(
            f"mask={path} is not allowed: expected a vector or a matrix with at least one 1, "
            f"but it has the shape {mask.shape} and {np.count_nonzero(mask)} ones"
        )
    return mask


class ObservationConditions:
    """The masks and noise of a data set. The arguments are `SceneDataModule`'s."""

    def __init__(
        self,
        ratio: NumberOrInterval,
        snr_db: NumberOrInterval,
        pattern: str | Sequence[str],
        mask_file: str | Path | None,
        oversample: int,
    ) -> None:
        self.ratio = Interval.from_setting("ratio", ratio, maximum=1, exclude_minimum=True)
        self.snr_db = Interval.from_setting("snr_db", snr_db, minimum=-100, maximum=300)
        self.patterns = (
            list(pattern) if isinstance(pattern, list | tuple) and pattern else [pattern]
        )
        for name in self.patterns:
            require_choice("pattern", name, PATTERNS)
        require_integer("oversample", oversample, maximum=MAX_OVERSAMPLE)
        self.mask_file = mask_file
        self.oversample = oversample
        self._fixed_masks: dict[tuple[int, int], Tensor] = {}

    def observe_scene(
        self,
        scene: Scene,
        pattern: str,
        mask_rng: np.random.Generator,
        rng: np.random.Generator,
        *,
        phase_error: float = 0,
        strip_cells: int = 0,
        strip_fold: int = 1,
    ) -> Batch:
        """Apply a mask and noise to `scene`, and return a batch of one.

        Args:
            pattern: of the mask, unless the scene or `mask_file` supplies one.
            mask_rng: draws the ratio and the masks.
            rng: draws the SNR, the noise, the phase errors and the strip's position.
            phase_error: half-width in radians of a uniform random phase on each pulse.
            strip_cells: range cells in the strip; 0 for no strip.
            strip_fold: multiplies the strip's range cells, and divides its pulses.
        """
        frequency_count, pulse_count = scene.echo.shape
        shape = frequency_count, pulse_count
        ratio = self.ratio.draw_log_uniform(mask_rng)
        if scene.mask is not None:
            mask = scene.mask
        elif self.mask_file is not None:
            mask, strip_fold = self._get_fixed_mask(shape), 1
            if len(mask) > 1:
                # A fixed mask over frequencies does not apply to a subset of the range cells.
                strip_cells = 0
        else:
            mask = torch.from_numpy(draw_mask(pattern, shape, ratio, mask_rng))
        noise_power = compute_noise_power(scene.echo, self.snr_db.draw_uniform(rng))
        echo = add_noise(scene.echo, noise_power, rng) if scene.mask is None else scene.echo
        if phase_error:
            echo = add_phase_errors(echo, phase_error, rng)
        sample = self._make_masked_sample(echo, mask, scene.label)
        if not (strip_cells and scene.explains_echo):
            return sample

        shape = min(strip_cells * strip_fold, frequency_count), max(pulse_count // strip_fold, 1)
        aperture = make_complete_aperture(shape, self.oversample)
        label = _draw_strip(scene.label, *aperture.image_shape, rng)
        if mask.shape != (1, shape[1]):
            mask = torch.from_numpy(draw_mask(pattern, shape, ratio, mask_rng))
        echo = add_noise(aperture.forward(label[None])[0], noise_power, rng)
        if phase_error:
            echo = add_phase_errors(echo, phase_error, rng)
        return replace(sample, strip=self._make_masked_sample(echo, mask, label))

    def _make_masked_sample(self, echo: Tensor, mask: Tensor, label: Tensor) -> Batch:
        shape = echo.shape[0], echo.shape[1]
        aperture = Aperture(mask[None], shape, "frequency", self.oversample)
        return Batch(aperture.apply_mask(echo[None]), aperture, label[None])

    def _get_fixed_mask(self, shape: tuple[int, int]) -> Tensor:
        """Return the mask in `mask_file`, transposed if only that fits an echo of `shape`."""
        if shape not in self._fixed_masks:
            assert self.mask_file is not None
            mask = read_fixed_mask(self.mask_file, shape[1:])
            if mask.shape != shape and mask.shape[::-1] == shape:
                mask = mask.T
            if mask.shape not in (shape, (1, shape[1])):
                raise InputError(
                    f"data.mask={self.mask_file} is {mask.shape}: "
                    f"expected the shape {shape} or {(1, shape[1])}"
                )
            self._fixed_masks[shape] = torch.from_numpy(mask)
        return self._fixed_masks[shape]


def _draw_strip(
    label: Tensor, row_count: int, column_count: int, rng: np.random.Generator
) -> Tensor:
    """Crop `label` to its central columns, and to consecutive rows around a random one.

    That row's probability is proportional to its norm plus a fifth of the mean norm, so most strips
    contain the target and some are empty.
    """
    first_column = label.shape[1] // 2 - column_count // 2
    label = label[:, first_column : first_column + column_count]
    weights = compute_power(label).sum(dim=1).sqrt().double().numpy()
    weights += weights.mean() / 5
    center_row = rng.choice(len(weights), p=weights / weights.sum())
    first_row = min(max(center_row - row_count // 2, 0), len(weights) - row_count)
    return label[first_row : first_row + row_count]
