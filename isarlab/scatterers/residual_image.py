"""The focused image of a fit's residual: its peaks, and the level around each position."""

import math
from functools import cached_property

import torch
from torch import Tensor

from isarlab.physics.gaps import GapStructure
from isarlab.scatterers.fit import Fit
from isarlab.scatterers.noise import (
    estimate_noise_levels,
    estimate_row_noise,
    select_levels_above_floor,
    smooth_levels,
)
from isarlab.signal.convolution import convolve_circularly
from isarlab.signal.peaks import interpolate_peak
from isarlab.signal.phasors import make_phasor
from isarlab.signal.power import compute_power
from isarlab.signal.resampling import resample_full_band

# Half-widths, in range and Doppler cells, of the window whose mean power is the local level.
_WINDOW_HALF_WIDTHS = (2, 4)
WINDOW_CELL_COUNT = math.prod(2 * half_width + 1 for half_width in _WINDOW_HALF_WIDTHS)
# Samples at the two ends of an axis, with a standard deviation above that of a uniform one (0.29),
# give narrow lobes of nearly equal height, which need the finer grid.
_WIDE_APERTURE_STD = 0.32
# Pixels for each resolution cell, along an ordinary axis and along such a wide one.
_OVERSAMPLING = 2
_WIDE_APERTURE_OVERSAMPLING = 8
# As a fraction of the echo's mean power: the residual that single precision leaves.
_ROUNDING_POWER = 1e-9
# The energy inside a range gate of a point ten cells outside it, over that of a point inside it.
_MIN_GATED_ENERGY = 0.01


