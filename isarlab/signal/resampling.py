"""Interpolation of a complex matrix at fractional indices."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from isarlab.signal.power import compute_power
from isarlab.signal.windows import make_window

# Taps to each side of the interpolating sinc.
_KERNEL_RADIUS = 8
# Taps to each side of the sinc that upsamples by two.
_UPSAMPLING_RADIUS = 64
# Exponent of the cosine window on both kernels.
_WINDOW_EXPONENT = 1.5
# Order of the linear predictor that extrapolates a row.
_PREDICTOR_ORDER = 16
# Samples that it adds at each end.
_EXTRAPOLATION_LENGTH = 24
# Tabulated positions between two samples.
_TABLE_STEP_COUNT = 1024
# Samples that are interpolated together. Bounds the memory.
_BLOCK_SAMPLE_COUNT = 2**15


def resample_matrix(values: Tensor, rows: Tensor | None, columns: Tensor) -> Tensor:
    """Interpolate by a windowed sinc, taking the matrix as zero beyond its edges.

    The outer fifth of the spectrum is attenuated. That suits a search; for a result, use
    `resample_full_band`.

    Args:
        values: complex (height, width).
        rows: fractional row indices that broadcast with `columns`, or None to interpolate each row
            along itself.
        columns: fractional column indices. With `rows=None`, they are (count,) or (height, count).

    Returns:
        The broadcast shape of the indices, or (height, count) with `rows=None`.
    """
    height, width = values.shape
    # The padding gives every index a full window of neighbors.
    padded = functional.pad(values, (2 * _KERNEL_RADIUS,) * 2)
    column_starts, column_steps = _locate_taps(columns, width)
    if rows is None and columns.ndim == 1:
        return _interpolate_columns(padded, column_starts, column_steps)
    windows = padded.flatten().unfold(0, 2 * _KERNEL_RADIUS, 1)
    table = _make_kernel_table(values.device).to(values.dtype)

    def interpolate_rows(row_indices: Tensor) -> Tensor:
        starts, steps = torch.broadcast_tensors(
            row_indices * padded.shape[1] + column_starts, column_steps
        )
        blocks = (indices.flatten().split(_BLOCK_SAMPLE_COUNT) for indices in (starts, steps))
        results = [
            windows.index_select(0, start).mul_(table.index_select(0, step)).sum(dim=1)
            for start, step in zip(*blocks, strict=True)
        ]
        return torch.cat(results).view(starts.shape)

    if rows is None:
        return interpolate_rows(torch.arange(height, device=values.device)[:, None])
    row_starts, row_steps = _locate_taps(rows, height)
    result = values.new_zeros(())
    for tap, weights in enumerate(_make_kernel_table(values.device).T):
        row_indices = row_starts + tap - 2 * _KERNEL_RADIUS
        clamped = row_indices.clamp(0, height - 1)
        masked_weights = weights[row_steps] * (clamped == row_indices)
        result = result + interpolate_rows(clamped) * masked_weights
    return result


def resample_full_band(values: Tensor, rows: Tensor | None, columns: Tensor) -> Tensor:
    """Apply `resample_matrix`, with the same arguments, after upsampling by two, so that a
    scatterer at the image's edge keeps its amplitude."""
    if rows is None:
        return resample_matrix(_upsample_rows(values), None, 2 * columns + 1)
    # An abrupt end would ring, and leave false scatterers at the image's edge.
    upsampled = _upsample_rows(_extrapolate_rows(values.T))
    upsampled = _upsample_rows(_extrapolate_rows(upsampled.T))
    rows, columns = (2 * (indices + _EXTRAPOLATION_LENGTH) + 1 for indices in (rows, columns))
    return resample_matrix(upsampled, rows, columns)


def resample_mask(mask: Tensor, rows: Tensor | None, columns: Tensor) -> Tensor:
    """Look up the nearest element of a bool (height, width) `mask`; False beyond its edges.

    The indices and the result's shape are as for `resample_matrix`.
    """
    height, width = mask.shape
    rows = torch.arange(height, device=mask.device)[:, None] if rows is None else rows
    rows, columns = rows.round().long(), columns.round().long()
    is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return is_inside & mask[rows.clamp(0, height - 1), columns.clamp(0, width - 1)]


