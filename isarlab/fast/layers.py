"""The shared layers in bfloat16, in channels-last memory, in tiles, and with fused operations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from isarlab.fast import budgets
from isarlab.fast.convolution import Convolution
from isarlab.fast.module import AcceleratedModule
from isarlab.fast.precision import (
    disable_tf32,
    may_use_tf32,
    select_compute_dtype,
    use_compute_dtype,
)
from isarlab.fast.tiles import apply_in_tiles
from isarlab.models.baselines.admmnet import AdmmNet
from isarlab.models.bayesian.prior import (
    FEATURE_COUNT,
    POOLING_SIZE,
    RECEPTIVE_RADIUS,
    Prior,
    PriorCnn,
)
from isarlab.models.parts.channels import ChannelAdapter, Network
from isarlab.models.parts.dncnn import DnCNN, DnCnnFunction, Layer
from isarlab.models.parts.piecewise import PiecewiseLinear, locate_segments

# Pixels along the shortest side of a tile of `PriorCnn`, so that the halo stays a small part of it.
_MIN_PRIOR_TILE_SIDE = 8 * RECEPTIVE_RADIUS
# The position of `memory` among the fields of `Prior`.
_MEMORY_OUTPUT_INDEX = 3
# The halo of a baseline network's tile, in pixels of the network's coarsest level.
_BASELINE_HALO = 8
# Pixels that ADMM-Net's two 3×3 convolutions read around each output.
_ADMMNET_HALO = 2


class FastDnCNN(AcceleratedModule, DnCNN):
    def make_function(self) -> DnCnnFunction:
        """Return the denoiser with both normalizations folded into its kernels; differentiable."""
        if self.uses_batch_statistics:
            # Statistics of the whole input can be neither folded nor computed in tiles.
            return super().make_function()
        dtype = select_compute_dtype(self.precision, self.first.weight)
        with torch.autocast(self.first.weight.device.type, enabled=False):
            layers = self.make_layers()
        return FoldedDnCNN(tuple(_fold_layer(layer, dtype) for layer in layers), self.reads)


def _fold_layer(layer: Layer, dtype: torch.dtype) -> Convolution:
    """Merge the batch norm, which is an affine map, into the kernel and a bias."""
    if (norm := layer.norm) is None:
        return Convolution(layer.kernel, None, dtype, layer.rectified)
    assert norm.running_mean is not None and norm.running_var is not None
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    bias = norm.bias - gain * norm.running_mean
    return Convolution(layer.kernel * gain.view(-1, 1, 1, 1), bias, dtype, layer.rectified)


@dataclass(frozen=True)
class FoldedDnCNN(DnCnnFunction):
    """Runs the network in tiles and in its layers' dtype. The rest keeps the image's dtype."""

    layers: tuple[Convolution, ...]

    def run_network(self, planes: Tensor) -> Tensor:
        run_plain, dtype, device = super().run_network, self.layers[0].dtype, planes.device
        max_pixels, (row_count, width) = budgets.DNCNN_TILE.get_limit(planes), planes.shape[2:]
        groups = planes.to(dtype).split(max(1, max_pixels // (row_count * width)))
        if row_count * width > max_pixels:
            width = min(width, budgets.DNCNN_TILE_WIDTH.get_limit(planes))
        tile_shape, halo = (max_pixels // width, width), len(self.layers)
        with torch.autocast(device.type, enabled=False), disable_tf32(may_use_tf32(dtype, device)):
            outputs = [
                apply_in_tiles(lambda tile: [run_plain(tile)], [group], tile_shape, halo)[0]
                for group in groups
            ]
        return torch.cat(outputs).to(planes.dtype)

    def convert_to_float32(self) -> "FoldedDnCNN":
        """Return the same denoiser with its convolutions in float32."""
        layers = tuple(replace(layer, dtype=torch.float32) for layer in self.layers)
        return replace(self, layers=layers)


class FastPriorCnn(AcceleratedModule, PriorCnn):
    def forward(
        self,
        image: Tensor,
        interference: Tensor,
        context: Sequence[Tensor] = (),
        memory: Tensor | None = None,
        stage: int = 0,
    ) -> Prior:
        """Without gradients, a large image is run in tiles, and `memory` may be overwritten."""
        run_plain, max_pixels = super().forward, budgets.PRIOR_TILE.get_limit(image)
        row_count, column_count = image.shape[1:]
        if row_count * column_count <= 2 * max_pixels or torch.is_grad_enabled():
            return run_plain(image, interference, context, memory, stage)

        def run_tile(image: Tensor, interference: Tensor, *maps: Tensor) -> list[Tensor]:
            tile_memory = None if memory is None else maps[-1]
            prior = run_plain(image, interference, maps[: len(context)], tile_memory, stage)
            return [field for field in vars(prior).values() if field is not None]

        width = max(math.isqrt(max_pixels), max_pixels // row_count, _MIN_PRIOR_TILE_SIDE)
        width = min(width, column_count)
        tile_shape = max(max_pixels // width, _MIN_PRIOR_TILE_SIDE), width
        buffers = {} if memory is None else {_MEMORY_OUTPUT_INDEX: memory}
        inputs = [image, interference, *context, *buffers.values()]
        gain, mean, extras, *memories = apply_in_tiles(
            run_tile, inputs, tile_shape, RECEPTIVE_RADIUS, POOLING_SIZE, buffers
        )
        return Prior(gain, mean, extras, memories[0] if memories else None)

    def stack_inputs(self, maps: list[Tensor], memory: Tensor | None) -> Tensor:
        first_map, dtype = maps[0], select_compute_dtype(self.precision, self.first.weight)
        shape = len(first_map), FEATURE_COUNT, *first_map.shape[1:]
        features = first_map.new_empty(shape, dtype=dtype)
        for index, values in enumerate(maps):
            features[:, index] = values
        features[:, len(maps) :] = 0
        if memory is None:
            return features.contiguous(memory_format=torch.channels_last)
        # The features overwrite the previous stage's heads, which avoids a concatenation.
        memory[:, :FEATURE_COUNT] = features
        return memory

    def apply_layers(self, inputs: Tensor, stage: int) -> Tensor:
        dtype = select_compute_dtype(self.precision, self.first.weight)
        with use_compute_dtype(dtype, inputs.device):
            return super().apply_layers(inputs, stage)


class FastChannelAdapter(AcceleratedModule, ChannelAdapter):
    def run_network(self, network: Network, planes: Tensor, size_multiple: int) -> Tensor:
        max_pixels = budgets.BASELINE_TILE.get_limit(planes)
        with use_compute_dtype(select_compute_dtype(self.precision, planes), planes.device):
            if planes[0, 0].numel() <= 4 * max_pixels or torch.is_grad_enabled():
                return network(planes)
            side, halo = math.isqrt(max_pixels), _BASELINE_HALO * size_multiple
            return apply_in_tiles(
                lambda tile: [network(tile)], [planes], (side, side), halo, size_multiple
            )[0]


class FastAdmmNet(AcceleratedModule, AdmmNet):
    def denoise_image(self, stage: int, image: Tensor) -> Tensor:
        run_plain, max_pixels = super().denoise_image, budgets.FILTER_TILE.get_limit(image)
        if image[0].numel() <= 2 * max_pixels or torch.is_grad_enabled():
            return run_plain(stage, image)
        height = min(image.shape[1], math.isqrt(max_pixels))
        tile_shape = height, max_pixels // height
        return apply_in_tiles(
            lambda tile: [run_plain(stage, tile)], [image], tile_shape, _ADMMNET_HALO
        )[0]


class FastPiecewiseLinear(AcceleratedModule, PiecewiseLinear):
    def evaluate_segments(self, values: Tensor, slopes: Tensor, intercepts: Tensor) -> Tensor:
        rows = values.reshape(len(values), -1).to(slopes.dtype)
        return _SegmentLookup.apply(rows, slopes, intercepts).view(values.shape)


class _SegmentLookup(torch.autograd.Function):
    """`evaluate_segments` on (batch, count) values by `gather`, with one fused backward pass."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, slopes: Tensor, intercepts: Tensor) -> Tensor:
        indices = locate_segments(values, len(slopes))
        value_slopes = slopes.expand(len(values), -1).gather(1, indices)
        ctx.save_for_backward(values, indices, value_slopes)
        ctx.segment_count = len(slopes)
        return intercepts.expand(len(values), -1).gather(1, indices).addcmul_(value_slopes, values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values, indices, value_slopes = ctx.saved_tensors
        # With a table for each item, the items are summed in parallel.
        tables = gradient.new_zeros(2, len(values), ctx.segment_count)
        tables[0].scatter_add_(1, indices, gradient * values)
        tables[1].scatter_add_(1, indices, gradient)
        return gradient * value_slopes, *tables.sum(dim=1)
