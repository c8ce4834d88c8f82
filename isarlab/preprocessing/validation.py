"""Validation of a user's echo and mask, and their conversion to a model's inputs."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from isarlab.errors import InputError, require_choice
from isarlab.limits import MAX_SAMPLES
from isarlab.physics.aperture import DOMAINS, Aperture
from isarlab.preprocessing.fill_values import detect_fill_columns
from isarlab.preprocessing.layout import infer_domain

INPUT_DOMAINS = (*DOMAINS, "raw", "image")


def prepare_echo(
    echo: Tensor,
    mask: ArrayLike | Tensor | None,
    domain: str | None,
    oversample: int = 1,
    device: str | torch.device | None = None,
) -> tuple[Tensor, Aperture, Tensor]:
    """Convert an echo from `validate_echo` to a model's inputs. The other arguments are those of
    `reconstruct`, except that `domain` is "range", "frequency" or None.

    Returns:
        A new complex64 (batch, range, pulses) stack, with zeros for the missing samples and parts
        of at most 1; its aperture; and the (batch, 1, 1) scale that restores the echo's units.
    """
    require_choice("domain", domain, (*DOMAINS, None))
    stack = echo.reshape(-1, *echo.shape[-2:]).to(_resolve_device(device, echo))
    received = _resolve_mask(mask, echo).to(stack.device)
    shape = (stack.shape[1], stack.shape[2])
    if domain is None and not (received == received[:, :1]).all():
        raise InputError('gaps along axis 0 need domain="frequency"')
    if isinstance(oversample, int) and shape[0] * shape[1] * oversample**2 > MAX_SAMPLES:
        raise InputError(
            f"an echo of shape {shape} with oversample={oversample} would give an image of "
            f"more than {MAX_SAMPLES:,} pixels"
        )

    stack = torch.where(received, stack, 0)
    empty_rows = ((stack == 0) | stack.isnan()).all(dim=2, keepdim=True)
    if domain != "range":
        empty_rows |= detect_fill_columns(stack.mT).mT
    empty_rows &= ~empty_rows.all(dim=1, keepdim=True)
    if has_empty_rows := domain != "range" and bool(empty_rows.any()):
        has_nan, stack = bool(stack.isnan().any()), torch.where(empty_rows, 0, stack)
    parts = torch.view_as_real(stack)
    scale = torch.maximum(parts.amax(dim=(1, 2, 3)), -parts.amin(dim=(1, 2, 3))).view(-1, 1, 1)
    if not scale.isfinite().all():
        raise InputError("the echo holds NaN or Inf among the samples that were received")
    stack = torch.view_as_complex(
        parts.div_(torch.where(scale > 0, scale, 1)[..., None]).float().contiguous()
    )
    del parts
    domain = domain or infer_domain(stack)
    if has_empty_rows and (domain == "frequency" or has_nan):
        # An empty range cell is a measurement, but an empty frequency is padding or a gap.
        received = received & ~empty_rows
    return stack, Aperture(received, shape, domain, oversample), scale


def _convert_to_tensor(name: str, values: ArrayLike | Tensor) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().resolve_conj()
    try:
        array = np.asarray(values)
        # Read-only, reversed and big-endian arrays are copied.
        if not array.flags.writeable or not array.flags.forc or min(array.strides, default=0) < 0:
            array = array.copy()
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=False))
    except (TypeError, ValueError):
        raise InputError(f"the {name} must be an array of numbers") from None


def validate_echo(echo: ArrayLike | Tensor) -> Tensor:
    """`echo` as a detached tensor, which may share its memory. An `InputError` says why it is not a
    complex (range, pulses) matrix or a stack of them."""
    shape = tuple(getattr(echo, "shape", ()))
    if math.prod(shape[-2:]) > MAX_SAMPLES:
        raise InputError(f"the echo, of shape {shape}, has more than {MAX_SAMPLES:,} samples")
    values = _convert_to_tensor("echo", echo)
    if values.ndim not in (2, 3) or values.numel() == 0:
        raise InputError(
            f"the echo must be (range, pulses) or a stack of them, not {tuple(values.shape)}"
        )
    if not values.is_complex():
        raise InputError(f"the echo must be complex, not {values.dtype}: real values have no phase")
    return values


def _resolve_mask(mask: ArrayLike | Tensor | None, echo: Tensor) -> Tensor:
    """The mask with three axes. Without one, pulses of zeros, NaN or a fill value are missing."""
    if mask is None:
        empty = ((echo == 0) | echo.isnan()).all(dim=-2, keepdim=True) | detect_fill_columns(echo)
        # An echo of nothing but zeros is a complete recording of an empty scene.
        received = ~empty | (echo == 0).flatten(-2).all(dim=-1)[..., None, None]
    else:
        values = _convert_to_tensor("mask", mask)
        received = values != 0
        if not (values == received).all():
            raise InputError("the mask must hold true and false, or 1 and 0, not indices")
        sizes = zip(reversed(values.shape), reversed(echo.shape), strict=False)
        if values.ndim > echo.ndim or any(size not in (1, echo_size) for size, echo_size in sizes):
            raise InputError(
                f"a mask of shape {tuple(values.shape)} does not broadcast to the echo's "
                f"{tuple(echo.shape)}"
            )
    received = received.reshape((1,) * (3 - received.ndim) + received.shape)
    if not received.flatten(1).any(dim=1).all():
        raise InputError("no sample was received: there is nothing to image")
    return received


def _resolve_device(device: str | torch.device | None, echo: Tensor) -> torch.device:
    try:
        # Some steps need float64, which Apple's GPUs lack.
        if torch.device(device or echo.device).type not in ("cpu", "cuda"):
            raise InputError(
                f'device={device or echo.device} is not supported: use "cpu" or "cuda"'
            )
        return echo.device if device is None else torch.empty(0, device=device).device
    except (RuntimeError, AssertionError):
        raise InputError(f'device={device} is not available here: use "cpu"') from None
