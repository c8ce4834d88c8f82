"""The small CNN that reads a noisy image and says what to expect of each pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from isarlab.errors import require_integer
from isarlab.models.registry import register_denoiser
from isarlab.physics.aliasing import POWER_EPSILON
from isarlab.signal.power import compute_power

# Channel counts are multiples of 16, which the convolution kernels are fastest at.
FEATURE_COUNT = 16
_MEMORY = 16
_OUTPUTS = 16
# The leading output channels that are read as heads.
HEAD_COUNT = 13
# In pixels along each axis: the stride of the low-resolution branch.
POOLING_SIZE = 4
# In pixels: the margin that a tile needs for the network's receptive field.
RECEPTIVE_RADIUS = 16
_NEIGHBOURS = ((1, 1), (-1, 1), (1, 2), (-1, 2))


@dataclass(frozen=True)
class Prior:
    """x ~ mean + Gaussian, with `gain` = v / (v + τ). `extras` holds four more real maps."""

    gain: Tensor
    mean: Tensor
    extras: Tensor
    memory: Tensor | None


class PriorCnn(nn.Module):
    """Reads only what the echo's gain and phase leave unchanged, so it works in any units.

    Three 3×3 layers see the neighbourhood, and a branch at a quarter of the resolution sees
    about 30 cells across. The mean is a learned mix of the four neighbours, which is how an
    off-grid or migrating scatterer shows in the pixels around it.
    """

    def __init__(self, width: int = 32, stages: int = 1) -> None:
        super().__init__()
        require_integer("width", width)
        require_integer("stages", stages)
        self.first = nn.Conv2d(FEATURE_COUNT + _MEMORY, width, 3, padding=1, bias=False)
        self.stage_bias = nn.Parameter(torch.zeros(stages, width))
        self.near = nn.Conv2d(width, width, 3, padding=1)
        self.far = nn.Sequential(
            nn.AvgPool2d(POOLING_SIZE, ceil_mode=True),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, padding=2, dilation=2),
        )
        self.last = nn.Conv2d(width, _OUTPUTS + _MEMORY, 3, padding=1)
        with torch.no_grad():
            for layer in (self.first, self.near):
                nn.init.kaiming_normal_(layer.weight).mul_(0.7)
            self.last.weight[:_OUTPUTS].mul_(0.1)
            nn.init.zeros_(self.last.get_parameter("bias"))

    def forward(
        self,
        image: Tensor,
        interference: Tensor,
        context: Sequence[Tensor] = (),
        memory: Tensor | None = None,
        stage: int = 0,
    ) -> Prior:
        """`image` has errors of variance `interference`; `context` is up to 11 more real maps."""
        powers = compute_power(image)
        level = (powers / interference).log1p()
        softened = image * (powers + interference).rsqrt()
        pairs = [softened * softened.roll(1, axis).conj() for axis in (1, 2)]
        maps = [level / 2, *(part for pair in pairs for part in (pair.real, pair.imag)), *context]
        heads, outputs = self.compute_heads(maps, memory, stage)

        mix = torch.complex(heads[4:8], heads[8:12])
        mean = torch.zeros_like(image)
        for weight, (shift, axis) in zip(mix, _NEIGHBOURS, strict=True):
            mean = torch.addcmul(mean, weight, image.roll(shift, axis), value=0.25)
        # Untrained, this is already a threshold at about 11 dB over the interference.
        gain = torch.sigmoid(torch.add(1.5 * level - 4, heads[0], alpha=2))
        memory = outputs if outputs.shape[1] > _OUTPUTS else None
        return Prior(gain, mean, torch.cat([heads[1:4], heads[12:]]), memory)

    def compute_heads(
        self, maps: list[Tensor], memory: Tensor | None, stage: int
    ) -> tuple[Tensor, Tensor]:
        """Run one stage of the network.

        Args:
            maps: up to `FEATURE_COUNT` real tensors that broadcast to (batch, range, Doppler).
            memory: the outputs of the previous stage, or None at the first.

        Returns the heads, (HEAD_COUNT, batch, range, Doppler), and the last layer's outputs.
        """
        clamped = None if memory is None else memory.clamp(-4, 4)
        outputs = self.apply_layers(self.stack_inputs(maps, clamped), stage)
        heads = outputs[:, :HEAD_COUNT].transpose(0, 1)
        return heads.to(maps[0].dtype, memory_format=torch.contiguous_format), outputs

    def stack_inputs(self, maps: list[Tensor], memory: Tensor | None) -> Tensor:
        """The first layer's input: `maps`, zeros up to `FEATURE_COUNT` channels, and the recurrent
        channels of `memory`. An override may overwrite `memory`."""
        zeros = [maps[0].new_zeros(())] * (FEATURE_COUNT - len(maps))
        inputs = torch.stack(torch.broadcast_tensors(*maps, *zeros), dim=1)
        return inputs if memory is None else torch.cat([inputs, memory[:, _OUTPUTS:]], dim=1)

    def apply_layers(self, inputs: Tensor, stage: int) -> Tensor:
        """Return the (batch, channels, range, Doppler) outputs for the result of `stack_inputs`.

        The first stage has no recurrent channels to read, and the last has none to write.
        """
        convolve = partial(functional.conv2d, padding=1)
        first = self.first.weight[:, : inputs.shape[1]]
        hidden = convolve(inputs, first, self.stage_bias[stage]).relu_()
        far = functional.interpolate(self.far(hidden), hidden.shape[2:])
        hidden = self.near(hidden).add_(far).relu_()
        written = _OUTPUTS if stage + 1 == len(self.stage_bias) else None
        return convolve(
            hidden, self.last.weight[:written], self.last.get_parameter("bias")[:written]
        )


@register_denoiser("prior")
class PriorDenoiser(nn.Module):
    """The same CNN as a plain denoiser, which gauges the interference in each row by itself."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.cnn = PriorCnn(width)

    def forward(self, image: Tensor) -> Tensor:
        # A geometric mean is hardly moved by the scatterers; e^γ corrects it for Gaussian noise.
        log_level = (compute_power(image) + POWER_EPSILON).log().mean(dim=2, keepdim=True) + 0.5772
        prior = self.cnn(image, log_level.exp(), [log_level / 4])
        return torch.addcmul(prior.mean, image - prior.mean, prior.gain)
