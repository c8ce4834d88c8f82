"""The state that the stages of imaging pass on: preprocessing, motion compensation, the image."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from isarlab.physics.aperture import Aperture
from isarlab.physics.band import Band
from isarlab.physics.radar import Radar
from isarlab.signal.power import compute_energy


@dataclass(frozen=True)
class ArrayFormat:
    """The form of the caller's echo, in which the arrays of the result are returned."""

    is_tensor: bool
    is_stack: bool
    device: torch.device


@dataclass(frozen=True)
class EchoState:
    """A stack of echoes and everything that is known about it. A step returns a changed copy.

    Attributes:
        echo: complex64 (batch, range, pulses), in units of `scale`; missing samples are zero.
        aperture: the mask and domain of `echo`, and the image's grid.
        scale: (batch, 1, 1); `echo * scale` is in the caller's units.
        array_format: the array type, batch axis and device of the caller's echo.
        recorded_shape: (range, pulses) before polar format, which enlarges `aperture.shape`.
        first_cell: the range of the echo's first cell, in cells from range 0.
        gain: the image's peak for a scatterer of amplitude 1 in the caller's samples.
        jammed_pulses: bool (batch, pulses), true where interference was removed.
        jammed_frequencies: bool (batch, range), likewise.
        shift: (batch, recorded pulses), the range cells that alignment removed.
        phase: (batch, recorded pulses), the radians that autofocus removed.
        has_channels: the items are channels of one recording, and share every estimate.
        is_range_sampled: the caller's samples were range profiles, which may be oversampled.
        pulse_roll: the pulses by which the echo of a formed image was rolled into time order.
        clipped_fraction: the fraction of the real and imaginary parts at the receiver's limit.
        ungated_cell_count: the range cells before the range gate, if that removed any.
        radar: once `band` is estimated, it has any sample rate that the spectrum shows.
        specified_band_order: the order of the frequency samples, if the caller specified it.
        band: None until `estimate_band` has run.
        applied: the names of the cleaning and motion steps that any item took.
        rotation_rad: float64 (batch,), the specified or estimated rotation angle; NaN where the
            echo does not show it, and None if it was neither specified nor estimated.
        rotation_std_rad, rate_change: like `rotation_rad`, for an estimated rotation: its standard
            error, and the rate at the last pulse minus that at the first, over the mean rate.
        unresampled: the state before keystone and manoeuvre, if either was applied.
        motion_cache: intermediate results that the rotation estimate reuses. Only
            `motion.pipeline` reads them.
    """

    echo: Tensor
    aperture: Aperture
    scale: Tensor
    array_format: ArrayFormat
    recorded_shape: tuple[int, int]
    first_cell: int
    gain: float
    jammed_pulses: Tensor
    jammed_frequencies: Tensor
    shift: Tensor
    phase: Tensor
    has_channels: bool = False
    is_range_sampled: bool = False
    pulse_roll: int = 0
    clipped_fraction: float = 0
    ungated_cell_count: int | None = None
    radar: Radar | None = None
    specified_band_order: str | None = None
    band: Band | None = None
    applied: tuple[str, ...] = ()
    rotation_rad: Tensor | None = None
    rotation_std_rad: Tensor | None = None
    rate_change: Tensor | None = None
    unresampled: "EchoState | None" = field(default=None, repr=False)
    motion_cache: tuple[Any, ...] = field(default=(), repr=False)

    @classmethod
    def from_echo(
        cls, echo: Tensor, aperture: Aperture, scale: Tensor, array_format: ArrayFormat
    ) -> "EchoState":
        """The state before any step, for the values that `prepare_echo` returns."""
        cell_count, pulse_count = aperture.shape
        summed_count = pulse_count * (cell_count if aperture.domain == "frequency" else 1)
        return cls(
            echo,
            aperture,
            scale,
            array_format,
            recorded_shape=aperture.shape,
            first_cell=-(cell_count // 2),
            gain=math.sqrt(summed_count),
            jammed_pulses=aperture.mask.new_zeros(len(echo), pulse_count),
            jammed_frequencies=aperture.mask.new_zeros(len(echo), cell_count),
            shift=torch.zeros_like(echo[:, 0].real),
            phase=torch.zeros_like(echo[:, 0].real),
            is_range_sampled=aperture.domain == "range",
        )

    @property
    def band_order(self) -> str | None:
        """The order of the frequency samples, if it was specified or the data has shown it."""
        if self.band is None:
            return self.specified_band_order
        return self.band.order if self.band.is_order_known else None

    @property
    def is_centered(self) -> bool:
        """Whether range 0 is the middle cell, as it is without a range gate."""
        return self.first_cell == -(self.recorded_shape[0] // 2)

    @property
    def is_compensated(self) -> bool:
        """Whether each pulse has been given a phase or a shift of its own."""
        return bool(self.phase.any() or self.shift.any())

    def select_strongest_item(self) -> "EchoState":
        """The item with the most energy in the caller's units, as a stack of one. It has no
        `unresampled` state and no `motion_cache`."""
        if len(self.echo) == 1:
            return replace(self, unresampled=None, motion_cache=())
        norms = compute_energy(self.echo.flatten(1)).sqrt() * self.scale.flatten().double()
        index = int(norms.argmax())
        tensors: dict[str, Any] = {
            name: values[index : index + 1]
            for name, values in vars(self).items()
            if isinstance(values, Tensor)
        }
        aperture = self.aperture.select(torch.tensor([index], device=self.echo.device))
        return replace(self, **tensors, aperture=aperture, unresampled=None, motion_cache=())
