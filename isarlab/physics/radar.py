"""Radar parameters."""

import math
from dataclasses import dataclass

from isarlab.errors import InputError, require_number

# In vacuum, m/s.
LIGHT_SPEED = 299_792_458.0


@dataclass(frozen=True)
class Radar:
    """The parameters of a radar.

    Attributes:
        carrier_hz: the center frequency.
        bandwidth_hz: the bandwidth of the signal.
        prf_hz: the pulse repetition frequency. Doppler in hertz and the rotation rate need it, but
            axes in meters do not.
        sample_rate_hz: the rate of the range samples, if it is above the bandwidth.
        pulse_width_s: the duration of the chirp, for raw samples.
    """

    carrier_hz: float
    bandwidth_hz: float
    prf_hz: float | None = None
    sample_rate_hz: float | None = None
    pulse_width_s: float | None = None

    def __post_init__(self) -> None:
        for name in ("carrier_hz", "bandwidth_hz"):
            require_number(name, getattr(self, name), exclude_minimum=True)
        if self.sample_rate_hz is not None:
            require_number("sample_rate_hz", self.sample_rate_hz, minimum=self.bandwidth_hz)
        for name in ("prf_hz", "pulse_width_s"):
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name), exclude_minimum=True)

    def require_prf_hz(self, purpose: str) -> float:
        """Return `prf_hz`, or raise an `InputError` that says that `purpose` needs it."""
        if self.prf_hz is None:
            raise InputError(f"prf_hz=None is not allowed: {purpose} needs the radar's PRF")
        return self.prf_hz

    @property
    def wavelength_m(self) -> float:
        """The wavelength at the carrier."""
        return LIGHT_SPEED / self.carrier_hz

    @property
    def span_hz(self) -> float:
        """The width of the band that the samples cover."""
        return self.sample_rate_hz or self.bandwidth_hz

    @property
    def range_cell_m(self) -> float:
        """The spacing of the range samples."""
        return LIGHT_SPEED / (2 * self.span_hz)


class UnscaledRadar(Radar):
    """A radar whose profiles may be oversampled by a factor that neither the user nor the data
    gives. Its range cell is NaN, and so is every length that follows from it."""

    @property
    def range_cell_m(self) -> float:
        return math.nan if self.sample_rate_hz is None else super().range_cell_m
