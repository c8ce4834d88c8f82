"""Running a CNN on one tile of an image at a time, or a model on one group of a batch."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from isarlab.models.estimate import Estimate, Imager
from isarlab.physics.aperture import Aperture


class _Span(NamedTuple):
    """A tile's extent along one axis."""

    source: slice
    """The part of the input to read, with the halo."""
    valid: slice
    """The part of the tile's output to keep."""
    destination: slice
    """Where that part goes in the whole output."""


def apply_in_tiles(
    function: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor],
    tile_shape: tuple[int, int],
    halo: int,
    alignment: int = 1,
    output_buffers: dict[int, Tensor] | None = None,
) -> list[Tensor]:
    """Return `function(*inputs)`, computed on tiles of the last two axes.

    Args:
        function: its outputs have the rows and columns of its first input.
        inputs: (..., rows, columns). In all but the first, an axis of length 1 broadcasts.
        tile_shape: the largest (rows, columns) of a tile, without its halo.
        halo: the radius of `function`'s receptive field, in pixels.
        alignment: tiles start at multiples of this, as pooling layers need.
        output_buffers: tensors to write some outputs to, by the output's index. They may be
            inputs, because a row of tiles is written only after the next has read its halo.
    """
    shape = inputs[0].shape[-2:]
    row_spans, column_spans = (
        _split_axis(length, max_length, halo, alignment)
        for length, max_length in zip(shape, tile_shape, strict=True)
    )
    if len(row_spans) == len(column_spans) == 1:
        return list(function(*inputs))

    def compute_tiles(rows: _Span) -> Iterator[tuple[int, tuple[slice, slice], Tensor]]:
        for columns in column_spans:
            tiles = (_slice_tile(values, rows.source, columns.source) for values in inputs)
            destination = rows.destination, columns.destination
            for index, output in enumerate(function(*tiles)):
                yield index, destination, output[..., rows.valid, columns.valid]

    outputs = dict(output_buffers or {})
    # `pairwise` computes the next row of tiles before this one is written.
    for tiles, _ in pairwise(chain((list(compute_tiles(rows)) for rows in row_spans), [[]])):
        for index, destination, tile in tiles:
            if index not in outputs:
                outputs[index] = _allocate_output(tile, shape)
            outputs[index][..., *destination] = tile
    return [outputs[index] for index in sorted(outputs)]


def _split_axis(length: int, max_length: int, halo: int, alignment: int) -> list[_Span]:
    """Divide an axis into spans of nearly equal length."""
    count = -(-length // max_length)
    edges = [index * length // count // alignment * alignment for index in range(count)] + [length]
    spans = []
    for start, stop in pairwise(edges):
        source = slice(max(start - halo, 0), stop + halo)
        valid = slice(start - source.start, stop - source.start)
        spans.append(_Span(source, valid, slice(start, stop)))
    return spans


def _slice_tile(values: Tensor, rows: slice, columns: slice) -> Tensor:
    """Slice the last two axes, except those of length 1."""
    row_count, column_count = values.shape[-2:]
    return values[
        ..., rows if row_count > 1 else slice(None), columns if column_count > 1 else slice(None)
    ]


def _allocate_output(tile: Tensor, shape: Sequence[int]) -> Tensor:
    """Return an empty tensor with the dtype and memory format of `tile`, ending in `shape`."""
    is_channels_last = tile.ndim == 4 and tile.stride(1) == 1
    return torch.empty(
        (*tile.shape[:-2], *shape),
        dtype=tile.dtype,
        device=tile.device,
        memory_format=torch.channels_last if is_channels_last else torch.contiguous_format,
    )


def apply_in_groups(imager: Imager, echo: Tensor, aperture: Aperture, group_size: int) -> Estimate:
    """Return `imager(echo, aperture)`, computed on `group_size` items of the batch at a time."""
    if len(echo) <= group_size:
        return imager(echo, aperture)
    groups = torch.arange(len(echo), device=echo.device).split(group_size)
    return Estimate.concatenate([imager(echo[items], aperture.select(items)) for items in groups])
