"""AD-SRNet, from its published description: stripe denoising, then super-resolution."""

from torch import Tensor, nn

from isarlab.errors import require_integer
from isarlab.models.estimate import Estimate
from isarlab.models.parts.channels import ChannelAdapter, make_convolution
from isarlab.models.parts.normalized import NormalizedModel
from isarlab.models.registry import register_model
from isarlab.physics.operator import Operator


class _StripeBlock(nn.Module):
    """A residual block that soft-thresholds its features by their own level along each row.

    Missing pulses draw a stripe along each range cell, in proportion to that cell's power.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = make_convolution(width, width, 0.7)
        self.second = make_convolution(width, width, 0.3)
        self.adapt = nn.Conv2d(width, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.first(features)
        level = hidden.abs().mean(dim=3, keepdim=True)
        threshold = 4 * level * self.adapt(level.log1p()).sigmoid()
        return features + self.second((hidden - threshold).relu())


class _ResidualBlock(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            make_convolution(width, width), nn.ReLU(), make_convolution(width, width, 0.2)
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


@register_model("adsrnet")
class AdSrNet(NormalizedModel):
    """Two residual modules. The second works at half resolution and ends in a pixel shuffle."""

    def __init__(self, width: int = 32, blocks: int = 3, oversample: int = 1) -> None:
        super().__init__(oversample)
        require_integer("width", width)
        require_integer("blocks", blocks)
        self.on_channels = ChannelAdapter()
        self.stripes = nn.Sequential(
            make_convolution(2, width, 0.7),
            *(_StripeBlock(width) for _ in range(blocks)),
            make_convolution(width, 2, 0.1),
        )
        self.resolve = nn.Sequential(
            nn.PixelUnshuffle(2),
            make_convolution(8, 2 * width, 0.7),
            *(_ResidualBlock(2 * width) for _ in range(blocks)),
            make_convolution(2 * width, 8, 0.1),
            nn.PixelShuffle(2),
        )

    def infer(self, data: Tensor, operator: Operator) -> Estimate:
        image = data / operator.compute_coverage(data)
        destriped = image - self.on_channels(self.stripes, image)
        image = destriped + self.on_channels(self.resolve, destriped, 2)
        return Estimate(image, stages=[destriped, image] if self.training else [])
