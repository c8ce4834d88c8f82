"""Blockwise evaluation on very large tensors, which bounds the size of temporaries."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec

from torch import Tensor

P = ParamSpec("P")
Transform = Callable[Concatenate[Tensor, P], Tensor]
# Elements above which a tensor is processed in blocks.
LARGE_SAMPLE_COUNT = 2**22
# Elements in one block.
_BLOCK_SAMPLE_COUNT = 2**19


def apply_in_blocks(axis: int) -> Callable[[Transform[P]], Transform[P]]:
    """Return a decorator that splits a function's first argument into blocks along `axis`.

    The function must treat each index along `axis` independently, and keep that axis's length. The
    argument is split only if it is large, not on CUDA, and does not require gradients.
    """

    def wrap_function(function: Transform[P]) -> Transform[P]:
        @functools.wraps(function)
        def call_blockwise(values: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
            if (
                values.numel() <= LARGE_SAMPLE_COUNT
                or values.ndim < 2
                or values.requires_grad
                or values.is_cuda
            ):
                return function(values, *args, **kwargs)
            block_length = max(1, _BLOCK_SAMPLE_COUNT * values.shape[axis] // values.numel())
            result = None
            for index, block in enumerate(values.split(block_length, axis)):
                output = function(block, *args, **kwargs)
                if result is None:
                    shape = list(output.shape)
                    shape[axis] = values.shape[axis]
                    result = output.new_empty(shape)
                result.narrow(axis, index * block_length, output.shape[axis]).copy_(output)
            assert result is not None
            return result

        return call_blockwise

    return wrap_function
