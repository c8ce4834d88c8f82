"""Scaling that makes a model independent of the echo's gain and phase."""

import torch
from torch import Tensor

from isarlab.physics.operator import Operator
from isarlab.signal.power import compute_power


def compute_normalized_image(echo: Tensor, operator: Operator) -> tuple[Tensor, Tensor]:
    """Return A⁺y divided by its brightest pixel, and that pixel's complex value, (batch, 1, 1).

    `echo` is complex (batch, ...). The image does not change when the echo is multiplied by any
    complex number. An echo of zeros gives zeros for both.
    """
    parts = torch.view_as_real(operator.apply_mask(echo).resolve_conj())
    # Squares of very large or very small samples would overflow or underflow in float32.
    scale = parts.abs().amax(dim=tuple(range(1, parts.ndim)), keepdim=True)
    scale = scale.clamp_min(torch.finfo(parts.dtype).tiny)
    image = operator.least_norm(torch.view_as_complex((parts / scale).contiguous()))
    image, peak = normalize_by_peak(image)
    return image, peak * scale.view(-1, 1, 1)


def normalize_by_peak(image: Tensor) -> tuple[Tensor, Tensor]:
    """Return each item of a complex (batch, range, Doppler) image divided by its brightest pixel,
    and that pixel's value, (batch, 1, 1). An item of zeros stays zero."""
    pixels = image.flatten(1)
    peak = pixels.gather(1, compute_power(pixels).argmax(dim=1, keepdim=True))[..., None]
    return image * torch.where(peak == 0, 0, 1 / peak), peak


def compute_rms(image: Tensor) -> Tensor:
    """Return the root mean square, (batch, 1, 1), of a complex (batch, range, Doppler) image."""
    return compute_power(image).mean(dim=(1, 2), keepdim=True).sqrt()
