"""Running an ordinary real CNN on a complex image."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Network = Callable[[Tensor], Tensor]


class ChannelAdapter(nn.Module):
    """Passes Re and Im of an image to a network as two channels. It has no parameters."""

    def forward(self, network: Network, image: Tensor, size_multiple: int = 1) -> Tensor:
        """Return the complex (batch, range, Doppler) image that `network` makes of `image`.

        `network` maps real (batch, 2, rows, columns) to the same shape. Both sides of its input are
        zero-padded to multiples of `size_multiple`.
        """
        row_count, column_count = image.shape[1:]
        padding = (0, 0, 0, -column_count % size_multiple, 0, -row_count % size_multiple)
        padded = functional.pad(torch.view_as_real(image), padding)
        planes = self.run_network(network, padded.permute(0, 3, 1, 2), size_multiple)
        parts = planes[:, :, :row_count, :column_count].permute(0, 2, 3, 1).to(padded.dtype)
        return torch.view_as_complex(parts.contiguous())

    def run_network(self, network: Network, planes: Tensor, size_multiple: int) -> Tensor:
        """Return `network(planes)`, for planes whose sides are multiples of `size_multiple`."""
        return network(planes)


def make_convolution(
    in_channels: int, out_channels: int, gain: float = 1, stride: int = 1
) -> nn.Conv2d:
    """Return a 3×3 layer with `gain` times the Kaiming-normal initial weights.

    It has no bias, so that a network of such layers treats weak and strong scatterers alike.
    """
    layer = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False, stride=stride)
    with torch.no_grad():
        nn.init.kaiming_normal_(layer.weight).mul_(gain)
    return layer
