"""The motion steps of one recording, whose channels share every step."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from isarlab.errors import InputError
from isarlab.models.estimate import Imager
from isarlab.motion.alignment import estimate_alignment
from isarlab.motion.autofocus.methods import estimate_phase_error
from isarlab.motion.focus_metric import Focus, measure_focus
from isarlab.motion.frame_overlap import FrameOverlap
from isarlab.motion.keystone import Keystone, fit_keystone
from isarlab.motion.polar_format import compute_polar_grid
from isarlab.motion.quadratic_phase import QuadraticPhase, fit_quadratic_phase
from isarlab.physics.aperture import Aperture
from isarlab.physics.band import Band
from isarlab.physics.radar import Radar
from isarlab.signal.detection import detect_target
from isarlab.signal.fourier import compress_range, expand_range
from isarlab.signal.phasors import remove_phase, wrap_phase
from isarlab.signal.resampling import resample_full_band, resample_mask

# A requested step that raises `Focus.area` by more is reverted. It is about the resampling error.
_MAX_LOSS_DB = 0.1


@dataclass(frozen=True)
class CompensationState:
    """One recording during motion compensation. A step returns a changed copy, and each copy
    caches what has been measured on it.

    Attributes:
        echo: complex (channels, range, pulses), under the one mask of `aperture`.
        channel_weights: (channels,), the weights of the sum from which every step is estimated.
        model: fills the gaps for the steps that read between pulses.
        shift, phase: (pulses,), the range cells and the radians removed from each pulse.
        applied: the names of the steps so far.
        unresampled: the state before its first resampling, whose phase shows the rotation.
        precomputed_spectrum: `filled_spectrum`, if a step has computed it.
        chirp: the result of `fit_quadratic_phase`, if it was removed from a keystoned echo.
        overlap: the pulses shared with the previous frame, in a frame sequence.
    """

    echo: Tensor
    aperture: Aperture
    channel_weights: Tensor
    model: Imager
    band: Band
    radar: Radar | None
    shift: Tensor
    phase: Tensor
    applied: tuple[str, ...] = ()
    unresampled: "CompensationState | None" = field(default=None, repr=False)
    precomputed_spectrum: Tensor | None = None
    chirp: QuadraticPhase | None = None
    overlap: FrameOverlap | None = None

    def combine_channels(self, channels: Tensor) -> Tensor:
        """The weighted sum, (range, pulses), of (channels, range, pulses) values."""
        return (
            channels[0]
            if len(channels) == 1
            else torch.tensordot(self.channel_weights, channels, 1)
        )

    @cached_property
    def spectrum(self) -> Tensor:
        """The zero-filled frequency samples of the combined channels, (frequencies, pulses)."""
        return self.aperture.to_spectrum(self.combine_channels(self.echo))

    @cached_property
    def focus(self) -> Focus:
        """The focus of `filled_spectrum`, since resampling changes the sidelobes of any gaps."""
        shape = (self.unresampled or self).aperture.shape
        return measure_focus(
            self.band.to_rising_order(self.combine_channels(self.filled_spectrum)), math.prod(shape)
        )

    @cached_property
    def profiles(self) -> Tensor:
        """The zero-filled range profiles of the combined channels, (range, pulses)."""
        return self.aperture.to_profiles(self.combine_channels(self.echo))

    @property
    def displacements(self) -> Tensor:
        """The distance of each received pulse's shift from the median shift, in range cells."""
        shifts = self.shift[self.aperture.received_pulses[0]]
        return (shifts - shifts.median()).abs()

    @cached_property
    def has_target(self) -> bool:
        """Whether `detect_target` finds a target in `profiles`."""
        return detect_target(self.profiles, self.aperture.received_pulses[0], self.is_compensated)

    @property
    def is_compensated(self) -> bool:
        """Whether each pulse has been given a phase or a shift of its own."""
        return bool({"align", "autofocus"} & {*self.applied})

    @cached_property
    def filled_spectrum(self) -> Tensor:
        """The (channels, frequencies, pulses) samples, with the model's prediction in the gaps."""
        echo, aperture = self.echo, self.aperture
        if self.precomputed_spectrum is not None:
            return self.precomputed_spectrum
        if not aperture.mask.all():
            oversample = getattr(self.model, "oversample", 1)
            image = self.model(echo, replace(aperture, oversample=oversample)).image
            complete = replace(aperture, mask=torch.ones_like(aperture.mask), oversample=oversample)
            echo = torch.where(aperture.mask, echo, complete.forward(image))
        return aperture.to_spectrum(echo)

    @cached_property
    def keystone(self) -> Keystone:
        """The keystone transform that fits `filled_spectrum`."""
        return fit_keystone(self.combine_channels(self.filled_spectrum), self.radar, self.band)

    def record_step(self, step: str, echo: Tensor) -> "CompensationState":
        """This state with `echo`, the outcome of the step named `step`, on the same aperture."""
        return replace(self, echo=echo, applied=(*self.applied, step), precomputed_spectrum=None)

    def apply_alignment(self) -> "CompensationState":
        """Remove the range walk, and record it in `shift`."""
        ramp, shift = estimate_alignment(
            self.spectrum, self.aperture.received_pulses[0], self.band, self.overlap
        )
        echo = self.aperture.from_spectrum(self.aperture.to_spectrum(self.echo) * ramp)
        return replace(self.record_step("align", echo), shift=shift)

    def apply_autofocus(self, method: str) -> "CompensationState":
        """Remove the phase error that the autofocus `method` finds, and record it in `phase`."""
        overlap, to_profiles = self.overlap, self.aperture.to_profiles
        known_phase = (
            None if overlap is None else overlap.estimate_removed_phase(to_profiles(self.echo))
        )
        phase = estimate_phase_error(
            self.model, self.combine_channels(self.echo)[None], self.aperture, method, known_phase
        )[0]
        if overlap is not None:
            phase = phase + overlap.estimate_doppler_ramp(
                to_profiles(remove_phase(self.echo, phase))
            )
            phase = wrap_phase(phase) * self.aperture.received_pulses[0]
        return replace(self.record_step("autofocus", remove_phase(self.echo, phase)), phase=phase)

    def apply_keystone(self) -> "CompensationState":
        """Remove the migration through range cells. The result is in the frequency domain."""
        return self._resample_echo(
            "keystone", None, self.keystone.compute_pulse_indices(self.aperture.shape[1])
        )

    def remove_quadratic_phase(self) -> "CompensationState":
        """The manoeuvre step: resample to a uniform rotation, and remove the quadratic phase."""
        chirp = fit_quadratic_phase(compress_range(self.combine_channels(self.filled_spectrum)))
        uniform = self._resample_echo(
            "manoeuvre", None, chirp.compute_pulse_indices(self.aperture.shape[1])
        )
        spectrum = expand_range(chirp.remove_from(compress_range(uniform.filled_spectrum)))
        keystoned_chirp = chirp if "keystone" in self.applied else None
        return replace(
            uniform,
            echo=uniform.aperture.apply_mask(spectrum),
            precomputed_spectrum=spectrum,
            chirp=keystoned_chirp,
        )

    def apply_polar_format(self, rotation_rad: float) -> "CompensationState":
        """Resample to a larger rectangular grid of rising frequencies, for a rotation through
        `rotation_rad`. The state must have a radar."""
        assert self.radar is not None
        if math.isnan(self.radar.range_cell_m):
            raise InputError("polar needs sample_rate_hz, which these range profiles do not show")
        mask = self.band.to_rising_order(self.aperture.mask.expand(1, *self.aperture.shape))
        aperture = Aperture(mask, self.aperture.shape, "frequency", self.aperture.oversample)
        rows, columns = (
            index.to(mask.device)
            for index in compute_polar_grid(aperture.shape, self.radar, rotation_rad)
        )
        # The larger grid would raise every peak.
        spectrum = self.band.to_rising_order(self.filled_spectrum) * math.sqrt(
            mask.numel() / rows.numel()
        )
        rising = replace(
            self, aperture=aperture, precomputed_spectrum=spectrum, band=Band(is_order_known=True)
        )
        return rising._resample_echo("polar", rows, columns)

    def revert_if_degraded(self, before: "CompensationState") -> "CompensationState":
        """This state, or `before` as frequency samples if that is clearly sharper."""
        is_degraded = before.focus.compute_gain_db(self.focus) > _MAX_LOSS_DB
        return before.convert_to_frequencies() if is_degraded else self

    def convert_to_frequencies(self) -> "CompensationState":
        """This state with its echo in the frequency domain."""
        return replace(
            self,
            echo=self.aperture.to_spectrum(self.echo),
            aperture=replace(self.aperture, domain="frequency"),
        )

    def _resample_echo(
        self, step: str, rows: Tensor | None, columns: Tensor
    ) -> "CompensationState":
        """Resample at fractional `rows` and `columns`, as `resample_full_band` does, and record
        `step`. A new sample is marked as received if the nearest source sample was."""
        spectrum = torch.stack(
            [resample_full_band(channel, rows, columns) for channel in self.filled_spectrum]
        )
        mask = resample_mask(self.aperture.mask[0].expand(self.aperture.shape), rows, columns)
        aperture = Aperture(
            mask[None], (len(mask), mask.shape[1]), "frequency", self.aperture.oversample
        )
        resampled = self.record_step(step, aperture.apply_mask(spectrum))
        return replace(
            resampled,
            aperture=aperture,
            precomputed_spectrum=spectrum,
            unresampled=self.unresampled or self,
        )
