"""Subtraction of an empty-room recording."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from isarlab.errors import InputError
from isarlab.preprocessing.fill_values import detect_fill_columns
from isarlab.preprocessing.validation import validate_echo


def subtract_background(echo: Tensor, background: ArrayLike | Tensor) -> Tensor:
    """The complex (..., range, pulses) `echo` less `background`, which has the same units.

    A background with as many pulses is subtracted pulse by pulse, and any other as its mean pulse.
    Zeros and fill values in `echo` mark missing samples, and are zeros in the result.
    """
    samples = validate_echo(background)
    if samples.shape[-2] != echo.shape[-2] or samples.shape[:-2] not in ((), echo.shape[:-2]):
        raise InputError(
            f"background has the shape {tuple(samples.shape)} and echo {tuple(echo.shape)}: "
            "expected equal range axes, and no batch axis or an equal one"
        )
    samples = samples.nan_to_num(0).to(echo.device)
    is_received = samples.any(dim=-2, keepdim=True)
    pulse_count = is_received.sum(dim=-1, keepdim=True).clamp_min(1)
    mean = samples.sum(dim=-1, keepdim=True) / pulse_count
    has_same_length = samples.shape[-1] == echo.shape[-1]
    samples = torch.where(is_received, samples, mean) if has_same_length else mean
    return torch.where((echo == 0) | detect_fill_columns(echo), 0, echo - samples)
