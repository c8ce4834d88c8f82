"""A 3×3 layer whose weights stay fixed over many calls, run by the fastest available kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional, grad

from isarlab.fast import winograd


@dataclass(frozen=True)
class Convolution:
    """`conv2d(features, kernel, bias, padding=1)` in `dtype`, and then a ReLU if `rectified`.

    The gradient with respect to the features is a convolution too, and is run in the same way.
    """

    kernel: Tensor
    bias: Tensor | None
    dtype: torch.dtype
    rectified: bool

    def __call__(self, features: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return self.function(features)
        # Wrapped in a list, the features do not count as an input of the weights' node.
        weights = _WeightGradient.apply([features], self.kernel, self.bias)
        return _FeatureGradient.apply(features, weights, self)

    def make_adjoint(self) -> "Convolution":
        """Return the transposed convolution, without the bias and the ReLU."""
        return Convolution(self.kernel.transpose(0, 1).flip(2, 3), None, self.dtype, False)

    @cached_property
    def function(self) -> Callable[[Tensor], Tensor]:
        """The layer without gradients, with its weights converted once."""
        return _make_function(self.kernel, self.bias, self.dtype, self.rectified)

    @cached_property
    def adjoint(self) -> "Convolution":
        return self.make_adjoint()


def _make_function(
    kernel: Tensor, bias: Tensor | None, dtype: torch.dtype, rectified: bool
) -> Callable[[Tensor], Tensor]:
    convolve: Callable[[Tensor], Tensor]
    if winograd.is_faster_than_direct(kernel, dtype):
        convolve = winograd.Winograd(kernel, bias, dtype)
    else:
        kernel = kernel.to(dtype, memory_format=torch.channels_last)
        bias = None if bias is None else bias.to(dtype)
        if rectified and bias is not None and _can_fuse_relu(kernel):
            return lambda features: torch.cudnn_convolution_relu(
                features, kernel, bias, (1, 1), (1, 1), (1, 1), 1
            )
        convolve = partial(functional.conv2d, weight=kernel, bias=bias, padding=1)
    return (lambda features: convolve(features).relu_()) if rectified else convolve


def _can_fuse_relu(kernel: Tensor) -> bool:
    """On a GPU, separate passes for the bias and the ReLU take twice as long as the convolution."""
    has_cudnn = kernel.is_cuda and torch.version.cuda is not None and torch.backends.cudnn.enabled
    return has_cudnn and kernel.dtype != torch.float64 and len(kernel) % 8 == 0


class _FeatureGradient(torch.autograd.Function):
    """Runs the layer, and passes the gradient before its ReLU to `_WeightGradient`."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weights: Tensor, layer: Convolution) -> Tensor:
        output, ctx.layer = layer.function(features), layer
        ctx.save_for_backward(output)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        if ctx.layer.rectified:
            gradient = torch.ops.aten.threshold_backward(gradient, *ctx.saved_tensors, 0)
        # The cached adjoint has no autograd history, which a second derivative needs.
        adjoint = ctx.layer.make_adjoint() if torch.is_grad_enabled() else ctx.layer.adjoint
        return adjoint(gradient) if ctx.needs_input_grad[0] else None, gradient, None


class _WeightGradient(torch.autograd.Function):
    """The weights' gradient, as a node of its own so that an adjoint solve skips it."""

    @staticmethod
    def forward(ctx: Any, inputs: list[Tensor], kernel: Tensor, bias: Tensor | None) -> Tensor:
        (features,) = inputs
        ctx.save_for_backward(features, kernel)
        return features.new_empty(()).expand(len(features), len(kernel), *features.shape[2:])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor | None]:
        features, kernel = ctx.saved_tensors
        kernel_gradient = grad.conv2d_weight(features, kernel.shape, gradient, padding=1)
        bias_gradient = gradient.sum(dim=(0, 2, 3)) if ctx.needs_input_grad[2] else None
        return None, kernel_gradient, bias_gradient
