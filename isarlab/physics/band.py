"""The band of a recording's frequency samples: their order, the filled part, and its taper.

Samples run upward from the lowest frequency ("rising"), or upward from the carrier and then wrap
to the lowest ("baseband"), as an FFT of complex range profiles leaves them.
"""

import math
from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor

from isarlab.errors import require_choice
from isarlab.physics.band_occupancy import find_weaker_band, measure_occupancy
from isarlab.physics.radar import Radar
from isarlab.signal.convolution import correlate_circularly
from isarlab.signal.fourier import compress_doppler_unshifted, compute_band_positions
from isarlab.signal.power import compute_power
from isarlab.signal.windows import WindowName, make_window

BAND_ORDERS = ("rising", "baseband")
WINDOWS = ("hamming", "taylor")

_MIN_FREQUENCY_COUNT = 16  # with fewer, nothing is inferred from the data
_MAX_PULSE_COUNT = 512  # pulses that are read
_MAX_SOFT_FRACTION = 0.75  # of the samples; the tails of a taper can hide the rest in the noise
_MIN_GUARD_SAMPLE_COUNT = 3  # the fewest whose median ignores a receiver's offset
_ORDER_COLUMN_COUNT = 24  # strongest Doppler cells, whose range sidelobes show the order
_MIN_ORDER_SCORE = 6  # standard errors; no simulated scene passed this in the wrong order
_NOISE_GATE_EXPONENT = 8  # of the Hann window that selects the weakest range cells
_TAPER_TERM_COUNT = 3  # cosines, with the constant
_TAPER_EDGE_DIVISOR = 16  # one part in this many, at each end of the band, is not fitted
_MAX_TAPER_RESIDUAL = 0.12  # relative distance of the weak cells' spectrum from the fitted cosines
_MAX_TAPER_EDGE_RATIO = 0.8  # amplitude at the band's edge over that at its first quarter


@dataclass(frozen=True)
class Band:
    """The order and the occupancy of one recording's frequency samples.

    Attributes:
        order: one of `BAND_ORDERS`.
        is_order_known: the caller specified `order`, or the data shows it. Otherwise it is assumed.
        filled_fraction: the fraction of the sampled band, about the carrier, that holds the signal.
        has_sharp_edges: the signal ends in steps, so that `filled_fraction` gives the sample rate.
        is_scale_known: false if the signal fades out before the ends of the spectrum, so that the
            data does not show how many samples the bandwidth spans.
    """

    order: str = "rising"
    is_order_known: bool = False
    filled_fraction: float = 1
    has_sharp_edges: bool = False
    is_scale_known: bool = True

    @classmethod
    def from_spectrum(
        cls, spectrum: Tensor, mask: Tensor, order: str | None = None, radar: Radar | None = None
    ) -> "Band":
        """Estimate the band of one zero-filled (frequencies, pulses) echo.

        Args:
            mask: bool (frequencies or 1, pulses), true where a sample was received.
            order: one of `BAND_ORDERS`, or None to infer it.
            radar: its sample rate is evidence for the order only; `apply_sample_rate` applies it.
        """
        require_choice("band", order, (*BAND_ORDERS, None))
        if len(spectrum) < _MIN_FREQUENCY_COUNT or not mask.any(dim=1).all() or not spectrum.any():
            return cls(order or "rising", order is not None)
        first_pulse = mask.any(dim=0).nonzero()[0, 0]
        spectrum = spectrum[:, first_pulse:][:, :_MAX_PULSE_COUNT]
        is_scale_known = True
        for candidate in [order] if order else BAND_ORDERS:
            occupancy = measure_occupancy(cls(candidate).to_rising_order(spectrum))
            fraction, is_exact = occupancy.fraction, occupancy.is_exact
            if fraction < (1 if is_exact else _MAX_SOFT_FRACTION):
                return cls(candidate, True, fraction, is_exact, is_exact)
            is_scale_known &= is_exact
        order = (
            order
            or _locate_guard_band(spectrum, cls().apply_sample_rate(radar))
            or _infer_order(spectrum)
        )
        return cls(order or "rising", order is not None, is_scale_known=is_scale_known)

    def apply_sample_rate(self, radar: Radar | None) -> "Band":
        """This band with the filled fraction that the radar's sample rate implies, if it has one.
        A stated rate overrides the data."""
        if radar is None or radar.sample_rate_hz is None:
            return self
        fraction = radar.bandwidth_hz / radar.sample_rate_hz
        return replace(self, filled_fraction=fraction, has_sharp_edges=False, is_scale_known=True)

    def to_rising_order(self, values: Tensor) -> Tensor:
        """Reorder (…, frequencies, pulses) from this band's order to rising frequencies."""
        return values if self.order == "rising" else torch.fft.fftshift(values, dim=-2)

    def from_rising_order(self, values: Tensor) -> Tensor:
        """Reorder (…, frequencies, pulses) from rising frequencies to this band's order."""
        return values if self.order == "rising" else torch.fft.ifftshift(values, dim=-2)

    def compute_positions(self, frequency_count: int, device: torch.device) -> tuple[Tensor, ...]:
        """The tensors of `compute_band_positions` for each possible order: only this band's if it
        is known, and otherwise the rising one and then the baseband one."""
        positions = compute_band_positions(frequency_count, device)
        return (positions[BAND_ORDERS.index(self.order)],) if self.is_order_known else positions

    def get_signal_slice(self, frequency_count: int) -> slice:
        """The filled samples among `frequency_count` in rising order."""
        count = max(1, round(self.filled_fraction * frequency_count))
        start = frequency_count // 2 - count // 2
        return slice(start, start + count)

    def apply_window(self, spectrum: Tensor, window: str) -> Tensor:
        """Taper (…, frequencies, pulses) over the filled band and over the pulses.

        `window` is one of `WINDOWS`. It has a mean of 1, so that a scatterer keeps its peak.
        """

        def make_weights(length: int) -> Tensor:
            name = cast(WindowName, window)
            weights = make_window(name, length, symmetric=True, dtype=torch.float64)
            return (weights / weights.mean()).to(spectrum.real)

        frequency_count, pulse_count = spectrum.shape[-2:]
        in_band = self.get_signal_slice(frequency_count)
        band_weights = spectrum.real.new_zeros(frequency_count, 1)
        band_weights[in_band, 0] = make_weights(in_band.stop - in_band.start)
        return spectrum * self.from_rising_order(band_weights) * make_weights(pulse_count)


