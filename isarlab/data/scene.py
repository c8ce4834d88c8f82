"""A scene: the complete, noise-free echo of a target, and the image that a model should return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from isarlab.errors import InputError, require_integer
from isarlab.physics.aperture import Aperture
from isarlab.signal.phasors import make_phasor

Size = int | Sequence[int]
"""The side length of a square echo, or [frequencies, pulses]."""
MIN_SIDE_LENGTH = 12
"""Samples along each axis of the smallest scene."""


@dataclass(frozen=True)
class Scene:
    """An echo and its label.

    Attributes:
        echo: complex64, (frequencies, pulses).
        label: complex64, (range, Doppler), with `oversample` pixels per cell along each axis.
        mask: None for a complete echo. Otherwise the received samples, bool
            (frequencies or 1, pulses), and the echo is used without a further mask or noise.
        explains_echo: whether the echo equals A · label, so that strips can be simulated from the
            label.
    """

    echo: Tensor
    label: Tensor
    mask: Tensor | None = None
    explains_echo: bool = True


def parse_size(size: Size, max_side_length: int = 4096) -> tuple[int, int]:
    """Validate the setting `size`, and return (frequencies, pulses)."""
    lengths: list[Any] = list(size) if isinstance(size, list | tuple) else [size, size]
    if len(lengths) != 2:
        raise InputError(f"size={size} is not allowed: use a number or [range,pulses]")
    for length in lengths:
        require_integer("size", length, minimum=MIN_SIDE_LENGTH, maximum=max_side_length)
    return lengths[0], lengths[1]


def make_complete_aperture(shape: tuple[int, int], oversample: int) -> Aperture:
    """Return the frequency-domain aperture of `shape` (frequencies, pulses) that has no gaps."""
    return Aperture(torch.ones(1, 1, 1, dtype=torch.bool), shape, "frequency", oversample)


def make_labeled_scene(
    echo: Tensor, cell_offsets: Tensor, center_samples: Tensor, oversample: int
) -> Scene:
    """Label `echo` with the image that satisfies A · label = echo and is nearest to its scatterers.

    Without oversampling, the full-aperture range-Doppler image is the only solution. On a finer
    grid, each scatterer is assigned to its nearest pixel, and the least-norm image of the
    residual echo is added.

    Args:
        echo: complex64, (frequencies, pulses).
        cell_offsets: (scatterers, 2), in range and Doppler cells from the image center.
        center_samples: (scatterers,), each one's complex amplitude at the echo's central sample.
        oversample: pixels per resolution cell, along each axis.
    """
    frequency_count, pulse_count = echo.shape
    aperture = make_complete_aperture((frequency_count, pulse_count), oversample)
    label = aperture.least_norm(echo[None])
    if oversample > 1:
        size = torch.tensor(aperture.image_shape)
        pixels = (cell_offsets * oversample).round().long()
        # A pixel's phase refers to the echo's first sample, not to its central one.
        cycles = pixels * torch.tensor([frequency_count // 2, -(pulse_count // 2)]) / size
        values = center_samples * make_phasor(math.tau * cycles.sum(dim=1))
        points = torch.zeros_like(label[0]).index_put_(
            tuple(((pixels + size // 2) % size).T), values.to(label.dtype), accumulate=True
        )
        label = aperture.data_step(points[None], label, rho=0.0)
    return Scene(echo, label[0])
