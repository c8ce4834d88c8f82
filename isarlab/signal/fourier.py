"""The Fourier transforms between a spectrum, its range profiles and its image.

    spectrum  (…, frequencies, pulses)
    profiles  (…, range, pulses)   = fftshift(ifft(spectrum, axis=-2, norm="ortho"))
    image     (…, range, Doppler)  = fftshift(fft(profiles, axis=-1, norm="ortho"))

Zero range and zero Doppler lie at index n // 2. `oversample=k` zero-pads a transform to k times
its length and keeps its gain, so that a peak keeps its value. Each `compress_*` is the adjoint of
its `expand_*`, and at k = 1 also its inverse.
"""

import torch
from torch import Tensor

from isarlab.signal.blocks import apply_in_blocks


@apply_in_blocks(-1)
def compress_range(spectrum: Tensor, oversample: int = 1) -> Tensor:
    """Transform (…, n, pulses) frequency samples to (…, oversample · n, pulses) range profiles."""
    profiles = torch.fft.ifft(spectrum, n=oversample * spectrum.shape[-2], dim=-2, norm="ortho")
    return _restore_gain(torch.fft.fftshift(profiles, dim=-2), oversample)


@apply_in_blocks(-1)
def expand_range(profiles: Tensor, oversample: int = 1) -> Tensor:
    """Transform (…, oversample · n, pulses) range profiles to (…, n, pulses) frequency samples."""
    spectrum = torch.fft.fft(torch.fft.ifftshift(profiles, dim=-2), dim=-2, norm="ortho")
    return _restore_gain(spectrum[..., : profiles.shape[-2] // oversample, :], oversample)


@apply_in_blocks(-2)
def compress_doppler(profiles: Tensor, oversample: int = 1) -> Tensor:
    """Transform (…, n) pulses to (…, oversample · n) Doppler cells, with zero in the middle."""
    image = compress_doppler_unshifted(profiles, oversample * profiles.shape[-1])
    return _restore_gain(torch.fft.fftshift(image, dim=-1), oversample)


@apply_in_blocks(-2)
def expand_doppler(image: Tensor, oversample: int = 1) -> Tensor:
    """Transform (…, oversample · n) Doppler cells to (…, n) pulses."""
    profiles = expand_doppler_unshifted(torch.fft.ifftshift(image, dim=-1))
    return _restore_gain(profiles[..., : image.shape[-1] // oversample], oversample)


def transform_to_image(spectrum: Tensor, oversample: int = 1) -> Tensor:
    """Transform a (…, frequencies, pulses) spectrum to its range-Doppler image, which has
    `oversample` pixels per resolution cell along both axes."""
    return compress_doppler(compress_range(spectrum, oversample), oversample)


def transform_to_spectrum(image: Tensor, oversample: int = 1) -> Tensor:
    """Transform an image to its (…, frequencies, pulses) spectrum: the adjoint of
    `transform_to_image`."""
    return expand_range(expand_doppler(image, oversample), oversample)


def interpolate_image(image: Tensor, oversample: int) -> Tensor:
    """Return the same band-limited (…, range, Doppler) image, with `oversample` times as many
    pixels along both axes."""
    return transform_to_image(transform_to_spectrum(image), oversample)


def compress_doppler_unshifted(samples: Tensor, cell_count: int | None = None) -> Tensor:
    """Return the unitary FFT along the last axis, zero-padded to `cell_count`, with no fftshift.

    Unlike `compress_doppler`, padding keeps the energy and therefore lowers a peak.
    """
    return torch.fft.fft(samples, cell_count, norm="ortho")


def expand_doppler_unshifted(image: Tensor) -> Tensor:
    """Return the unitary inverse FFT along the last axis, with no ifftshift.

    For an image with zero Doppler at index n // 2, pulse t of the result is the true one times
    exp(j2π · t · (n // 2) / n). Masks and powers do not depend on that factor, and
    `compress_doppler_unshifted` removes it.
    """
    return torch.fft.ifft(image, norm="ortho")


def convert_to_fine_grid(image: Tensor, grid_factor: int = 2) -> Tensor:
    """Interpolate a (…, n) image to (…, grid_factor · n) Doppler cells, keeping its energy.

    The result is the image of a recording `grid_factor` times as long, whose later pulses are
    missing. Its cell grid_factor · k equals image[…, k] / √grid_factor.
    """
    cell_count = grid_factor * image.shape[-1]
    return compress_doppler_unshifted(expand_doppler_unshifted(image), cell_count)


def convert_from_fine_grid(fine_image: Tensor, pulse_count: int) -> Tensor:
    """Return the (…, pulse_count) image of the first `pulse_count` pulses of `fine_image`.

    This is the adjoint and the left inverse of `convert_to_fine_grid`.
    """
    return compress_doppler_unshifted(expand_doppler_unshifted(fine_image)[..., :pulse_count])


def conjugate_transpose(image: Tensor) -> Tensor:
    """Swap the last two axes and conjugate, into contiguous memory.

    Missing frequencies of `image` become missing pulses of the result, and conversely.
    """
    return image.mH.resolve_conj().contiguous()


def compute_band_positions(frequency_count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return each sample's offset from the carrier, as a fraction of the band in [−0.5, 0.5).

    The first (frequency_count,) tensor is for the rising order, which starts at the lowest
    frequency. The second is for the baseband order, which starts at the carrier and wraps.
    """
    rising = (torch.arange(frequency_count, device=device) - frequency_count // 2) / frequency_count
    return rising, torch.fft.ifftshift(rising)


def _restore_gain(values: Tensor, oversample: int) -> Tensor:
    return values if oversample == 1 else values * oversample**0.5