def _extrapolate_rows(values: Tensor) -> Tensor:
    """Add `_EXTRAPOLATION_LENGTH` tapered samples at each end of each row.

    All rows share one linear predictor, which the Yule-Walker equations make stable.
    """
    order, length = min(_PREDICTOR_ORDER, values.shape[1] // 2), _EXTRAPOLATION_LENGTH
    powers = compute_power(torch.fft.fft(values, values.shape[1] + order))
    autocorrelation = torch.fft.ifft(powers.sum(dim=0, dtype=torch.double))
    lags = torch.arange(order, device=values.device)
    toeplitz = autocorrelation[lags[:, None] - lags]
    toeplitz.diagonal().add_(1e-6 * autocorrelation[0].real + 1e-300)
    weights = torch.linalg.solve(toeplitz, autocorrelation[1 : order + 1]).to(values.dtype)
    head, tail = values[:, :order], values[:, -order:]
    for _ in range(length):
        head = torch.cat([head[:, :order] @ weights.conj()[:, None], head], dim=1)
        tail = torch.cat([tail, tail[:, -order:] @ weights.flip(0)[:, None]], dim=1)
    taper = make_window("hann", 2 * length + 2, device=values.device)[1 : length + 1]
    return torch.cat([head[:, :length] * taper, values, tail[:, order:] * taper.flip(0)], dim=1)


def _upsample_rows(values: Tensor) -> Tensor:
    """Interpolate (height, width) to (height, 2 · width + 1), with `values` at the odd columns."""
    width, radius = values.shape[1], _UPSAMPLING_RADIUS
    # The smallest multiple of the radius at which the convolution does not wrap into the result.
    fft_length = (width // radius + 2) * radius
    distances = torch.arange(-radius, radius, device=values.device) + 0.5
    response = torch.fft.fft(_compute_windowed_sinc(distances, radius), fft_length)
    midpoints = torch.fft.ifft(torch.fft.fft(values, fft_length) * response)
    upsampled = values.new_empty(len(values), 2 * width + 1)
    upsampled[:, 1::2], upsampled[:, ::2] = values, midpoints[:, radius - 1 : radius + width]
    return upsampled


def _interpolate_columns(padded: Tensor, starts: Tensor, steps: Tensor) -> Tensor:
    """Interpolate all rows at the same indices, as weighted sums of whole columns."""
    columns = torch.view_as_real(padded.T.contiguous()).flatten(1)
    taps = starts[:, None] + torch.arange(2 * _KERNEL_RADIUS, device=starts.device)
    weights = _make_kernel_table(padded.device).to(columns.dtype)[steps]
    sums = functional.embedding_bag(taps, columns, mode="sum", per_sample_weights=weights)
    return torch.view_as_complex(sums.unflatten(1, (-1, 2))).T


def _locate_taps(indices: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Return each fractional index's first tap on the padded axis, and its kernel table row."""
    floors = indices.floor()
    starts = (floors.long() + _KERNEL_RADIUS + 1).clamp(0, length + 2 * _KERNEL_RADIUS)
    return starts, ((indices - floors) * _TABLE_STEP_COUNT).round().long()


@cache
@torch.inference_mode(False)
def _make_kernel_table(device: torch.device) -> Tensor:
    """Return the weights, (fractional steps, taps)."""
    fractions = torch.linspace(0, 1, _TABLE_STEP_COUNT + 1, dtype=torch.float32, device=device)
    offsets = torch.arange(1 - _KERNEL_RADIUS, _KERNEL_RADIUS + 1, device=device)
    return _compute_windowed_sinc(fractions[:, None] - offsets, _KERNEL_RADIUS)


def _compute_windowed_sinc(distances: Tensor, radius: int) -> Tensor:
    window = torch.cos(torch.pi / 2 * distances / radius).clamp_min(0) ** _WINDOW_EXPONENT
    return distances.sinc() * window
