"""Echoes of point scatterers on a turntable, computed from exact distances."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from isarlab.physics.radar import LIGHT_SPEED, Radar
from isarlab.signal.phasors import convert_cycles_to_radians, make_phasor

REFERENCE_SIDE_LENGTH = 256
"""Samples along each axis of the ADnDEQ paper's echoes. Target lengths and rotation rates are
specified for this size, and scaled for any other."""


@dataclass(frozen=True)
class Turntable:
    """A dechirping radar and a target that rotates about z. The defaults are the ADnDEQ paper's.

    `positions` is always (scatterers, 3), in meters at mid-aperture: x is cross-range, and y points
    away from the radar. The range index increases with y, and the Doppler index with x.

    Attributes:
        distance_m: from the antenna to the rotation axis.
        shape: (frequencies, pulses) of the echo.
    """

    radar: Radar = Radar(carrier_hz=9e9, bandwidth_hz=400e6, prf_hz=100.0)  # noqa: RUF009 (frozen)
    pulse_width_s: float = 25.6e-6
    rotation_rad_s: float = 0.02
    distance_m: float = 5000.0
    shape: tuple[int, int] = (REFERENCE_SIDE_LENGTH, REFERENCE_SIDE_LENGTH)

    @property
    def prf_hz(self) -> float:
        return self.radar.require_prf_hz("a simulated rotation in rad/s")

    @property
    def total_rotation_rad(self) -> float:
        """The angle through which the target rotates during the aperture."""
        return self.rotation_rad_s * self.shape[1] / self.prf_hz

    @property
    def cross_range_cell_m(self) -> float:
        return self.radar.wavelength_m / (2 * self.total_rotation_rad)

    @property
    def frequencies_hz(self) -> Tensor:
        """The rising frequency axis, float64, with the carrier at index n // 2."""
        index = torch.arange(self.shape[0], dtype=torch.float64) - self.shape[0] // 2
        return self.radar.carrier_hz + index * self.radar.bandwidth_hz / self.shape[0]

    def simulate_echo(self, positions: Tensor, amplitudes: Tensor) -> Tensor:
        """Return the complete, noise-free echo: complex64, (frequencies, pulses).

            y(f, t) = Σ a · exp(−j4π f ΔR(t) / c + j4π K ΔR(t)² / c²) / √(frequencies · pulses)

        K is the chirp rate. `amplitudes` is (scatterers,), or (pulses, scatterers) if they
        fluctuate. A scatterer that stays in one resolution cell peaks at |a| in the image.
        """
        frequency_count, pulse_count = self.shape
        offsets_m = self.compute_range_offsets(positions)
        rows = [
            (self.compute_unit_echoes(offsets_m, frequency_hz) * amplitudes).sum(dim=1)
            for frequency_hz in self.frequencies_hz.tolist()
        ]
        return torch.stack(rows).to(torch.complex64) / math.sqrt(frequency_count * pulse_count)

    def compute_range_offsets(self, positions: Tensor) -> Tensor:
        """Return ΔR, each scatterer's distance minus `distance_m`: float64 meters, of shape
        (pulses, scatterers)."""
        pulse_count = self.shape[1]
        times_s = (torch.arange(pulse_count, dtype=torch.float64) - pulse_count // 2) / self.prf_hz
        x, y, z = positions.double().unbind(1)
        angle = self.rotation_rad_s * times_s[:, None]
        cross_range = x * angle.cos() + y * angle.sin()
        down_range = self.distance_m + (y * angle.cos() - x * angle.sin())
        distance = (down_range.square() + cross_range.square() + z.square()).sqrt()
        return distance - self.distance_m

    def compute_unit_echoes(self, offsets_m: Tensor, frequency_hz: float) -> Tensor:
        """Return the dechirped echo of a unit scatterer at each range offset in `offsets_m`,
        including the residual video phase: complex64, of the same shape."""
        delay_s = 2 * offsets_m / LIGHT_SPEED
        chirp_rate = self.radar.bandwidth_hz / self.pulse_width_s
        cycles = chirp_rate * delay_s.square() / 2 - frequency_hz * delay_s
        return make_phasor(convert_cycles_to_radians(cycles))

    def compute_center_sample(self, positions: Tensor) -> Tensor:
        """Return each unit scatterer's phasor at the carrier and mid-aperture, (scatterers,)."""
        offsets_m = replace(self, shape=(1, 1)).compute_range_offsets(positions)[0]
        return self.compute_unit_echoes(offsets_m, self.radar.carrier_hz)

    def compute_cell_offsets(self, positions: Tensor) -> Tensor:
        """Return each scatterer's (range, Doppler) offset from the image center, in resolution
        cells: (scatterers, 2)."""
        return torch.stack(
            [positions[:, 1] / self.radar.range_cell_m, positions[:, 0] / self.cross_range_cell_m],
            dim=1,
        )
