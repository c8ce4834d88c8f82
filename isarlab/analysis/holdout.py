"""Held-out error: how well an image predicts samples that were withheld from its model.

It is the one measure of an image that needs no reference.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from isarlab.errors import InputError
from isarlab.physics.aperture import Aperture
from isarlab.physics.gaps import GapStructure
from isarlab.signal.power import compute_power

_HELD_OUT_FRACTION = 0.2  # of the blocks
_MIN_LINE_COUNT = 8  # received pulses, or frequencies
# A split with fewer blocks than this is repeated, up to this many times, with other blocks.
_MAX_SPLIT_COUNT = 4


@dataclass(frozen=True)
class HoldoutSplit:
    """One recording, (1, range, pulses), with its received samples divided into those that the
    model sees and those that it must predict."""

    echo: Tensor
    training_aperture: Aperture
    held_out_aperture: Aperture

    @classmethod
    def draw_split(
        cls, echo: Tensor, aperture: Aperture, rng: np.random.Generator
    ) -> "HoldoutSplit":
        """The first split of `draw_splits`."""
        return cls.draw_splits(echo, aperture, rng)[0]

    @classmethod
    def draw_splits(
        cls, echo: Tensor, aperture: Aperture, rng: np.random.Generator
    ) -> list["HoldoutSplit"]:
        """One random split, or several disjoint ones if each can hold out only a few blocks.

        The held-out lines resemble the gaps, and are frequencies if the gaps are. A pulse between
        its neighbors is far easier to predict than one in a long gap, so whole bursts are held
        out, or the ends of a single run.
        """
        gaps = GapStructure.from_mask(aperture.mask[0])
        axis = 0 if gaps.in_frequency else 1
        received = aperture.mask[0].any(dim=1 - axis).nonzero()[:, 0].cpu().numpy()
        if len(echo) > 1 or len(received) < _MIN_LINE_COUNT:
            raise InputError(
                f"a held-out split needs one recording with {_MIN_LINE_COUNT} or more received "
                f"pulses or frequencies, but got {len(echo)} with {len(received)}"
            )
        blocks = (
            _split_blocks(received, gaps.copies[axis]) if gaps.structured else received[:, None]
        )
        order = rng.permutation(len(blocks))
        block_count = max(1, round(_HELD_OUT_FRACTION * len(blocks)))
        split_count = min(len(blocks), _MAX_SPLIT_COUNT) if block_count < _MAX_SPLIT_COUNT else 1
        splits = []
        for start in range(0, split_count * block_count, block_count):
            is_held_out = np.zeros(aperture.shape[axis], dtype=bool)
            for index in order[start : start + block_count]:
                is_held_out[blocks[index]] = True
            if is_held_out.any():
                lines = torch.from_numpy(np.expand_dims(is_held_out, 1 - axis)).to(echo.device)
                training = replace(aperture, mask=aperture.mask & ~lines)
                splits.append(cls(echo, training, replace(aperture, mask=aperture.mask & lines)))
        return splits

    def compute_error_db(
        self, compute_image: Callable[[Tensor, Aperture], Tensor], device: torch.device
    ) -> Tensor:
        """The residual on the held-out samples over their power, in dB, as a differentiable scalar.

        `compute_image(echo, aperture)` is called with the training samples, on `device`.
        """
        echo = self.echo.to(device)
        training, held_out = self.training_aperture.to(device), self.held_out_aperture.to(device)
        expected = held_out.apply_mask(echo)
        residual = held_out.forward(compute_image(training.apply_mask(echo), training)) - expected
        return 10 * (compute_power(residual).sum() / compute_power(expected).sum()).log10()


def _split_blocks(received: np.ndarray, stride: int) -> list[np.ndarray]:
    """The blocks that may be held out, from the rising indices that a structured mask keeps.
    `stride` is the spacing of a mask that keeps only every k-th line, and otherwise 1."""
    steps = np.diff(received)
    if stride > 1 and (steps == stride).all():
        return list(received[:, None])
    bursts = np.split(received, np.flatnonzero(steps > max(stride, steps.max() / 3)) + 1)
    if len(bursts) == 1:
        third = len(received) // 3
        return [received[:third], received[-third:]]
    # A short gap between long runs is imitated by blocks of its own length.
    gap_length = steps.max() - 1
    mean_burst_length = len(received) / len(bursts)
    if gap_length < _HELD_OUT_FRACTION * len(received) and 2 * gap_length < mean_burst_length:
        return np.array_split(received, len(received) // gap_length)
    return bursts