def estimate_receiver_taper(spectrum: Tensor) -> Tensor | None:
    """The (frequencies,) weights, of mean 1, that a receiver has applied to a rising (frequencies,
    pulses) spectrum, or None if it shows no smooth taper.

    They are read from the weakest range cells, since two close scatterers also shape a spectrum.
    """
    count, device = len(spectrum), spectrum.device
    if count < 2 * _MIN_FREQUENCY_COUNT:
        return None
    profiles = torch.fft.ifft(spectrum[:, :_MAX_PULSE_COUNT], dim=0)
    gate = make_window("hann", count, device=device) ** _NOISE_GATE_EXPONENT
    gated_energies = correlate_circularly(compute_power(profiles).sum(dim=1), gate)
    gate = gate.roll(int(gated_energies.argmin()))
    cells = _compress_windowed_doppler(torch.fft.fft(profiles * gate[:, None], dim=0))
    amplitudes = compute_power(cells).median(dim=1).values.sqrt().cpu().double()

    # The target's sidelobes, which reach those cells too, lie at the band's very edges.
    interior = slice(count // _TAPER_EDGE_DIVISOR, -(count // _TAPER_EDGE_DIVISOR))
    angles = (torch.arange(count, dtype=torch.float64) + 0.5) * math.tau / count
    basis = (angles[:, None] * torch.arange(_TAPER_TERM_COUNT)).cos()
    taper = (basis @ torch.linalg.lstsq(basis[interior], amplitudes[interior, None]).solution)[:, 0]
    is_taper = (
        (amplitudes - taper)[interior].norm() < _MAX_TAPER_RESIDUAL * taper[interior].norm()
        and taper[interior].min() > 0
        and taper[interior][0] < _MAX_TAPER_EDGE_RATIO * taper[count // 4]
        and taper[count // 4] < taper[count // 2]
    )
    return (taper / taper.mean()).to(spectrum.real) if is_taper else None


def _locate_guard_band(spectrum: Tensor, band: Band) -> str | None:
    """The order in which the samples outside the filled part of `band` are significantly weaker."""
    is_guard = spectrum.new_ones(len(spectrum), dtype=torch.bool)
    is_guard[band.get_signal_slice(len(spectrum))] = False
    if band.filled_fraction >= 1 or is_guard.sum() < _MIN_GUARD_SAMPLE_COUNT:
        return None
    guards = (Band(order).to_rising_order(spectrum)[is_guard] for order in BAND_ORDERS)
    index = find_weaker_band(*guards)
    return None if index is None else BAND_ORDERS[index]


def _infer_order(spectrum: Tensor) -> str | None:
    """The order of a band that fills the spectrum, or None if the data does not show it."""
    for order in BAND_ORDERS:
        if estimate_receiver_taper(Band(order).to_rising_order(spectrum)) is not None:
            return order
    score = _score_baseband_order(spectrum)
    if abs(score) > _MIN_ORDER_SCORE:
        return "baseband" if score > 0 else "rising"
    return None


def _score_baseband_order(spectrum: Tensor) -> float:
    """The evidence for the baseband order over the rising one, in standard errors.

    The spectrum is discontinuous only at the band's true edge. A window that vanishes there
    removes the range sidelobes, and one that vanishes elsewhere does not.
    """
    count, columns = len(spectrum), _compress_windowed_doppler(spectrum)
    strongest = compute_power(columns).sum(dim=0).topk(min(_ORDER_COLUMN_COUNT, columns.shape[1]))
    hann = make_window("hann", count, device=spectrum.device)[:, None]
    windows = torch.stack([hann, hann.roll(count // 2, 0)])
    powers = compute_power(torch.fft.ifft(columns[:, strongest.indices] * windows, dim=1))
    mean_powers = powers.mean(dim=(1, 2), keepdim=True)
    log_levels = (powers / mean_powers + 1e-7).log().mean(dim=2)
    differences = log_levels[0] - log_levels[1]
    # Close scatterers can favor one window's signal, and a receiver's taper one window's noise. So
    # the difference must hold both relative to the signal and in absolute terms.
    relative = float(differences.mean())
    absolute = relative + float((mean_powers[0] / mean_powers[1]).log())
    if not relative * absolute > 0:
        return 0
    return min(relative, absolute, key=abs) / (float(differences.std()) + 0.1) * (count / 3) ** 0.5


def _compress_windowed_doppler(spectrum: Tensor) -> Tensor:
    """Doppler cells under a Hann window, which confines a scatterer to a few columns."""
    window = make_window("hann", spectrum.shape[1] + 2, device=spectrum.device)[1:-1]
    return compress_doppler_unshifted(spectrum * window)