class ResidualImage:
    """The matched-filter image of a fit's residual.

    A `positions` argument is (n, 2), R and D in cells, and gives an (n,) result unless stated.

    Attributes:
        gains: by how much one more ideal point would lower the fit's cost, on an oversampled
            (range, Doppler) grid in FFT order. For noise it is exponentially distributed about the
            noise power.
        oversampling: pixels for each cell, along range and Doppler.
    """

    def __init__(self, fit: Fit) -> None:
        grid = self.grid = fit.grid
        self.oversampling = [
            _WIDE_APERTURE_OVERSAMPLING
            if axis.std(correction=0) > _WIDE_APERTURE_STD
            else _OVERSAMPLING
            for axis in (grid.frequencies[grid.frequency_gains > 0], grid.times)
        ]
        self._rounding_power = _ROUNDING_POWER * float(compute_power(fit.values).mean()) + 1e-30
        self.gains = compute_power(self._focus_residual(fit)) / self._compute_energies()[:, None]

    @cached_property
    def row_noise(self) -> Tensor:
        """The noise power in each range cell, in FFT order."""
        return self._extend_rows(estimate_row_noise(self._gated_cells, len(self.grid.times)))

    @cached_property
    def _row_floor(self) -> Tensor:
        return self._extend_rows(smooth_levels(estimate_noise_levels(self._gated_cells)))

    @cached_property
    def noise_power(self) -> float:
        """The noise power of the median range cell inside the gate."""
        return float(self.row_noise[self.grid.is_in_gate].median())

    def get_row_noise(self, positions: Tensor) -> Tensor:
        """Return the higher noise power of the two range cells nearest to each position."""
        return _get_nearest_maxima(self.row_noise, positions)

    def get_row_floor(self, positions: Tensor) -> Tensor:
        """Return `get_row_noise` without the rises that are confined to a few range cells."""
        return _get_nearest_maxima(self._row_floor, positions)

    def compute_row_means(self, positions: Tensor) -> Tensor:
        """Return the mean gain in the range cell of each position."""
        rows = (positions[:, 0] * self.oversampling[0]).round().long() % len(self.gains)
        return self.gains.mean(dim=1)[rows]

    def compute_local_means(self, positions: Tensor) -> Tensor:
        """Return the mean gain in a window of `WINDOW_CELL_COUNT` cells about each position."""
        return self.get_windows(positions, _WINDOW_HALF_WIDTHS).mean(dim=(1, 2))

    def compute_local_noise(self, positions: Tensor) -> Tensor:
        """Return the noise power, or the local mean gain where that is significantly higher."""
        sample_count = WINDOW_CELL_COUNT * self.grid.sample_count / math.prod(self.grid.shape)
        return select_levels_above_floor(
            self.get_row_noise(positions), self.compute_local_means(positions), sample_count
        )

    def get_windows(self, positions: Tensor, half_widths: tuple[float, float]) -> Tensor:
        """Return the gains within `half_widths` range and Doppler cells of each position: (n, rows,
        columns)."""
        rows, columns = (
            (
                (positions[:, axis, None] * factor).round().long()
                + torch.arange(
                    -int(width * factor), int(width * factor) + 1, device=positions.device
                )
            )
            % self.gains.shape[axis]
            for axis, (width, factor) in enumerate(zip(half_widths, self.oversampling, strict=True))
        )
        return self.gains[rows[:, :, None], columns[:, None]]

    def find_peaks(
        self, min_gain: float, max_count: int, gaps: GapStructure
    ) -> tuple[Tensor, Tensor]:
        """Return the (peaks, 2) positions and the gains of the local maxima, highest first.

        At most `max_count` are returned, all above `min_gain`. Of the identical copies that
        decimated samples give, by `gaps.copies`, the one nearest zero is returned.
        """
        indices = (self.gains > min_gain).nonzero()
        sizes = indices.new_tensor(self.gains.shape)
        indices = (indices + sizes // 2) % sizes - sizes // 2
        indices = indices[(2 * indices.abs() * indices.new_tensor(gaps.copies) <= sizes).all(dim=1)]
        steps = indices.new_tensor([(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)])
        moduli = self.gains[*((indices + steps[:, None]) % sizes).unbind(2)].sqrt()
        heights = torch.where(moduli[4] >= moduli.amax(dim=0), moduli[4], 0)
        order = heights.argsort(descending=True)[: min(int(heights.count_nonzero()), max_count)]
        before, peak, after = moduli[[1, 3]][:, order], heights[order], moduli[[7, 5]][:, order]
        offsets = interpolate_peak(before, peak, after)
        return (indices[order] + offsets.T) / indices.new_tensor(self.oversampling), peak.square()

    @cached_property
    def _gated_cells(self) -> Tensor:
        """One gain for each resolution cell inside the range gate, in order of range."""
        cells = self.gains[:: self.oversampling[0], :: self.oversampling[1]]
        return torch.fft.fftshift(cells, dim=0)[torch.fft.fftshift(self.grid.is_in_gate)]

    def _extend_rows(self, levels: Tensor) -> Tensor:
        """From the gate's range cells to all of them, in FFT order."""
        nearest = (torch.fft.fftshift(self.grid.is_in_gate).cumsum(0) - 1).clamp_min(0)
        return torch.fft.ifftshift(levels[nearest]) + self._rounding_power

    def _focus_residual(self, fit: Fit) -> Tensor:
        """The correlation with an ideal point's echo, by a keystone and two FFTs."""
        grid, (cell_count, pulse_count) = self.grid, self.grid.shape
        bandwidth, curvature, warp, common, drift = fit.centers.motion.tolist()
        p = grid.frequencies.float()[:, None]
        u = (torch.arange(pulse_count, device=p.device) - pulse_count // 2) / pulse_count
        echo = fit.values.new_zeros(grid.shape)
        echo[:, grid.pulse_indices] = (grid.weight_samples(fit.residual) * grid.gains).T
        if common or drift:
            echo *= make_phasor(-math.tau * (common * u**2 + drift * p * u))
        if bandwidth or warp:
            q = u / (1 + bandwidth * p)
            times = 2 * q / (1 + (1 + 4 * warp * q).clamp_min(0).sqrt())
            echo = resample_full_band(echo, None, times * pulse_count + pulse_count // 2)
        profiles = torch.fft.ifft(echo, self.oversampling[0] * cell_count, dim=0, norm="forward")
        if curvature:
            ranges = torch.fft.fftfreq(len(profiles), 1 / cell_count, device=p.device)[:, None]
            profiles *= make_phasor(-math.tau * curvature * ranges * u**2)
        return torch.fft.fft(profiles, self.oversampling[1] * pulse_count)

    def _compute_energies(self) -> Tensor:
        """The weighted energy of a unit point's echo at each oversampled range."""
        grid, factor = self.grid, self.oversampling[0]
        row_count = factor * len(grid.gains)
        response = compute_power(torch.fft.ifft(grid.frequency_gains, row_count, norm="forward"))
        weights = torch.zeros_like(response)
        weights[::factor] = 1 if grid.range_weights is None else grid.range_weights
        energies = convolve_circularly(weights, response)
        energies *= grid.time_weights.sum() / len(grid.gains)
        if not grid.is_in_gate.all():
            # A point on a cell outside the gate has no sidelobes in it.
            minimum = _MIN_GATED_ENERGY * energies[::factor][grid.is_in_gate].min()
            energies[energies < minimum] = math.inf
        return energies.float()


def _get_nearest_maxima(levels: Tensor, positions: Tensor) -> Tensor:
    below = positions[:, 0].floor().long()
    return levels[torch.stack([below, below + 1]) % len(levels)].amax(dim=0)
