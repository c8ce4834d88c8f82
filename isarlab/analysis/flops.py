"""Counting of the real floating-point operations that one call executes.

torch's own counter omits FFTs and factorizations, and counts a complex product as a real one,
which is most of the work of a radar imaging method. Here a multiplication and an addition are one
operation each, and a complex multiply-add is eight.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

# Real operations in a complex multiply-add, over those in a real one.
_COMPLEX_FACTOR = 4
# Real operations in the product of two complex numbers.
_COMPLEX_PRODUCT_FLOPS = 6
# Radix-2 operations of a complex FFT, over N log₂ N. A real FFT has half of them.
_FFT_FLOPS = 5
# Operations on a square matrix of order n, over n³.
_CUBIC_FLOPS = {
    "linalg_cholesky_ex": 1 / 3,
    "cholesky_inverse": 2 / 3,
    "linalg_inv_ex": 2,
}
# Operators that do arithmetic on each element but lack torch's pointwise and reduction tags.
_ELEMENTWISE_NAMES = re.compile(
    "norm|pool|softmax|upsample|sampler|cum|_add|_reduce|relu|glu|hard|sigmoid|polar|abs|angle"
)
_MULTIPLY_ADD_NAMES = ("addcmul", "addcdiv", "lerp")
# Operators that torch tags as pointwise, though they only move data.
_COPY_NAMES = ("clone", "where", "masked_fill", "conj_physical")
# Operators whose work grows faster than their operands. Without a formula, they end the count.
_SUPERLINEAR_NAMES = re.compile(
    "linalg|conv|mm|linear|attention|transformer|rnn|lstm|gru|dist|fft|cholesky|solve|qr|sparse"
)


class UncountableError(Exception):
    """The call does work that `count_flops` cannot count. The message says which."""


def count_flops(function: Callable[..., Any], *arguments: Any) -> float:
    """Call `function(*arguments)` and return its operations, over all steps of any iteration.

    Counted are convolutions, matrix products, attention, FFTs, factorizations and solves, and one
    operation for each real value of elementwise functions, reductions and normalizations. Copies,
    indexing and sorting are not.

    Raises `UncountableError` if the call fails, or uses NumPy or an operator without a formula.
    """
    try:
        with _NumpyDetector() as detector, _FlopCounter() as counter:
            function(*arguments)
    except Exception as error:  # Some tensor subclasses and compiled code reject a dispatch mode.
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise UncountableError(f"the counted call raised {reason}") from error
    if detector.uses_numpy:
        raise UncountableError("the model computes in NumPy")
    if counter.unknown_operators:
        raise UncountableError(f"no formula for {', '.join(sorted(counter.unknown_operators))}")
    return counter.flop_count


class _NumpyDetector(TorchFunctionMode):
    """Records whether floating-point data leave torch. Any such mode also turns off the fused
    kernels of torch's transformer layers, which have no formula."""

    uses_numpy = False

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        arguments: Sequence[Any] = (),
        keywords: dict[str, Any] | None = None,
    ) -> Any:
        if function in (Tensor.numpy, Tensor.__array__, Tensor.__dlpack__):
            self.uses_numpy |= _count_real_values(arguments[0]) > 2
        return function(*arguments, **keywords or {})


class _FlopCounter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.flop_count = 0.0
        self.unknown_operators: set[str] = set()

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        # Under inference mode, composite operators such as `matmul` arrive whole.
        if torch.is_inference_mode_enabled():
            with self:
                if (output := operator.decompose(*arguments, **keywords)) is not NotImplemented:
                    return output
        output = operator(*arguments, **keywords)
        if (flop_count := _count_operator(operator, arguments, keywords, output)) is None:
            self.unknown_operators.add(str(operator.overloadpacket))
        self.flop_count += flop_count or 0
        return output


def _count_operator(operator: Any, arguments: Any, keywords: Any, output: Any) -> float | None:
    """Return the operations of one call of a torch operator, or None if it has no formula."""
    name = operator.overloadpacket.__name__.strip("_")
    tensors = [leaf for leaf in tree_leaves((arguments, output)) if isinstance(leaf, Tensor)]
    value_count = max(map(_count_real_values, tensors), default=0)
    if not value_count or name in _COPY_NAMES:
        return 0
    factor = _COMPLEX_FACTOR if tensors[0].is_complex() else 1
    if formula := flop_registry.get(operator.overloadpacket):
        return factor * formula(*arguments, **keywords, out_val=output)
    if operator.namespace != "aten":
        return None
    if name.startswith("fft_"):
        return _count_fft(name, arguments, output)
    if (flop_count := _count_linear_algebra(name, arguments, output)) is not None:
        return factor * flop_count
    has_tag = torch.Tag.pointwise in operator.tags or torch.Tag.reduction in operator.tags
    if has_tag or _ELEMENTWISE_NAMES.search(name):
        return _count_elementwise(name, tensors, value_count)
    return None if _SUPERLINEAR_NAMES.search(name) and name != "linalg_check_errors" else 0


def _count_real_values(tensor: Tensor) -> int:
    """A complex element has two, and an integer or a bool has none."""
    return tensor.numel() * (2 if tensor.is_complex() else tensor.is_floating_point())


def _count_elementwise(name: str, tensors: list[Tensor], value_count: int) -> float:
    if name in ("mul", "div") and sum(tensor.is_complex() for tensor in tensors) == 3:
        return _COMPLEX_PRODUCT_FLOPS * value_count / 2
    return 2 * value_count if name in _MULTIPLY_ADD_NAMES else value_count


def _count_fft(name: str, arguments: Any, output: Tensor) -> float:
    signal = output if name == "fft_c2r" else arguments[0]
    length = math.prod(signal.shape[axis] for axis in arguments[1])
    flop_count = _FFT_FLOPS * signal.numel() * math.log2(length)
    return flop_count if name == "fft_c2c" else flop_count / 2


def _count_linear_algebra(name: str, arguments: Any, output: Any) -> float | None:
    """Return the operations for real operands, or None if `name` is not one of these operators."""
    first = arguments[0]
    if name in ("mv", "dot", "vdot"):
        return 2 * first.numel()
    if name == "addmv":
        return 2 * arguments[1].numel()
    if name in ("addmm", "baddbmm"):  # In place, which torch's formulas omit.
        return 2 * output.numel() * arguments[1].shape[-1]
    if name == "scaled_dot_product_flash_attention_for_cpu":
        key, value = arguments[1:3]
        return 2 * (first.numel() + output[0].numel()) * min(key.shape[-2], value.shape[-2])
    if name in _CUBIC_FLOPS:
        return _CUBIC_FLOPS[name] * first.numel() * first.shape[-1]
    if name == "linalg_solve_triangular":
        return output.numel() * first.shape[-1]
    if name == "cholesky_solve":
        return 2 * output.numel() * arguments[1].shape[-1]
    if name == "linalg_solve_ex":  # An LU factorization, and two triangular solves.
        return (2 / 3 * first.numel() + 2 * output[0].numel()) * first.shape[-1]
    if name == "linalg_lstsq":  # As by a Householder QR, whichever driver torch uses.
        rank, length = sorted(first.shape[-2:])
        factorization = 2 * first.numel() * rank * (1 - rank / (3 * length))
        return factorization + 4 * first.numel() * arguments[1].numel() / first[..., 0].numel()
    if name == "linalg_eigh":  # The symmetric QR algorithm, with or without eigenvectors.
        return (9 if output[1].numel() else 4 / 3) * first.numel() * first.shape[-1]
    return None
