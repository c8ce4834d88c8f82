"""Image sharpness, and the significance test for steps that have at most three parameters."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

import torch
from torch import Tensor

from isarlab.signal.power import compute_energy, compute_power

# Nominal probability that one test accepts a step that the recording does not need.
FALSE_ALARM_RATE = 1e-3
# Nats. The entropy of M cells of speckle has this standard deviation over √M.
_SPECKLE_ENTROPY_STD = math.sqrt(math.pi**2 / 3 - 3)
# Pixels per resolution cell. On a coarser grid, a scatterer would gain by a shift onto a pixel.
_OVERSAMPLE = 2


def compute_sharpness(image: Tensor) -> Tensor:
    """Return the negative power entropy Σ p log p of each complex (…, rows, columns) image.

    p is the power normalized to sum to 1. The result has the shape (…), and is in nats: 0 for a
    single pixel, and −log M for M equal pixels.
    """
    fractions = compute_power(image).flatten(-2)
    fractions = fractions.div_(fractions.sum(dim=-1, keepdim=True) + 1e-30).add_(1e-20)
    return fractions.log().mul_(fractions).sum(dim=-1)


def compute_blockwise_sharpness(blocks: Iterable[Tensor]) -> Tensor:
    """Return `compute_sharpness` of one image from its (rows, columns) `blocks`, as a scalar.

    Only one block is read at a time, so each can fit in the processor's cache.
    """
    energies, sharpnesses = torch.stack(
        [
            torch.stack([compute_energy(block).sum() + 1e-30, compute_sharpness(block)])
            for block in blocks
        ]
    ).T
    fractions = energies / energies.sum()
    return (fractions * (sharpnesses + (fractions + 1e-30).log())).sum()


@dataclass(frozen=True)
class Focus:
    """The focus of an image.

    Attributes:
        area: the exponential of the image's power entropy, in resolution cells. Lower is sharper.
    """

    area: float

    def compute_gain_db(self, other: "Focus") -> float:
        """Return the reduction of the area from `other` to this image, in dB."""
        return 10 * math.log10(other.area / self.area)

    def is_sharper_than(self, other: "Focus") -> bool:
        """Test whether the entropy is significantly lower than that of `other`.

        The null hypothesis is that the step only redraws the speckle of `other`, which comes from
        interference between scatterers. It is rejected at `FALSE_ALARM_RATE`.
        """
        std = _SPECKLE_ENTROPY_STD / math.sqrt(other.area)
        return math.log(other.area / self.area) > NormalDist(0, std).inv_cdf(1 - FALSE_ALARM_RATE)


def measure_focus(spectrum: Tensor, sample_count: int | None = None) -> Focus:
    """Measure the focus of the range-Doppler image of one echo.

    Args:
        spectrum: complex (frequencies, pulses), with rising frequencies.
        sample_count: the number of samples in the aperture, if `spectrum` is padded with zeros.
    """
    # The entropy does not depend on the image's shift, reflection or scale.
    image = torch.fft.fft2(spectrum, [_OVERSAMPLE * length for length in spectrum.shape])
    pixel_area = math.exp(-float(compute_sharpness(image)))
    return Focus(pixel_area * (sample_count or spectrum.numel()) / image.numel())
