"""U-Net: a purely learned map from the zero-filled image to the sharp one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from isarlab.errors import require_integer
from isarlab.models.estimate import Estimate
from isarlab.models.parts.channels import ChannelAdapter, make_convolution
from isarlab.models.parts.normalized import NormalizedModel
from isarlab.models.registry import register_model
from isarlab.physics.operator import Operator


def _make_block(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(
        make_convolution(in_channels, out_channels, 0.8),
        nn.ReLU(),
        make_convolution(out_channels, out_channels, 0.8),
        nn.ReLU(),
    )


@register_model("unet")
class UNet(NormalizedModel):
    """`levels` halvings with skip connections; the output is added to the input."""

    def __init__(self, width: int = 16, levels: int = 2, oversample: int = 1) -> None:
        super().__init__(oversample)
        require_integer("width", width)
        require_integer("levels", levels, maximum=6)
        self.on_channels = ChannelAdapter()
        widths = [width << level for level in range(levels + 1)]
        self.down = nn.ModuleList(map(_make_block, [2, *widths], widths))
        self.up = nn.ModuleList(_make_block(3 * inner, inner) for inner in reversed(widths[:-1]))
        self.last = make_convolution(width, 2, 0.1)

    def infer(self, data: Tensor, operator: Operator) -> Estimate:
        image = data / operator.compute_coverage(data)
        return Estimate(image + self.on_channels(self._run_layers, image, 2 ** len(self.up)))

    def _run_layers(self, features: Tensor) -> Tensor:
        skip_features: list[Tensor] = []
        for block in self.down:
            features = block(functional.max_pool2d(features, 2) if skip_features else features)
            skip_features.append(features)
        for block, skip in zip(self.up, skip_features[-2::-1], strict=True):
            features = block(torch.cat([functional.interpolate(features, scale_factor=2), skip], 1))
        return self.last(features)
