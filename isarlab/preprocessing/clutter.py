"""Stationary components of a recording: the receiver's DC offset and static clutter."""

import math

import torch
from torch import Tensor

from isarlab.physics.aperture import Aperture
from isarlab.signal.fourier import expand_range
from isarlab.signal.power import compute_power

# Of the echo's power: -15 dB. Weaker clutter does not disturb the motion estimates.
_MIN_STATIC_FRACTION = 0.03


def estimate_receiver_offset(
    profiles: Tensor, aperture: Aperture, false_alarm_rate: float
) -> Tensor | None:
    """A constant in every range cell of every pulse, (channels, 1, 1), if it is significant.

    A constant is one frequency sample of the mean pulse. The null hypothesis is that this sample
    is distributed like the other frequencies.
    """
    means = profiles.sum(dim=2, keepdim=True) / aperture.received_pulses.sum()
    offset = torch.view_as_complex(torch.view_as_real(means).median(dim=1, keepdim=True).values)
    # Rounding errors of the mean are not independent between range cells.
    variance = (
        compute_power(means - offset).mean() / means.shape[1]
        + 1e-6 * compute_power(profiles).mean()
    )
    return offset if compute_power(offset).mean() > -math.log(false_alarm_rate) * variance else None


def estimate_static_clutter(echo: Tensor, aperture: Aperture) -> Tensor | None:
    """The mean pulse, (channels, range, 1), if that of the early pulses predicts the late ones."""
    received = aperture.received_pulses[0]
    is_early = received.cumsum(dim=0) <= received.sum() // 2
    early, late = (_average_pulses(echo, aperture.mask & half) for half in (is_early, ~is_early))
    pulse_energy = compute_power(echo).sum() / received.sum()
    if not (early * late.conj()).real.sum() > _MIN_STATIC_FRACTION * pulse_energy:
        return None
    mean = _average_pulses(echo, aperture.mask)
    profile = aperture.to_profiles(mean)
    remainder = aperture.to_profiles(aperture.apply_mask(echo - mean))
    # Wiener gain: in a range cell without clutter, the mean belongs to the moving target.
    variance = compute_power(remainder).sum(dim=2, keepdim=True) / received.sum() ** 2
    profile = profile * (1 - variance / (compute_power(profile) + 1e-30)).relu()
    return profile if aperture.domain == "range" else expand_range(profile)


def _average_pulses(echo: Tensor, mask: Tensor) -> Tensor:
    return (echo * mask).sum(dim=2, keepdim=True) / mask.sum(dim=2, keepdim=True).clamp_min(1)
