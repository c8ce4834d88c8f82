"""The received samples that scattering centers are fitted to, and their weights."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from isarlab.physics.band import Band, estimate_receiver_taper
from isarlab.scatterers.model import compute_fading_basis
from isarlab.signal.fourier import compress_range, expand_range

# As a fraction of a taper's peak. Dividing by less would amplify rounding errors and clutter.
_MIN_TAPER = 0.1
# In gate lengths. A longer range window changes a point's response inside the gate by under 1%.
_MAX_WINDOW_GATES = 4


@dataclass(frozen=True)
class Grid:
    """The samples' coordinates and weights, from `prepare_samples`. They stay fixed in a fit.

    Attributes:
        mask: (received pulses, frequencies), true where a sample is used.
        pulse_indices: (received pulses,), each one's index among all `pulse_count` pulses.
        taper: (frequencies,), the part of the receiver's response that the values were divided
            by, and 0 outside the band.
        gains: (frequencies,), the rest of that response, which multiplies every center's echo.
        pulse_weights: (received pulses,), inverse noise powers.
        range_weights: (frequencies,), the same for each range cell in FFT order, and 0 outside a
            range gate; None if all are 1.
    """

    mask: Tensor
    pulse_indices: Tensor
    pulse_count: int
    taper: Tensor
    gains: Tensor
    pulse_weights: Tensor
    range_weights: Tensor | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """Range cells and pulses of the complete echo."""
        return len(self.gains), self.pulse_count

    @cached_property
    def times(self) -> Tensor:
        """u of each received pulse, from −½ to ½."""
        return (self.pulse_indices - self.pulse_count // 2).double() / self.pulse_count

    @cached_property
    def frequencies(self) -> Tensor:
        """p of each frequency, rising from −½ to ½."""
        count = len(self.gains)
        return (torch.arange(count, device=self.mask.device) - count // 2).double() / count

    @cached_property
    def fading_basis(self) -> Tensor:
        return compute_fading_basis(self.times)

    @cached_property
    def sample_count(self) -> int:
        return int(self.mask.sum())

    @cached_property
    def is_in_gate(self) -> Tensor:
        """A mask of the range cells inside the gate, in FFT order."""
        if self.range_weights is None:
            return torch.ones_like(self.gains, dtype=torch.bool)
        return self.range_weights > 0

    @cached_property
    def time_weights(self) -> Tensor:
        """With `frequency_gains`², the rank-one approximation of the weighted mask."""
        counts = self.mask.sum(dim=1)
        return self.pulse_weights.double() * counts * len(counts) / self.sample_count

    @cached_property
    def frequency_gains(self) -> Tensor:
        """`gains` times the square root of the fraction of pulses that hold each frequency."""
        return self.gains * self.mask.double().mean(dim=0).sqrt()

    def weight_ranges(self, spectra: Tensor) -> Tensor:
        """Return (…, frequencies) `spectra` with each range cell multiplied by its weight."""
        if self.range_weights is None or not spectra.numel():
            return spectra
        return torch.fft.fft(torch.fft.ifft(spectra) * self.range_weights)

    def weight_samples(self, values: Tensor, pulses: slice = slice(None)) -> Tensor:
        """Multiply zero-filled (pulses, frequencies) `values` by the inverse noise covariance.

        `pulses` selects the received pulses that `values` holds.
        """
        return self.weight_ranges(values) * (self.mask[pulses] * self.pulse_weights[pulses, None])


def prepare_samples(
    spectrum: Tensor, mask: Tensor, band: Band, ungated_cell_count: int | None = None
) -> tuple[Tensor, Grid]:
    """Return (received pulses, rising frequencies) values and their grid.

    Args:
        spectrum: one zero-filled (frequencies, pulses) echo. Tapers that its noise shows are
            divided out.
        mask: bool, true for the received samples. It broadcasts to `spectrum`.
        band: the order and the occupied part of the frequency axis.
        ungated_cell_count: the range cells before a range gate, if one was applied. The gate cuts
            off each center's range sidelobes, so the profiles are padded with cells of zero weight.
    """
    cell_count, pulse_count = spectrum.shape
    mask = band.to_rising_order(mask.expand(spectrum.shape))
    in_band = band.get_signal_slice(cell_count)
    taper = (
        estimate_receiver_taper(band.to_rising_order(spectrum)[in_band])
        if mask.any(dim=1).all()
        else None
    )
    range_weights = None
    if ungated_cell_count is not None:
        window_count = count_modeled_cells(cell_count, ungated_cell_count)
        leading_count = window_count // 2 - cell_count // 2
        padding = leading_count, window_count - cell_count - leading_count
        spectrum = expand_range(functional.pad(compress_range(spectrum), (0, 0, *padding)))
        range_weights = torch.fft.ifftshift(
            functional.pad(spectrum.real.new_ones(cell_count), padding)
        )
        mask, in_band = mask.any(dim=0).expand(spectrum.shape), band.get_signal_slice(window_count)
    spectrum = band.to_rising_order(spectrum)
    gains = torch.zeros_like(spectrum.real[:, 0])
    gains[in_band] = 1
    if taper is not None:
        size = in_band.stop - in_band.start
        resampled_taper = functional.interpolate(taper[None, None], size, mode="linear")[0, 0]
        gains[in_band] = resampled_taper.clamp_min(1e-6)
    divisors = (gains > 0).to(gains)
    if range_weights is None:
        spectrum, mask = _remove_taper(spectrum, mask, gains[:, None])
        divisors, gains = gains, mask.any(dim=1).to(gains)
    if mask.any(dim=0).all():
        spectrum, mask = _remove_taper(spectrum, mask, _find_pulse_taper(spectrum))
    pulse_indices = mask.any(dim=0).nonzero()[:, 0]
    values, mask = (array[:, pulse_indices].T.contiguous() for array in (spectrum, mask))
    pulse_weights = gains.new_ones(len(pulse_indices))
    return values, Grid(
        mask, pulse_indices, pulse_count, divisors, gains, pulse_weights, range_weights
    )


def count_modeled_cells(cell_count: int, ungated_cell_count: int | None) -> int:
    """Return the number of range cells on which the centers of a gate of `cell_count` are modeled.

    `ungated_cell_count` is the number before the gate, or None without one.
    """
    return min(ungated_cell_count or cell_count, _MAX_WINDOW_GATES * cell_count)


def _find_pulse_taper(spectrum: Tensor) -> Tensor:
    """The weights of an image former that tapered the pulses and padded them with zeros."""
    pulse_count, weights = spectrum.shape[1], torch.zeros_like(spectrum.real[0])
    all_received = torch.ones(1, len(spectrum), dtype=torch.bool, device=spectrum.device)
    inside = Band.from_spectrum(spectrum.T, all_received, "rising").get_signal_slice(pulse_count)
    taper = estimate_receiver_taper(spectrum.T[inside])
    weights[inside] = (1 if taper is None else taper) * pulse_count / (inside.stop - inside.start)
    return weights


def _remove_taper(spectrum: Tensor, mask: Tensor, taper: Tensor) -> tuple[Tensor, Tensor]:
    mask = mask & (taper > _MIN_TAPER * taper.max())
    return torch.where(mask, spectrum / taper, 0), mask
