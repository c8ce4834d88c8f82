"""Classification of a mask's sidelobes: noise-like aliasing, grating lobes, or exact copies."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from isarlab.signal.power import compute_power

# A random mask's highest sidelobe has about ln N times their mean power, and exceeds this multiple
# of that in one draw of a thousand.
_RANDOM_PEAK_FACTOR = 2.3
# Of the main lobe's power. Grating lobes under −26 dB are smaller than the image's other errors.
_NEGLIGIBLE_SIDELOBE_POWER = 10 ** (-26 / 10)
# Received samples along an axis, from which a stride is inferred.
_MIN_STRIDE_SAMPLE_COUNT = 4
# Length of an axis, from which it is tested for grating lobes.
_MIN_AXIS_LENGTH = 8
# Upper bound on (received pulses)³ / pulses for `few_pulses`. It allows 80 of 256 pulses.
_MAX_EXACT_SOLVE_COST = 2000


@dataclass(frozen=True)
class GapStructure:
    """The kind of ambiguity that a mask causes.

    Attributes:
        structured: the mask has grating lobes, as from bursts, long gaps or a short aperture.
        in_frequency: only frequencies are missing, or the strongest grating lobes lie along range.
        copies: the sampling stride k along range and along Doppler. With only every k-th sample,
            k images fit the echo equally well.
        few_pulses: only pulses are missing, the mask is not `structured`, and so few are received
            that an exact solve is cheap.
    """

    structured: bool = False
    in_frequency: bool = False
    copies: tuple[int, int] = (1, 1)
    few_pulses: bool = False

    @classmethod
    def from_mask(cls, mask: Tensor) -> "GapStructure":
        """Classify one item's bool mask, (frequencies or 1, pulses)."""
        marginals = [mask.float().mean(dim=1 - axis).cpu() for axis in (0, 1)]
        range_excess, doppler_excess = map(_measure_grating_lobes, marginals)
        copies = _find_stride(marginals[0]), _find_stride(marginals[1])
        structured = max(range_excess, doppler_excess) > 1 or max(copies) > 1
        lacks_only_frequencies = len(mask) > 1 and bool((mask == mask[:, :1]).all())
        in_frequency = lacks_only_frequencies or range_excess > max(doppler_excess, 1)
        is_cheap = len(mask) == 1 and int(mask.sum()) ** 3 <= _MAX_EXACT_SOLVE_COST * mask.shape[1]
        return cls(structured, in_frequency, copies, is_cheap and not structured)


def compute_sidelobes(weights: Tensor) -> Tensor:
    """Return the point spread function of real (…, n) sample `weights`, such as a float mask.

    The result, (…, n − 1), is the power at offsets of 1 to n − 1 cells over that at offset 0.
    """
    powers = compute_power(torch.fft.fft(weights))
    return powers[..., 1:] / powers[..., :1]


def _measure_grating_lobes(weights: Tensor) -> float:
    """Return the highest sidelobe's power over the threshold for a grating lobe."""
    if len(weights) < _MIN_AXIS_LENGTH:
        return 0
    sidelobes = compute_sidelobes(weights)
    threshold = _RANDOM_PEAK_FACTOR * math.log(len(weights)) * sidelobes.mean()
    return float(sidelobes.max() / threshold.clamp_min(_NEGLIGIBLE_SIDELOBE_POWER))


def _find_stride(weights: Tensor) -> int:
    indices = weights.nonzero()[:, 0]
    return math.gcd(*indices.diff().tolist()) if len(indices) >= _MIN_STRIDE_SAMPLE_COUNT else 1
