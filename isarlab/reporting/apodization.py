"""Interpolation and spatially variant apodization (SVA) of an image for display."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from isarlab.physics.band import Band
from isarlab.signal.fourier import (
    compress_doppler_unshifted,
    expand_doppler_unshifted,
    transform_to_spectrum,
)
from isarlab.signal.power import compute_power

# Display pixels per resolution cell, along each axis.
MAX_UPSAMPLING = 4
# Pixels along one axis that upsampling does not exceed.
_MAX_UPSAMPLED_LENGTH = 2048


def compute_display_magnitude(
    image: np.ndarray,
    band: Band,
    apodize: bool,
    max_upsampling: int = MAX_UPSAMPLING,
    region: Sequence[slice] = (slice(None), slice(None)),
) -> np.ndarray:
    """Interpolate an image's magnitude onto a finer grid of the same extent, centered at n // 2.

    SVA gives each pixel the raised-cosine window, from uniform to Hann, that minimizes its
    magnitude. A main lobe keeps its width and its peak, and a sidelobe becomes zero.

    Args:
        image: complex, (range, Doppler), with one pixel per resolution cell.
        band: the order and the extent of its frequency samples.
        apodize: whether to apply SVA.
        max_upsampling: the most pixels per resolution cell. A long axis gets fewer.
        region: the rows and the columns of the finer grid to return.

    Returns:
        float64 magnitudes in the units of `image`.
    """
    peak = float(np.abs(image).max()) or 1
    spectrum = transform_to_spectrum(torch.from_numpy((image / peak).astype(np.complex64)))
    spectrum = band.to_rising_order(spectrum)[band.get_signal_slice(len(image))]
    factors = [min(max_upsampling, max(1, _MAX_UPSAMPLED_LENGTH // n)) for n in spectrum.shape]
    # The padded transforms are unitary, so this gain preserves the value of a peak.
    values = spectrum * math.sqrt(spectrum.numel() * math.prod(factors) / image.size)
    # The range transform is the inverse FFT, applied with that axis moved to the end.
    for axis, transform in ((1, compress_doppler_unshifted), (0, expand_doppler_unshifted)):
        count, factor = values.shape[axis], factors[axis]
        # With the middle sample at index 0, a point's response and the windows' weights are real.
        padded = torch.nn.functional.pad(values.movedim(axis, -1), (0, (factor - 1) * count))
        transformed = transform(padded.roll(-(count // 2), -1))
        # The region, and a margin of one resolution cell on either side for the windows.
        start, stop, _ = region[axis].indices(length := factor * count)
        indices = (torch.arange(start - factor, stop + factor) - length // 2) % length
        values = transformed.movedim(-1, axis).index_select(axis, indices)
    for axis, factor in enumerate(factors):
        length = values.shape[axis] - 2 * factor
        before, center, after = (values.narrow(axis, k * factor, length) for k in range(3))
        values = _apply_sva(center, before + after) if apodize else center
    return compute_power(values).sqrt_().double().numpy() * peak


def _apply_sva(values: Tensor, neighbor_sum: Tensor) -> Tensor:
    """values + w · neighbor_sum, with the w in [0, 0.5] that minimizes each pixel's magnitude."""
    a, b = torch.view_as_real(values), torch.view_as_real(neighbor_sum)
    inner_product = torch.addcmul(a[..., 0] * b[..., 0], a[..., 1], b[..., 1])
    negative_weight = inner_product.div_(compute_power(neighbor_sum).add_(1e-30)).clamp_(-0.5, 0)
    return torch.addcmul(values, neighbor_sum, negative_weight, value=-1)
