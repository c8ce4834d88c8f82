"""Pulse compression of linear chirps, and detection of samples that need it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from isarlab.errors import InputError
from isarlab.physics.radar import Radar
from isarlab.signal.chirp import compute_chirp_spectrum, sample_chirp
from isarlab.signal.phasors import make_phasor
from isarlab.signal.power import compute_contrast, compute_power

_MIN_TIME_BANDWIDTH = 4  # resolution cells that a chirp must span
_PROBE_PULSE_COUNT = 16  # strongest pulses, on which a chirp is tried
_MIN_DETECTION_SAMPLE_COUNT = 64  # range samples; a shorter record is not tested for chirps
_MIN_COMPRESSION_GAIN = 3  # contrast after compression over that before, for a chirp
_LAG_DIVISORS = (96, 40, 16)  # the record's length over each lag that is tried
_TONE_OVERSAMPLE = 16  # of the spectrum whose peak gives the chirp's rate
_SIDELOBE_OVERSAMPLE = 4  # of the profile in which the sidelobes are measured
_DELAY_COUNT = 16  # delays within one sample, at which the sidelobes are measured
_SIDELOBE_MARGIN = 2  # amplitude ratio: noise as strong as a sidelobe can add to it


@dataclass(frozen=True, kw_only=True)
class CompressedRadar(Radar):
    """The radar that describes compressed samples, with the sidelobes that no filter removes.

    A chirp's spectrum extends past the sample rate. Unless the receiver filters it, those tails
    alias into the band with a phase that depends on the delay within a sample.

    Attributes:
        sidelobe_level: their largest amplitude over that of their scatterer, at any delay. They
            lie at its Doppler, and within a chirp's length in range.
    """

    sidelobe_level: float

    @property
    def dynamic_range_db(self) -> float:
        """How far below the strongest scatterer a peak is still known not to be a sidelobe."""
        return -20 * math.log10(_SIDELOBE_MARGIN * self.sidelobe_level)


def compress_pulses(raw: Tensor, radar: Radar | None) -> tuple[Tensor, Radar]:
    """Compress rising or falling chirps that were sampled at baseband, (batch, samples, pulses).

    Returns:
        The (batch, frequencies, pulses) spectrum in rising order, and the radar that describes it.
        A chirp that is centered on the middle sample has range 0, and keeps its amplitude.
    """
    if radar is None or radar.sample_rate_hz is None or radar.pulse_width_s is None:
        raise InputError(
            'domain="raw" needs a radar with the carrier, bandwidth, sample rate and pulse width'
        )
    sample_count, rate_hz, width_s = raw.shape[1], radar.sample_rate_hz, radar.pulse_width_s
    if not width_s * radar.bandwidth_hz >= _MIN_TIME_BANDWIDTH or width_s * rate_hz > sample_count:
        raise InputError(
            f"a chirp of {width_s:g} s has {width_s * rate_hz:.0f} samples: it must fit the "
            f"record's {sample_count}, and span {_MIN_TIME_BANDWIDTH} resolution cells or more"
        )
    bin_count = round(sample_count * radar.bandwidth_hz / rate_hz)
    bins = torch.arange(bin_count, device=raw.device) - bin_count // 2
    frequencies = bins.double() / sample_count  # cycles per sample
    # Dividing by the chirp's spectrum, and not only its phase, leaves no passband ripple. It
    # is the continuous chirp's: a sampled one adds aliases that hold only for its own delay.
    chirp = rate_hz * compute_chirp_spectrum(rate_hz * frequencies, radar.bandwidth_hz, width_s)
    advance = make_phasor(math.tau * frequencies * (sample_count // 2))
    filters = (advance / torch.stack([chirp, chirp.conj()]))[..., None].to(raw.dtype)
    spectrum = torch.fft.fft(raw, dim=1)[:, bins % sample_count]
    pulses = _select_strongest_pulses(spectrum[0])
    best_filter = max(
        filters,
        key=lambda weights: float(compute_contrast(torch.fft.ifft(pulses * weights, dim=0))),
    )
    sidelobe_level = _measure_sidelobe_level(
        filters[0], bins, sample_count, rate_hz, radar.bandwidth_hz, width_s
    )
    bandwidth_hz = bin_count * rate_hz / sample_count
    return spectrum * best_filter, CompressedRadar(
        radar.carrier_hz, bandwidth_hz, radar.prf_hz, sidelobe_level=sidelobe_level
    )


def detect_uncompressed_chirps(profiles: Tensor) -> bool:
    """Whether compression by some linear chirp makes these (range, pulses) samples far sharper.

    A chirp times its own conjugate at a lag is a tone, whose frequency gives the chirp's rate.
    """
    sample_count = len(profiles)
    if sample_count < _MIN_DETECTION_SAMPLE_COUNT:
        return False
    pulses = _select_strongest_pulses(profiles)
    spectra = torch.fft.fft(pulses, dim=0)
    frequencies = torch.fft.fftfreq(sample_count, device=pulses.device)[:, None]
    bin_count = _TONE_OVERSAMPLE * sample_count
    for lag in (max(1, sample_count // divisor) for divisor in _LAG_DIVISORS):
        tones = torch.fft.fft(pulses[lag:] * pulses[:-lag].conj(), bin_count, dim=0)
        peak_bin = int(compute_power(tones).sum(dim=1).argmax())
        if chirp_rate := float(torch.fft.fftfreq(bin_count)[peak_bin]) / lag:
            weights = make_phasor(math.pi / chirp_rate * frequencies**2)
            contrast = compute_contrast(torch.fft.ifft(spectra * weights, dim=0))
            if contrast > _MIN_COMPRESSION_GAIN * compute_contrast(pulses):
                return True
    return False


def _measure_sidelobe_level(
    weights: Tensor,
    bins: Tensor,
    sample_count: int,
    rate_hz: float,
    bandwidth_hz: float,
    width_s: float,
) -> float:
    """The peak by which the compressed profile of a rising chirp differs from that of a point."""
    delays = torch.arange(_DELAY_COUNT, device=bins.device).double() / _DELAY_COUNT
    times = torch.arange(sample_count, device=bins.device)[:, None] - sample_count // 2 - delays
    spectra = torch.fft.fft(sample_chirp(times / rate_hz, bandwidth_hz, width_s), dim=0)
    expected = make_phasor(-math.tau / sample_count * bins[:, None] * delays)
    errors = spectra[bins % sample_count] * weights - expected
    profiles = torch.fft.fft(errors, _SIDELOBE_OVERSAMPLE * len(bins), dim=0)
    return float(profiles.abs().max()) / len(bins)


def _select_strongest_pulses(samples: Tensor) -> Tensor:
    count = min(_PROBE_PULSE_COUNT, samples.shape[1])
    return samples[:, compute_power(samples).sum(dim=0).topk(count).indices]
