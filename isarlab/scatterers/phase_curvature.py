"""The curvature of the phase history of each prominent peak, measured from its local sharpness.

With τ from −1 to 1, a peak's phase is κ τ² + c₃ P₃(τ) + c₄ P₄(τ) beyond a line. Every peak is
searched by itself, so peaks that disagree cannot be pulled onto one common solution.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from isarlab.motion.range_cells import find_strongest_cells
from isarlab.scatterers.noise import estimate_row_noise
from isarlab.signal.peaks import interpolate_peak
from isarlab.signal.phasors import make_phasor
from isarlab.signal.power import compute_power

# Work limit: the strongest range cells, which are searched for peaks.
_MAX_ROWS = 96
# Work limit: the highest peaks, which are measured.
_MAX_PEAKS = 96
# In range cells: the half-width of one peak's neighborhood, the main lobe of a Hamming window.
_RANGE_RADIUS = 1
# In Doppler cells: the half-width that holds the defocus of `_MAX_PHASE_RAD`.
_DOPPLER_RADIUS = 6
# The largest |κ| that is searched.
_MAX_PHASE_RAD = 8
# A step loses at most 0.2 dB of a peak, and a parabola interpolates between steps.
_PHASE_STEP_RAD = 1
# A tone that is off by half of this leaves −25 dB of a point.
_FINE_STEP_CELLS = 1 / 16
# As a fraction of the highest peak's power. Weaker peaks may be the range window's sidelobes.
_MIN_PEAK_POWER = 1e-3


@dataclass(frozen=True)
class Peaks:
    """Every field has one value for each peak.

    Attributes:
        rows: the range cell's index.
        ranges, dopplers: in cells, unwrapped so that the target is contiguous.
        coefficients: (3, peaks), κ, c₃ and c₄ in radians.
        variances: the coefficients' relative variances: the power around the peak over its own.
    """

    rows: Tensor
    ranges: Tensor
    dopplers: Tensor
    coefficients: Tensor
    variances: Tensor


def measure_peaks(profiles: Tensor, min_snr: float) -> Peaks:
    """Find the prominent peaks of the image, and measure the phase coefficients of each.

    Args:
        profiles: complex (range cells, pulses), nearly focused and windowed against range
            sidelobes.
        min_snr: the power that a peak needs, over the noise power in its range cell of the image.
    """
    pulse_count, device = profiles.shape[1], profiles.device
    time = torch.linspace(-1, 1, pulse_count, device=device)
    phases = torch.arange(-_MAX_PHASE_RAD, _MAX_PHASE_RAD + 1, _PHASE_STEP_RAD, device=device)
    rows, columns, offsets = _find_peaks(
        profiles, make_phasor(-phases[::2, None] * time**2), min_snr
    )
    # Each peak is moved to zero Doppler, where a few cells are one matrix product.
    signals = profiles[rows] * make_phasor(
        -math.pi
        / pulse_count
        * (columns[:, None] * torch.arange(pulse_count, device=device) % (2 * pulse_count))
    )
    cells = torch.arange(-4 * _DOPPLER_RADIUS, 4 * _DOPPLER_RADIUS + 1, device=device) / 2
    transform = make_phasor(-math.pi * time[:, None] * cells)
    window = (math.pi / 4 * cells / _DOPPLER_RADIUS).cos().square()

    def measure_coefficients(signals: Tensor, shape: Tensor, phases: Tensor) -> Tensor:
        levels = compute_power(
            (signals[:, None] * make_phasor(-phases[:, None] * shape)) @ transform
        )
        floor = levels.mean(dim=(1, 2), keepdim=True) + 1e-30
        return _interpolate_maxima((levels * (levels / floor).log1p()) @ window, phases)

    curvatures = measure_coefficients(signals, time**2, phases)
    signals = signals * make_phasor(-curvatures[:, None] * time**2)
    higher_orders = [
        measure_coefficients(signals, torch.special.legendre_polynomial_p(time, order), phases / 2)
        for order in (3, 4)
    ]
    # The residual of an ideal point at the peak, inside the window, is noise or neighbors.
    fine_cells = torch.arange(-_DOPPLER_RADIUS, _DOPPLER_RADIUS, _FINE_STEP_CELLS, device=device)
    tones = make_phasor(-math.pi * time[:, None] * fine_cells) / pulse_count
    amplitudes = signals @ tones
    fine_indices = compute_power(amplitudes).argmax(dim=1)
    amplitudes = amplitudes.gather(1, fine_indices[:, None]) * pulse_count
    residual = (signals - amplitudes * tones.mH[fine_indices]) @ transform
    variances = compute_power(residual) @ window / compute_power(amplitudes[:, 0])
    fields = (
        _unwrap_positions(rows + offsets, len(profiles)),
        _unwrap_positions(columns / 2 + fine_cells[fine_indices], pulse_count),
        torch.stack([curvatures, *higher_orders]),
        variances,
    )
    # A peak with less power than its surroundings is speckle, whose curvature is arbitrary.
    is_point = variances < 1
    return Peaks(rows[is_point], *(field[..., is_point].double() for field in fields))


def _unwrap_positions(positions: Tensor, period: int) -> Tensor:
    """Circular positions, cut at the widest gap between them."""
    if not len(positions):
        return positions
    ordered = (positions % period).sort().values
    last = ordered[ordered.diff(append=ordered[:1] + period).argmax()]
    return torch.where(positions % period > last, positions % period - period, positions % period)


def _find_peaks(profiles: Tensor, chirps: Tensor, min_snr: float) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, half-cell Doppler indices and fractional range offsets of the local maxima of the
    image, with each pixel at its best chirp."""
    pulse_count, rows = profiles.shape[1], find_strongest_cells(profiles, _MAX_ROWS)
    powers = profiles.real.new_zeros(len(profiles), 2 * pulse_count)
    for chirp in chirps:
        powers[rows] = torch.maximum(
            powers[rows], compute_power(torch.fft.fft(profiles[rows] * chirp, 2 * pulse_count))
        )
    radii = _RANGE_RADIUS, min(2 * _DOPPLER_RADIUS, pulse_count)
    maxima = functional.pad(powers[None], (radii[1], radii[1], radii[0], radii[0]), mode="circular")
    for kernel in ((2 * radii[0] + 1, 1), (1, 2 * radii[1] + 1)):
        maxima = functional.max_pool2d(maxima, kernel, 1)
    noise = estimate_row_noise(compute_power(torch.fft.fft(profiles)), pulse_count)[:, None]
    is_peak = (powers == maxima[0]) & (
        powers > (min_snr * noise).clamp_min(_MIN_PEAK_POWER * powers.max())
    )
    rows, columns = is_peak.nonzero()[powers[is_peak].argsort(descending=True)[:_MAX_PEAKS]].T
    steps = torch.arange(-1, 2, device=rows.device)
    range_powers = powers[(rows[:, None] + steps) % len(powers), columns[:, None]]
    return rows, columns, (range_powers * steps).sum(dim=1) / range_powers.sum(dim=1)


def _interpolate_maxima(curves: Tensor, coordinates: Tensor) -> Tensor:
    """Where each row of `curves` is highest, by a parabola through three samples."""
    indices = curves[:, 1:-1].argmax(dim=1, keepdim=True)
    before, peak, after = curves.gather(1, indices + torch.arange(3, device=curves.device)).T
    offsets = interpolate_peak(before, peak, after)
    return coordinates[indices[:, 0] + 1] + offsets * (coordinates[1] - coordinates[0])
