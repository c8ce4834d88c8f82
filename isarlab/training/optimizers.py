"""The optimizers that the built-in recipes use."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from isarlab.errors import require_number

# Decay rate of the gradient's moving average, in Adam and in Muon.
_MOMENTUM = 0.9
# Muon applies to convolution kernels with at least this many input and output channels.
_MIN_CHANNEL_COUNT = 8
# Added to the Gram matrix's eigenvalues, relative to the largest.
_RELATIVE_RIDGE = 1e-5
# RMS of a Muon update divided by the learning rate. It is about that of an Adam update, so that one
# learning rate applies to both.
_UPDATE_RMS = 0.2


class Adam(torch.optim.Adam):
    """Adam with a lower default `beta2` than torch's 0.999, because the runs have few steps."""

    def __init__(self, params: Iterable[Tensor], lr: float = 0.001, beta2: float = 0.99) -> None:
        require_number("lr", lr, exclude_minimum=True)
        require_number("beta2", beta2, maximum=0.999999)
        super().__init__(params, lr, (_MOMENTUM, float(beta2)))


class Muon(Adam):
    """Updates wide convolution kernels by their orthogonalized momentum, and the rest by Adam.

    torch's Muon accepts only matrices, and needs a second optimizer for the other parameters.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        for group in self.param_groups:
            for weight in group["params"]:
                is_wide = weight.ndim == 4 and min(weight.shape[:2]) >= _MIN_CHANNEL_COUNT
                if is_wide and weight.grad is not None and not weight.is_complex():
                    self._update_kernel(weight, weight.grad, group["lr"])
                    weight.grad = None
        super().step()
        return loss

    @torch.no_grad()
    def _update_kernel(self, weight: Tensor, gradient: Tensor, lr: float) -> None:
        state = self.state[weight]
        if not state:
            # Adam expects a step count in every state that it loads.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        matrix = gradient.lerp(momentum, _MOMENTUM).flatten(1)
        # (G Gᵀ)^(-1/2) G, from the small Gram matrix. The ridge avoids amplifying its null space.
        eigenvalues, eigenvectors = torch.linalg.eigh(matrix @ matrix.T)
        whitening = (eigenvalues.clamp_min(0) + _RELATIVE_RIDGE * eigenvalues[-1] + 1e-30).rsqrt()
        direction = (eigenvectors * whitening) @ eigenvectors.T @ matrix
        weight.add_(direction.view_as(weight), alpha=-_UPDATE_RMS * lr * matrix.shape[1] ** 0.5)
