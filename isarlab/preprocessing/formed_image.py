"""Conversion of a formed complex image back to its echo."""

import torch
from torch import Tensor

from isarlab.errors import InputError
from isarlab.physics.band import Band
from isarlab.signal.fourier import expand_doppler


def convert_image_to_profiles(image: Tensor) -> tuple[Tensor, int]:
    """The (…, range, pulses) profiles of a (…, range, Doppler) image, and the number of pulses by
    which they were rolled into time order.

    Most image formers center the aperture on its first sample, as the baseband order does a band.
    """
    if not image.isfinite().all():
        raise InputError("the image holds NaN or Inf")
    profiles = expand_doppler(image)
    first = profiles.reshape(-1, *image.shape[-2:])[0]
    first = (first / (float(first.abs().max()) or 1)).to(torch.complex64)
    # Transposed, pulses are like frequencies, and range cells like Doppler cells.
    spectrum = torch.fft.ifft(first, dim=0).T
    band = Band.from_spectrum(spectrum, torch.ones_like(spectrum[:1], dtype=torch.bool))
    pulse_roll = image.shape[-1] // 2 if band.order == "baseband" else 0
    return profiles.roll(pulse_roll, -1), pulse_roll
