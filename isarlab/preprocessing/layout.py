"""Inference of a matrix's layout: range profiles or frequency samples, and the pulse axis.

A target's energy is spread evenly over frequencies and pulses, and concentrated in range and
Doppler. The FFTs that concentrate it therefore show what each axis holds.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from isarlab.errors import InputError
from isarlab.signal.blocks import apply_in_blocks
from isarlab.signal.power import compute_contrast, compute_power

# Contrast of one domain's image over the other's. A window over the band alone gives about 2.4.
_MIN_DOMAIN_CONTRAST_RATIO = 2.5
_MIN_2D_CONTRAST_RATIO = 1.5  # of the 2-D FFT over every other layout, for frequency samples
_MIN_CONCENTRATION_GAIN = 3  # dispersion after an FFT over that before, if it concentrates energy
_MIN_COMPACT_DISPERSION = 1.5  # over range, of a compact target
_MAX_STEADY_DISPERSION = 0.3  # of the energy from pulse to pulse
_DISPERSION_FLOOR = 0.03  # added to every dispersion, so that a ratio of two small ones is near 1
_MIN_PROFILE_CORRELATION = 0.3  # between the envelopes of consecutive range profiles
_MAX_SPURIOUS_CORRELATION = 0.15  # between envelopes that are not consecutive range profiles
_MAX_ENVELOPE_SHIFT = 3  # range cells between consecutive pulses
_MAX_SAMPLE_COUNT = 2**20  # of a stack, that are read; at least one item is
_MAX_PULSE_COUNT = 2048  # whose envelopes are compared
_FFT_ALONG_AXIS = (
    apply_in_blocks(-1)(partial(torch.fft.fft, dim=0)),
    apply_in_blocks(-2)(partial(torch.fft.fft, dim=1)),
)


@dataclass(frozen=True)
class Layout:
    """What the axes of a stored matrix hold.

    Attributes:
        domain: what the axis other than `pulse_axis` holds.
        pulse_axis: 0 if each row is a pulse, and 1 if each column is.
        is_axis_known: false if the data fits either axis, so that `pulse_axis` is assumed.
    """

    domain: str
    pulse_axis: int
    is_axis_known: bool = True


def infer_domain(echo: Tensor, setting: str = "domain") -> str:
    """Whether the rows of a zero-filled (batch, rows, pulses) stack are "range" or "frequency".

    If the first item's layout is ambiguous, the domain with the far higher image contrast is
    chosen, or for an unfocused echo that with the far higher contrast of the range profiles.
    Otherwise an `InputError` asks the user to set `setting`.
    """
    layout = _detect_layout(echo[0]) if echo[0].any() and min(echo.shape[1:]) > 1 else None
    if layout is not None and (layout.pulse_axis == 1 or not layout.is_axis_known):
        return layout.domain
    echo = echo[: max(1, _MAX_SAMPLE_COUNT // echo[0].numel())]
    for values in (torch.fft.fft(echo), echo):
        ratios = compute_contrast(values) / compute_contrast(torch.fft.ifft(values, dim=1))
        ratio = float(ratios.nanmedian())
        if ratio > _MIN_DOMAIN_CONTRAST_RATIO or ratio < 1 / _MIN_DOMAIN_CONTRAST_RATIO:
            return "range" if ratio > 1 else "frequency"
    raise InputError(
        f"the echo does not show whether axis 0 is range or frequency: set {setting} to "
        '"range" or "frequency"'
    )


def infer_layout(matrix: Tensor, domain: str | None, pulse_axis: int | None, prefix: str) -> Layout:
    """The layout of a zero-filled complex matrix, with `domain` and `pulse_axis` inferred where
    they are None. An `InputError` that asks for a setting puts `prefix` before its name."""
    if pulse_axis is not None:
        echo = matrix if pulse_axis == 1 else matrix.T
        return Layout(domain or infer_domain(echo[None], f"{prefix}domain"), pulse_axis)
    layout = _detect_layout(matrix)
    if layout is not None and domain in (None, layout.domain):
        return layout
    if domain is None:
        axis_setting = prefix + ("pulse-axis" if prefix == "--" else "pulse_axis")
        raise InputError(
            f"the echo's layout cannot be inferred: set {prefix}domain to range or frequency, "
            f"and {axis_setting} to 0 if each row is a pulse"
        )
    return Layout(domain, 1, is_axis_known=False)


def _detect_layout(matrix: Tensor) -> Layout | None:
    gains, contrasts = [], []
    for axis in (0, 1):
        transformed = _FFT_ALONG_AXIS[axis](matrix)
        gains.append(
            _compute_energy_dispersion(transformed, axis) / _compute_energy_dispersion(matrix, axis)
        )
        contrasts.append(float(compute_contrast(transformed)))
    has_gaps = [_has_inner_gaps(matrix, axis) for axis in (0, 1)]
    transformed = _FFT_ALONG_AXIS[0](transformed)
    contrast_2d = float(compute_contrast(transformed))
    # Zeros raise the contrast of the stored samples.
    stored_contrast = float(compute_contrast(matrix)) * int(matrix.count_nonzero())
    other_contrast = max(stored_contrast / matrix.numel(), *contrasts)
    if contrast_2d > _MIN_2D_CONTRAST_RATIO * other_contrast or (
        min(gains) > _MIN_CONCENTRATION_GAIN and contrast_2d > other_contrast
    ):
        pulse_axis = 0 if has_gaps[0] and not has_gaps[1] else 1
        return Layout("frequency", pulse_axis, is_axis_known=False)

    # The axes along which an FFT concentrates the energy less, and more.
    low, high = (1, 0) if gains[1] < gains[0] else (0, 1)
    may_be_range = (
        gains[low] < 1 / _MIN_CONCENTRATION_GAIN
        and gains[high] > _MIN_CONCENTRATION_GAIN**-0.5
        and not has_gaps[low]
        and contrasts[high] > contrast_2d
    )
    # Glints and flicker also concentrate the energy of frequency samples, but not this much.
    dispersion = _compute_energy_dispersion(matrix, low)
    is_compact = dispersion > _MIN_COMPACT_DISPERSION and not has_gaps[low]
    if gains[high] < _MIN_CONCENTRATION_GAIN or has_gaps[high] or is_compact:
        return Layout("range", high) if may_be_range else None

    # What remains is an unfocused spectrum, or the profiles of a target that fills every cell.
    profiles = torch.fft.fft(matrix.movedim(high, 0)[:, :_MAX_PULSE_COUNT], dim=0)
    correlation, is_steady = _correlate_envelopes(profiles), dispersion < _MAX_STEADY_DISPERSION
    if has_gaps[low] or (correlation > _MIN_PROFILE_CORRELATION and is_steady and not may_be_range):
        return Layout("frequency", low)
    return (
        Layout("range", high) if may_be_range and correlation < _MAX_SPURIOUS_CORRELATION else None
    )


def _compute_energy_dispersion(values: Tensor, axis: int) -> float:
    """The relative variance of the energy along `axis`, plus a floor for its sampling noise."""
    energies = compute_power(values).sum(dim=1 - axis)
    energies = energies[energies > 0] if _has_inner_gaps(values, axis) else energies
    floor = _DISPERSION_FLOOR + 2 / (values != 0).any(dim=axis).sum()
    return float(energies.var(correction=0) / energies.mean().square() + floor)


def _has_inner_gaps(matrix: Tensor, axis: int) -> bool:
    """Whether an empty line lies between filled ones. Those at the ends may be empty range."""
    filled = (matrix != 0).any(dim=1 - axis).nonzero()
    return bool(filled[-1] - filled[0] >= len(filled))


def _correlate_envelopes(profiles: Tensor) -> float:
    """The median correlation of each column's envelope with the next one's, at the best shift."""
    envelopes = profiles[:, (profiles != 0).any(dim=0)].abs()
    if envelopes.shape[1] < 2:
        return 0
    envelopes = envelopes - envelopes.mean(dim=0)
    envelopes = envelopes / envelopes.norm(dim=0).clamp_min(1e-30)
    correlations = [
        (envelopes[:, 1:].roll(shift, 0) * envelopes[:, :-1]).sum(dim=0)
        for shift in range(-_MAX_ENVELOPE_SHIFT, _MAX_ENVELOPE_SHIFT + 1)
    ]
    return float(torch.stack(correlations).amax(dim=0).median())
