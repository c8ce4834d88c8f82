"""Complex tensors as two real channels, and a denoiser that works on those channels."""

import torch
from torch import Tensor, nn

from isarlab.errors import InputError, require_flag, require_number


def split_channels(values: Tensor) -> Tensor:
    """Return Re and Im of a complex (batch, ...) image or echo, as real (batch, 2, ...)."""
    if not values.is_complex():
        raise InputError(f"expected a complex tensor of shape (batch, ...), got {values.dtype}")
    return torch.stack([values.real, values.imag], dim=1)


def merge_channels(channels: Tensor) -> Tensor:
    """Return the complex (batch, ...) tensor from its Re and Im, real (batch, 2, ...)."""
    if channels.is_complex() or channels.shape[1:2] != (2,):
        raise InputError(
            "expected a real tensor of shape (batch, 2, ...), as split_channels returns, "
            f"got {channels.dtype} with shape {tuple(channels.shape)}"
        )
    # Autocast may give a 16-bit dtype, for which complex arithmetic is incomplete.
    return torch.complex(*channels.to(torch.promote_types(channels.dtype, torch.float32)).unbind(1))


class TwoChannelDenoiser(nn.Module):
    """Applies `denoiser(x, sigma)` to a complex image. See `wrap_deepinv_denoiser`."""

    def __init__(self, denoiser: nn.Module, sigma: float, scale: float, is_local: bool) -> None:
        super().__init__()
        require_number("sigma", sigma)
        require_number("scale", scale, exclude_minimum=True)
        require_flag("is_local", is_local)
        self.denoiser = denoiser
        self.sigma = sigma
        self.scale = scale
        self.is_local = is_local

    def forward(self, image: Tensor) -> Tensor:
        denoised = self.denoiser(split_channels(image) / self.scale, self.sigma / self.scale)
        return merge_channels(denoised) * self.scale
