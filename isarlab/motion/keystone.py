"""The keystone transform, which removes the linear range migration of a rotating target."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from isarlab.motion.focus_metric import compute_sharpness
from isarlab.physics.band import Band
from isarlab.physics.radar import Radar
from isarlab.signal.resampling import resample_matrix

# Bandwidth over carrier: the largest that is searched without a radar.
_MAX_SEARCHED_BANDWIDTH = 0.4
# Magnitudes on the coarse grid of that search, each half of the previous one.
_COARSE_TRIAL_COUNT = 6
# Factors by which each refinement multiplies and divides the best value.
_REFINEMENT_FACTORS = (1.3, 1.12, 1.05)
# Bandwidth over carrier: the largest that is applied. At 2 the lowest frequency is 0.
_MAX_FRACTIONAL_BANDWIDTH = 1.9
# Nats of power entropy: more than the scatterers' positions between cells change it by.
_MIN_ENTROPY_GAIN = 0.1


@dataclass(frozen=True)
class Keystone:
    """The resampling t = t' · carrier / f, where f / carrier = 1 + fractional_bandwidth · position.

    Attributes:
        fractional_bandwidth: the sampled band over the carrier. It is negative if the frequency
            falls with the position, and 0 for no resampling.
        positions: each frequency sample's offset from the carrier as a fraction of the band,
            (frequencies,).
    """

    fractional_bandwidth: float
    positions: Tensor

    def compute_pulse_indices(self, pulse_count: int) -> Tensor:
        """Return the (frequencies, pulse_count) fractional pulse indices at which to resample."""
        times = torch.arange(pulse_count, device=self.positions.device) - pulse_count // 2
        return times / (1 + self.fractional_bandwidth * self.positions[:, None]) + pulse_count // 2

    def __call__(self, spectrum: Tensor) -> Tensor:
        """Resample a (frequencies, pulses) spectrum with `resample_matrix`."""
        return resample_matrix(spectrum, None, self.compute_pulse_indices(spectrum.shape[1]))


def fit_keystone(spectrum: Tensor, radar: Radar | None, band: Band) -> Keystone:
    """Find the keystone transform that gives the sharpest image.

    Args:
        spectrum: (frequencies, pulses), with no missing samples.
        radar: gives the magnitude of the fractional bandwidth. With None, that is searched too.
        band: the order of the frequency samples. An order that is only assumed is replaced if
            the other gives a clearly sharper image.
    """
    orders = band.compute_positions(len(spectrum), spectrum.device)
    if radar is not None:
        bandwidth = min(radar.span_hz / radar.carrier_hz, _MAX_FRACTIONAL_BANDWIDTH)
        return _select_sharpest(spectrum, (bandwidth, -bandwidth), orders)
    magnitudes = [_MAX_SEARCHED_BANDWIDTH / 2**index for index in range(_COARSE_TRIAL_COUNT)]
    best = _select_sharpest(spectrum, [sign * m for m in magnitudes for sign in (1, -1)], orders)
    for factor in _REFINEMENT_FACTORS:
        bandwidths = [best.fractional_bandwidth * factor**exponent for exponent in (0, 1, -1)]
        best = _select_sharpest(spectrum, bandwidths, [best.positions])
    return _select_sharpest(spectrum, (0, best.fractional_bandwidth), [best.positions])


def _select_sharpest(
    spectrum: Tensor, fractional_bandwidths: Sequence[float], orders: Sequence[Tensor]
) -> Keystone:
    """Try each fractional bandwidth with each of the `orders`, which are tensors of positions.

    A negative bandwidth and an order other than the first must each gain `_MIN_ENTROPY_GAIN`.
    """

    def score_keystone(keystone: Keystone) -> float:
        # The entropy does not depend on the image's shift, reflection or scale.
        score = float(compute_sharpness(torch.fft.fft2(keystone(spectrum))))
        if keystone.positions is not orders[0]:
            score -= _MIN_ENTROPY_GAIN
        if keystone.fractional_bandwidth < 0:
            score -= _MIN_ENTROPY_GAIN
        return score

    trials = (Keystone(bandwidth, order) for bandwidth in fractional_bandwidths for order in orders)
    return max(trials, key=score_keystone)
