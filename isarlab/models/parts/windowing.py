"""Applying a window to the image of any model."""

from dataclasses import replace

import torch
from torch import Tensor

from isarlab.models.estimate import Estimate, Imager
from isarlab.physics.aperture import Aperture
from isarlab.physics.band import Band
from isarlab.signal.convolution import convolve_circularly
from isarlab.signal.fourier import transform_to_image, transform_to_spectrum
from isarlab.signal.power import compute_power


def reconstruct_with_window(
    model: Imager, band: Band, window: str, echo: Tensor, aperture: Aperture
) -> Estimate:
    """Return the image of the complete, windowed echo that `model(echo, aperture)` predicts.

    The window comes after the model, because on the input it would change the noise and the
    scatterers that the model expects. `window` is one of `WINDOWS`, and `band` locates it along
    the frequencies. The estimate has no `std` if the model was trained on an oversampled grid.
    """
    model_oversample = getattr(model, "oversample", 1)
    estimate = model(echo, replace(aperture, oversample=model_oversample))
    spectrum = band.apply_window(transform_to_spectrum(estimate.image, model_oversample), window)
    image = transform_to_image(spectrum, aperture.oversample)
    if estimate.std is None or model_oversample > 1:
        return replace(estimate, image=image, std=None)
    # Each pixel becomes a weighted sum of its neighbors, whose errors are assumed independent.
    impulse_response = torch.fft.ifft2(band.apply_window(torch.ones_like(spectrum[0]), window))
    weights, variance = compute_power(impulse_response), estimate.std.square()
    std = convolve_circularly(variance, weights, (-2, -1)).maximum(weights[0, 0] * variance).sqrt()
    return replace(estimate, image=image, std=_upsample_nearest(std, aperture.oversample))


def _upsample_nearest(values: Tensor, factor: int) -> Tensor:
    """Resample (batch, range, Doppler) values to a grid `factor` times finer, about its center."""
    for axis in (1, 2):
        length = values.shape[axis]
        offsets = torch.arange(factor * length, device=values.device) - factor * length // 2
        indices = ((offsets / factor).round().long() + length // 2) % length
        values = values.index_select(axis, indices)
    return values
