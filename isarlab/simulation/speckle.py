"""Speckle, synthesized in the image domain: extended scatterers and terrain."""

import numpy as np
import torch
from torch import Tensor

from isarlab.physics.noise import add_noise
from isarlab.signal.convolution import convolve_circularly
from isarlab.signal.fourier import transform_to_spectrum
from isarlab.signal.power import compute_power

# Squared spatial frequency, in (cycles per pixel)², below which the terrain's spectrum is flat.
_TEXTURE_CORNER_FREQUENCY_SQUARED = 1e-4


def draw_speckled_image(
    cell_offsets: Tensor, amplitudes: Tensor, shape: tuple[int, int], rng: np.random.Generator
) -> Tensor:
    """Return a complex64 image of `shape` in which each scatterer is a glint in a patch of speckle.

    The image has no Doppler sidelobes and no phase relation between neighboring cells, like a
    recording that was filtered or focused in the image domain.

    Args:
        cell_offsets: (scatterers, 2), in range and Doppler cells from the image center.
        amplitudes: complex, (scatterers,).
    """
    size = torch.tensor(shape)
    pixels = tuple(((cell_offsets.round().long() + size // 2) % size).T)
    amplitudes = amplitudes.to(torch.complex64)
    glints = amplitudes.new_zeros(shape).index_put_(pixels, amplitudes, accumulate=True)
    powers = torch.zeros(shape).index_put_(pixels, amplitudes.abs().square(), accumulate=True)

    glint_fraction = rng.uniform(0, 0.9)
    patch = _make_kernel(shape, rng.uniform(0.3, 1.5), rng.uniform(0.7, 4), rng.uniform(2, 4))
    halo = _make_kernel(
        shape, 10 ** rng.uniform(-0.5, 0.5), rng.uniform(2, 20), rng.uniform(0.8, 2)
    )
    kernel = (1 - glint_fraction) * patch + 10 ** rng.uniform(-2.5, -1) * halo
    variance = convolve_circularly(powers, kernel, dims=(0, 1)).clamp_min(0)
    speckle = add_noise(torch.zeros_like(glints), 1, rng) * variance.sqrt()
    return glint_fraction**0.5 * glints + speckle


def draw_terrain_echo(shape: tuple[int, int], rng: np.random.Generator) -> Tensor:
    """Return the echo of speckle under a log-normal texture that has a power-law spectrum.

    The echo is complex64, of `shape` (frequencies, pulses), with a mean power of 1.
    """

    def draw_white_noise() -> Tensor:
        return add_noise(torch.zeros(shape, dtype=torch.complex64), 1, rng)

    rows, columns = (torch.fft.fftfreq(length) * rng.uniform(0.5, 2) for length in shape)
    squared_frequency = rows[:, None].square() + columns.square()
    envelope = (squared_frequency + _TEXTURE_CORNER_FREQUENCY_SQUARED) ** -rng.uniform(0.4, 1)
    texture = torch.fft.ifft2(draw_white_noise() * envelope).real
    speckle = draw_white_noise()
    texture_db = texture / texture.std() * rng.uniform(2, 9)
    echo = transform_to_spectrum(speckle * 10 ** (texture_db / 20))
    return echo / compute_power(echo).mean().sqrt()


def _make_kernel(
    shape: tuple[int, int], range_cells: float, doppler_cells: float, exponent: float
) -> Tensor:
    """Return (1 + d²)^−exponent with a sum of 1, where d is the circular distance from index
    (0, 0), in units of `range_cells` and `doppler_cells`."""
    rows, columns = (torch.fft.fftfreq(length, 1 / length) for length in shape)
    squared_distance = (rows[:, None] / range_cells).square() + (columns / doppler_cells).square()
    kernel = (1 + squared_distance) ** -exponent
    return kernel / kernel.sum()
