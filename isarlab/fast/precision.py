"""The dtype that a model's CNN computes in, and isolation from the caller's precision settings."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

PRECISIONS = ("auto", "bfloat16", "float32")
_TF32_LOCK = threading.Lock()
_SAVED_TF32_SETTINGS: list[str] = []
# Constructors whose dtype is the default one, whatever their arguments.
_FLOAT_CONSTRUCTORS = frozenset(
    {
        *(torch.empty, torch.empty_strided, torch.zeros, torch.ones, torch.eye),
        *(torch.rand, torch.randn, torch.scalar_tensor, torch.fft.fftfreq, torch.fft.rfftfreq),
        *(torch.bartlett_window, torch.blackman_window, torch.hamming_window),
        *(torch.hann_window, torch.kaiser_window),
    }
)
# Constructors that choose between an integer dtype and the default one by their arguments' types.
_SCALAR_CONSTRUCTORS = frozenset({torch.arange, torch.full, torch.linspace, torch.logspace})
# Constructors that keep the dtype of an array, and give Python floats the default one.
_DATA_CONSTRUCTORS = frozenset({torch.tensor, torch.as_tensor, torch.asarray})
# Functions that choose a floating-point dtype without a `dtype` argument.
_EXPLICIT_CASTS = frozenset(
    {
        Tensor.cdouble,  # type: ignore[attr-defined]
        *(Tensor.double, Tensor.half, Tensor.chalf, Tensor.bfloat16),
        *(Tensor.type, Tensor.float_power, torch.float_power),
    }
)


def select_compute_dtype(precision: str, like: Tensor) -> torch.dtype:
    """Return the dtype for convolutions on tensors with the dtype and device of `like`.

    `precision` is one of `PRECISIONS`. "auto" gives bfloat16 for float32 tensors on hardware that
    has it. Otherwise "auto" and "float32" keep `like.dtype`, which may be float64.
    """
    is_automatic = precision == "auto" and like.dtype == torch.float32
    if precision == "bfloat16" or (is_automatic and has_bfloat16(like.device)):
        return torch.bfloat16
    return like.dtype


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has native bfloat16. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (has_cpu_feature("avx512_bf16") or has_cpu_feature("amx_tile"))


@cache
def has_cpu_feature(feature: str) -> bool:
    """Return whether the CPU has `feature`: "avx2", "avx512_bf16" or "amx_tile"."""
    # The public `get_capabilities` is newer than the oldest supported torch.
    return bool(getattr(torch.cpu, f"_is_{feature}_supported")())


@contextmanager
def use_compute_dtype(dtype: torch.dtype, device: torch.device) -> Iterator[None]:
    """Run convolutions on `device` in `dtype`, regardless of the caller's autocast and TF32."""
    autocast = torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
    with autocast, disable_tf32(may_use_tf32(dtype, device)):
        yield


def may_use_tf32(dtype: torch.dtype, device: torch.device) -> bool:
    """Return whether cuDNN's TF32 flag affects a convolution in `dtype` on `device`."""
    return dtype == torch.float32 and device.type == "cuda"


@contextmanager
def disable_tf32(condition: bool = True) -> Iterator[None]:
    """If `condition` holds, make cuDNN's float32 convolutions exact, and restore its flag on exit.

    The flag is process-wide, and torch has no thread-local equivalent.
    """
    if not condition:
        yield
        return
    flags = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    # With a stack, only the last thread to exit restores the value that the first one found.
    with _TF32_LOCK:
        _SAVED_TF32_SETTINGS.append(flags.fp32_precision)
        flags.fp32_precision = "ieee"
    try:
        yield
    finally:
        with _TF32_LOCK:
            flags.fp32_precision = _SAVED_TF32_SETTINGS.pop()


@contextmanager
def use_single_precision() -> Iterator[None]:
    """Compute as if autocast were off and the default dtype were float32. Also a decorator.

    Only the calling thread is affected, and `torch.get_default_dtype()` does not change.
    """
    is_float32_default = torch.get_default_dtype() == torch.float32
    with (
        nullcontext() if is_float32_default else _Float32DefaultMode(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
    ):
        yield


class _Float32DefaultMode(TorchFunctionMode):
    """Substitutes float32 wherever torch falls back on its default dtype.

    That is in constructors without a `dtype`, and where integer tensors are promoted, as in
    `torch.arange(4) / 4`. Such a call is made in float32 and not rounded afterwards, so that its
    result is bit-identical to that under a float32 default.
    """

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        arguments: Sequence[Any] = (),
        keywords: dict[str, Any] | None = None,
    ) -> Any:
        keywords = keywords or {}
        if function in _FLOAT_CONSTRUCTORS and keywords.get("dtype") is keywords.get("out") is None:
            return function(*arguments, **keywords | {"dtype": torch.float32})
        result = function(*arguments, **keywords)
        if not isinstance(result, Tensor) or result.dtype.to_real() != torch.get_default_dtype():
            return result
        operands = list(_iterate_leaves([*arguments, *keywords.values()]))
        if function in _EXPLICIT_CASTS or any(map(_is_dtype, operands)):
            return result
        dtype = torch.complex64 if result.is_complex() else torch.float32
        arrays = [
            value for value in operands if isinstance(value, Tensor | np.ndarray | np.generic)
        ]
        if function in _SCALAR_CONSTRUCTORS or (function in _DATA_CONSTRUCTORS and not arrays):
            return function(*arguments, **keywords | {"dtype": dtype})
        tensors = [value for value in operands if isinstance(value, Tensor | np.ndarray)]
        if function in _DATA_CONSTRUCTORS or not tensors or not all(map(_is_integral, tensors)):
            return result
        if function is torch.where:
            return result.to(dtype)
        promoted = [value.float() if _is_integral(value) else value for value in arguments]
        return function(*promoted, **keywords)


def _iterate_leaves(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _iterate_leaves(value)
        else:
            yield value


def _is_dtype(value: Any) -> bool:
    return isinstance(value, torch.dtype) or value is float or value is complex


def _is_integral(value: Any) -> bool:
    return isinstance(value, Tensor) and not (value.is_floating_point() or value.is_complex())
