"""The second stage of imaging: motion compensation of a stack of echoes.

The stack is split into independent recordings. Each takes its steps as a `CompensationState`, and
the results are joined into one `EchoState` again.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from isarlab.errors import InputError, require_flag, require_integer, require_number
from isarlab.fast.precision import use_single_precision
from isarlab.models.estimate import Imager
from isarlab.motion.autofocus.methods import DEFAULT_METHOD, resolve_autofocus_method
from isarlab.motion.frame_overlap import MIN_OVERLAP_PULSE_COUNT, FrameOverlap
from isarlab.motion.state import CompensationState
from isarlab.motion.step_selection import select_steps
from isarlab.physics.band import Band
from isarlab.preprocessing.band_estimation import estimate_band
from isarlab.preprocessing.state import EchoState

MIN_MOTION_SIDE = 8  # range cells and pulses; half the taps of the resampling kernel


@dataclass(frozen=True, kw_only=True)
class MotionOptions:
    """The steps to apply. The fields are the arguments of `reconstruct` with the same names."""

    align: bool = False
    autofocus: bool | str = False
    keystone: bool = False
    polar: bool = False
    manoeuvre: bool = False
    auto: bool = False
    turn_rad: float | None = None

    def __post_init__(self) -> None:
        resolve_autofocus_method(self.autofocus)
        for name in ("align", "keystone", "polar", "manoeuvre", "auto"):
            require_flag(name, getattr(self, name))
        if self.turn_rad is not None:
            require_number("turn_rad", self.turn_rad, minimum=-math.tau, maximum=math.tau)
            if self.turn_rad == 0:
                raise InputError("turn_rad=0 is not allowed: cross-range needs a nonzero rotation")
        if self.auto and self.corrects_range:
            raise InputError(
                "auto chooses the motion steps: set it or align, keystone, manoeuvre and polar, "
                "not both"
            )
        if self.polar and self.turn_rad is None:
            raise InputError("polar needs turn_rad, and a radar with the carrier and the bandwidth")
        if self.polar and (self.keystone or self.manoeuvre):
            raise InputError("polar replaces keystone and manoeuvre: choose one")

    @property
    def corrects_range(self) -> bool:
        """Whether a step is requested that shifts or resamples the echo."""
        return self.align or self.keystone or self.polar or self.manoeuvre

    @property
    def corrects_translation(self) -> bool:
        """Whether a step may run that continues from the previous frame of a sequence."""
        return bool(self.align or self.autofocus or self.auto)


@use_single_precision()
@torch.no_grad()
def compensate_motion(
    state: EchoState,
    options: MotionOptions,
    model: Imager,
    *,
    previous_frame: tuple[EchoState, int] | None = None,
    needs_band: bool = False,
) -> EchoState:
    """Apply the motion steps of `options` to a state from `preprocess_echo`.

    Args:
        model: fills the gaps for the steps that read between pulses. It is a module on the echo's
            device and in evaluation mode, as from `imaging.resolve_model(name, state.echo.device)`.
        previous_frame: in a frame sequence, the compensated state of the frame before, and the
            number of pulses by which it began earlier. Its translation is continued.
        needs_band: estimate the band before the steps, even if none of them needs it.

    Returns:
        The state after the steps, whose `rotation_rad` is `options.turn_rad` if that is set.
    """
    if not callable(model):
        raise InputError(f"model={model!r} is not allowed: use a module, as from load_model")
    is_large_enough = min(state.aperture.shape) >= MIN_MOTION_SIDE
    if options.turn_rad is not None and state.radar is None:
        raise InputError("turn_rad needs a radar with the carrier and the bandwidth")
    if options.corrects_range and not is_large_enough:
        raise InputError(
            f"motion compensation needs {MIN_MOTION_SIDE} range cells and pulses or more, "
            f"but the echo is {state.aperture.shape}"
        )
    if options.polar and not state.is_centered:
        raise InputError("polar needs the rotation axis in the middle of the range gate")
    if options.turn_rad is not None:
        angles = torch.full((len(state.echo),), options.turn_rad, dtype=torch.float64)
        state = replace(state, rotation_rad=angles)

    overlap = None
    if previous_frame is not None and options.corrects_translation:
        overlap = _find_overlap(state, *previous_frame)
        if overlap is not None and state.band_order is None:
            state = replace(state, specified_band_order=previous_frame[0].band_order)
    is_automatic = options.auto and is_large_enough
    if needs_band or options.corrects_range or is_automatic or state.radar or state.band_order:
        state = estimate_band(state)
    method = resolve_autofocus_method(options.autofocus)
    if not (options.corrects_range or is_automatic or method):
        return state

    recordings = []
    for recording in _split_recordings(state, model, overlap):
        if is_automatic:
            # Polar format changes the image's size, which the items of a stack must share.
            allows_polar = len(recording.echo) == len(state.echo) and state.is_centered
            angle_rad = options.turn_rad if allows_polar else None
            recordings.append(select_steps(recording, angle_rad, method or DEFAULT_METHOD))
        else:
            recordings.append(_apply_requested_steps(recording, options, method))
    compensated = _join_recordings(state, recordings)
    if {"keystone", "manoeuvre"} & {*compensated.applied}:
        sources = [recording.unresampled or recording for recording in recordings]
        compensated = replace(compensated, unresampled=_join_recordings(state, sources))
    if state.radar is not None and options.turn_rad is None:
        compensated = replace(compensated, motion_cache=tuple(recordings))
    return compensated


def list_recordings(state: EchoState, model: Imager) -> list[CompensationState]:
    """The independent recordings of `state`: one for all its channels, or one for each item.

    They keep the intermediate results of `compensate_motion`, if the state has a radar and no
    rotation angle. `model` is as for that function.
    """
    return list(state.motion_cache or _split_recordings(state, model))


def _find_overlap(state: EchoState, previous: EchoState, step: int) -> FrameOverlap | None:
    """The pulses that `state` shares with a frame that began `step` pulses earlier, or None if
    they cannot register the two frames."""
    require_integer("the step in follows", step)
    item_count, cell_count, pulse_count = state.echo.shape
    if item_count > 1 and not state.has_channels:
        raise InputError(f"follows is for one recording, not a stack of {item_count}")
    source, shared = previous.unresampled or previous, slice(step, step + pulse_count)
    is_received = source.aperture.received_pulses[0, shared]
    if (
        source.echo.shape[:2] != (item_count, cell_count)
        or "polar" in previous.applied
        or is_received.sum() < MIN_OVERLAP_PULSE_COUNT
    ):
        return None
    profiles = source.aperture.to_profiles(source.echo[..., shared])
    return FrameOverlap(profiles, previous.shift[0, shared], is_received)


def _split_recordings(
    state: EchoState, model: Imager, overlap: FrameOverlap | None = None
) -> Iterator[CompensationState]:
    echo, aperture = state.echo, state.aperture
    if state.has_channels and (aperture.mask != aperture.mask[:1]).any():
        raise InputError("channels must share one mask, but the masks of the stack's items differ")
    channel_count = len(echo) if state.has_channels else 1
    for indices in torch.arange(len(echo), device=echo.device).split(channel_count):
        channels, zeros = echo[indices], torch.zeros_like(state.shift[0])
        yield CompensationState(
            echo=channels,
            aperture=aperture.select(indices[:1]),
            channel_weights=_compute_channel_weights(channels, state.scale[indices]),
            model=model,
            band=state.band or Band(),
            radar=state.radar,
            shift=zeros,
            phase=zeros,
            overlap=overlap,
        )


def _compute_channel_weights(channels: Tensor, scales: Tensor) -> Tensor:
    """The weights, (channels,), whose sum of the normalized `channels` holds the most energy."""
    gains = (scales.flatten() / (float(scales.max()) or 1)).float()
    rows = channels.flatten(1) * gains[:, None]
    return torch.linalg.eigh(rows @ rows.mH).eigenvectors[:, -1].conj() * gains


def _apply_requested_steps(
    recording: CompensationState, options: MotionOptions, autofocus_method: str | None
) -> CompensationState:
    if options.align:
        recording = recording.apply_alignment()
    if autofocus_method:
        recording = recording.apply_autofocus(autofocus_method)
    if options.polar:
        assert options.turn_rad is not None
        return recording.apply_polar_format(options.turn_rad)
    resampled = recording.apply_keystone() if options.keystone else recording
    if options.manoeuvre:
        resampled = resampled.remove_quadratic_phase().revert_if_degraded(resampled)
    # The keystone is tested last: it can seem to degrade a target that only the next step focuses.
    return resampled.revert_if_degraded(recording) if options.keystone else resampled


def _join_recordings(state: EchoState, recordings: list[CompensationState]) -> EchoState:
    """`state` with the echoes and the motion of its compensated `recordings`."""
    if len({recording.aperture.domain for recording in recordings}) > 1:
        recordings = [recording.convert_to_frequencies() for recording in recordings]
    first, channel_count = recordings[0], len(recordings[0].echo)
    masks = torch.broadcast_tensors(*(recording.aperture.mask for recording in recordings))
    steps = dict.fromkeys(step for recording in recordings for step in recording.applied)
    return replace(
        state,
        echo=torch.cat([recording.echo for recording in recordings]),
        aperture=replace(first.aperture, mask=torch.cat(masks)),
        shift=torch.stack([recording.shift for recording in recordings]).repeat(channel_count, 1),
        phase=torch.stack([recording.phase for recording in recordings]).repeat(channel_count, 1),
        band=None if state.band is None else first.band,
        # The cells of the polar grid are not those that the gate counted.
        ungated_cell_count=None if "polar" in steps else state.ungated_cell_count,
        applied=(*state.applied, *steps),
    )
