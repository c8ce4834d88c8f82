"""`reconstruct`, from a recording to its image, and the last of its three stages.

state = preprocess_echo(echo, mask, ...)            # preprocessing/pipeline.py
state = compensate_motion(state, options, model)    # motion/pipeline.py; optional
state = estimate_target_rotation(state, model)      # optional
result = form_image(state, model)
"""

import copy
import math
from dataclasses import astuple, dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from isarlab.errors import InputError, require_choice
from isarlab.fast import budgets
from isarlab.fast.allocator import retain_freed_memory
from isarlab.fast.precision import use_single_precision
from isarlab.fast.tiles import apply_in_groups
from isarlab.io.weights import find_shipped_weights, load_model
from isarlab.models.estimate import Estimate, Imager
from isarlab.models.parts.windowing import reconstruct_with_window
from isarlab.motion.pipeline import (
    MIN_MOTION_SIDE,
    MotionOptions,
    compensate_motion,
    list_recordings,
)
from isarlab.physics.band import WINDOWS
from isarlab.physics.gaps import GapStructure
from isarlab.physics.radar import Radar
from isarlab.preprocessing.band_estimation import estimate_band
from isarlab.preprocessing.pipeline import preprocess_echo
from isarlab.preprocessing.state import ArrayFormat, EchoState
from isarlab.preprocessing.validation import prepare_echo, validate_echo
from isarlab.scatterers.rotation import Rotation, estimate_rotation
from isarlab.signal.phasors import make_phasor

Array = NDArray[Any] | Tensor


@dataclass(frozen=True)
class Result:
    """An image, and what was found while it was formed.

    Arrays are of the echo's kind, NumPy or torch, and stacked if it was.

    Attributes:
        image: complex (range, Doppler), in the echo's units, with zero Doppler in the center.
        phase: radians per pulse; `echo * exp(-1j * phase)` is the focused echo.
        shift: the range cells that alignment took out of each pulse.
        echo, mask, domain: what the model was given, after motion compensation.
        converged: false if a solver ran out of steps, on any item of a stack.
        steps: the solver steps taken, where the model has a solver.
        noise_power: noise per complex sample, where the model estimates it; NaN where the echo
            does not show it.
        std: RMS error of each pixel, where the model estimates it.
        copies: along range and Doppler. With only every k-th sample, k positions of the target fit
            the echo equally well, and the default model gives the one about zero.
        range_m, doppler_hz, cross_range_m: the image's axes, given a radar.
        turn_rad, rotation_rad_s: the target's rotation, given a radar. These two and
            `cross_range_m` are NaN where the echo does not show it. `doppler_hz` and
            `rotation_rad_s` are None if the radar has no PRF.
        turn_std_rad, rate_change: of an estimated rotation, its standard error, and the rate at the
            end less that at the start, over the mean rate.
        gain: the image's peak for a scatterer of amplitude 1 in the echo as it was given.
        radar: the one given, with the sample rate if the spectrum's empty band showed it.
        band: the order of `echo`'s frequency samples, if it was specified or found.
        applied: the cleaning and motion steps that were taken.
        jammed_pulses, jammed_frequencies: true where interference was left out.
        clipped_share: of the real and imaginary parts, those that lie at the receiver's limit.
        unresampled: this result with the `echo`, `mask` and `domain` from before keystone and
            manoeuvre, if either was taken.
        ungated_cell_count: the range cells that there were before a range gate, if one removed any.
    """

    image: Array
    phase: Array
    shift: Array
    echo: Array
    mask: Array
    domain: str
    converged: bool
    steps: Array | None = None
    noise_power: Array | None = None
    std: Array | None = None
    copies: tuple[int, int] = (1, 1)
    range_m: Array | None = None
    doppler_hz: Array | None = None
    cross_range_m: Array | None = None
    turn_rad: Array | None = None
    rotation_rad_s: Array | None = None
    turn_std_rad: Array | None = None
    rate_change: Array | None = None
    gain: float = 1
    radar: Radar | None = None
    band: str | None = None
    applied: tuple[str, ...] = ()
    jammed_pulses: Array | None = None
    jammed_frequencies: Array | None = None
    clipped_share: float = 0
    unresampled: "Result | None" = None
    ungated_cell_count: int | None = None

    def item(self, index: int) -> "Result":
        """The result of one item of a stack."""
        arrays: dict[str, Any] = {
            name: values[index]
            for name, values in vars(self).items()
            if isinstance(values, Tensor | np.ndarray)
        }
        arrays |= {name: arrays[name][0] for name in ("phase", "shift")}
        return replace(
            self, **arrays, unresampled=self.unresampled and self.unresampled.item(index)
        )


def reconstruct(
    echo: ArrayLike | Tensor,
    mask: ArrayLike | Tensor | None = None,
    *,
    domain: str | None = None,
    model: str | Path | nn.Module = "default",
    autofocus: bool | str = False,
    align: bool = False,
    keystone: bool = False,
    polar: bool = False,
    manoeuvre: bool = False,
    oversample: int = 1,
    radar: Radar | None = None,
    turn_rad: float | None = None,
    window: str | None = None,
    band: str | None = None,
    auto: bool = False,
    channels: bool = False,
    gate: slice | None = None,
    background: ArrayLike | Tensor | None = None,
    keep_interference: bool = False,
    device: str | torch.device | None = None,
    follows: tuple[Result, int] | None = None,
    motion_model: str | Path | nn.Module | None = None,
) -> Result:
    """Image an echo, (range, pulses) or a stack of them.

    Args:
        mask: true where a sample was received; it broadcasts to `echo`. Values under a false mask
            are ignored. Left out, pulses that are all zero, NaN or a fill value count as missing.
        domain: "range" or "frequency", for axis 0; read from the data if left out. "raw" is
            uncompressed chirps, and "image" a complex image that is already formed.
        model: a name, the path of a weights file, or a module.
        autofocus: remove a phase error on each pulse. True is "joint"; the baselines are "pga",
            "entropy" and "alternating".
        align: first remove the target's range walk.
        keystone: remove the scatterers' migration through range cells.
        polar: resample wide-angle turntable data to a rectangular grid; needs `turn_rad`.
        manoeuvre: remove the quadratic phase of a long or nonuniform rotation.
        oversample: make both axes this many times finer.
        radar: gives the axes in metres.
        turn_rad: the angle that the target rotates through, positive if it is clockwise in the
            image; estimated if left out.
        window: "taylor" or "hamming", a taper on both axes of the model's image.
        band: "rising" or "baseband", the order of the frequency samples; read from the data if
            left out.
        auto: take the cleaning and motion steps that help this recording.
        channels: a stack's items are channels of one recording, and share one motion solution.
        gate: the range samples to keep.
        background: an empty-room recording to subtract, in the echo's form.
        keep_interference: do not leave out jammed pulses and frequencies.
        device: where to compute; by default where the echo is.
        follows: in a frame sequence, the result of the frame before, and how many pulses earlier
            it began. Its motion is continued, so that the target keeps its position.
        motion_model: the model that fills the gaps for the motion steps; by default `model`.
    """
    options = MotionOptions(
        align=align,
        autofocus=autofocus,
        keystone=keystone,
        polar=polar,
        manoeuvre=manoeuvre,
        auto=auto,
        turn_rad=turn_rad,
    )
    require_choice("window", window, (*WINDOWS, None))
    state = preprocess_echo(
        echo,
        mask,
        domain=domain,
        oversample=oversample,
        radar=radar,
        band=band,
        channels=channels,
        gate=gate,
        background=background,
        keep_interference=keep_interference,
        device=device,
    )
    retain_freed_memory()
    device = state.echo.device
    model = resolve_model(model, device)
    motion_model = model if motion_model is None else resolve_model(motion_model, device)
    previous = _restore_previous_frame(follows, device) if options.corrects_translation else None
    state = compensate_motion(
        state, options, motion_model, previous_frame=previous, needs_band=window is not None
    )
    if radar is not None and turn_rad is None:
        state = estimate_target_rotation(state, motion_model)
    return form_image(state, model, window)


@use_single_precision()
@torch.no_grad()
def estimate_target_rotation(state: EchoState, model: Imager) -> EchoState:
    """`state` with the estimated `rotation_rad`, `rotation_std_rad` and `rate_change`, which are
    NaN where the echo does not show them.

    The state must have a radar. `model` fills the gaps, as in `compensate_motion`.
    """
    if state.radar is None:
        raise InputError("the rotation estimate needs a radar with the carrier and the bandwidth")
    state, rotations = estimate_band(state), [Rotation()]
    if min(state.recorded_shape) >= MIN_MOTION_SIDE:
        recordings = list_recordings(state, model)
        rotations = [estimate_rotation(item, state.ungated_cell_count) for item in recordings]
    rows = torch.tensor([astuple(rotation) for rotation in rotations], dtype=torch.float64)
    angles, stds, changes = rows.expand(len(state.echo), -1).T
    return replace(
        state, rotation_rad=angles, rotation_std_rad=stds, rate_change=changes, motion_cache=()
    )


@use_single_precision()
@torch.no_grad()
def form_image(
    state: EchoState, model: str | Path | nn.Module = "default", window: str | None = None
) -> Result:
    """The last stage of imaging: the result for a state from any earlier stage.

    `model` and `window` are as for `reconstruct`. If the state has a radar but no rotation angle,
    the result's `turn_rad` and `cross_range_m` are NaN.
    """
    require_choice("window", window, (*WINDOWS, None))
    if window or state.radar or state.band_order:
        state = estimate_band(state)
    estimate = _apply_model(state, resolve_model(model, state.echo.device), window)
    # Only one name may refer to a large image, so that each step frees the one before.
    image, estimate = estimate.image, replace(estimate, image=state.scale)
    if state.pulse_roll:
        image = _revert_pulse_roll(image, state.pulse_roll)
    export = partial(_export_array, state.array_format)
    image = export(image, state.scale)

    is_stack = state.array_format.is_stack
    axes = {} if state.radar is None else _compute_axes(state, state.radar)
    result = Result(
        image=image,
        phase=export(state.phase[:, None] if is_stack else state.phase),
        shift=export(state.shift[:, None] if is_stack else state.shift),
        **_export_samples(state),
        converged=estimate.converged is None or bool(estimate.converged.all()),
        steps=export(estimate.steps),
        noise_power=export(estimate.noise_power, state.scale.flatten().double().square()),
        std=export(estimate.std, state.scale),
        copies=max(GapStructure.from_mask(mask).copies for mask in state.aperture.mask),
        gain=state.gain,
        applied=state.applied,
        jammed_pulses=export(state.jammed_pulses),
        jammed_frequencies=export(state.jammed_frequencies),
        clipped_share=state.clipped_fraction,
        ungated_cell_count=state.ungated_cell_count,
        radar=state.radar,
        band=state.band_order,
        **{name: export(values) for name, values in axes.items()},
    )
    if state.unresampled is None:
        return result
    return replace(result, unresampled=replace(result, **_export_samples(state.unresampled)))


@use_single_precision()
def restore_state(
    result: Result, pulses: slice = slice(None), device: torch.device | None = None
) -> EchoState:
    """A state with the samples, motion, steps, radar and band order of `result`, for analysis.

    `pulses` selects an excerpt of the samples; `shift` and `phase` keep every pulse. `device` is
    by default that of the result.
    """
    samples = validate_echo(result.echo[..., pulses])
    echo, aperture, scale = prepare_echo(
        samples, result.mask[..., pulses], result.domain, 1, device
    )
    array_format = ArrayFormat(isinstance(result.echo, Tensor), samples.ndim == 3, samples.device)
    return replace(
        EchoState.from_echo(echo, aperture, scale, array_format),
        shift=torch.as_tensor(result.shift, device=echo.device).reshape(len(echo), -1),
        phase=torch.as_tensor(result.phase, device=echo.device).reshape(len(echo), -1),
        applied=result.applied,
        radar=result.radar,
        specified_band_order=result.band,
    )


@use_single_precision()
def resolve_model(model: str | Path | nn.Module, device: torch.device) -> nn.Module:
    """A module on `device` in evaluation mode, from a name, a weights file or a module.

    A caller's module keeps its own device and mode: it is copied if either differs.
    """
    if not isinstance(model, nn.Module):
        if isinstance(model, str) and find_shipped_weights(model) is not None:
            return _load_shipped_model(model, device)
        return load_model(model).to(device)
    tensors = chain(model.parameters(), model.buffers())
    is_training = any(module.training for module in model.modules())
    if is_training or any(tensor.device != device for tensor in tensors):
        return copy.deepcopy(model).to(device).eval()
    return model


@cache
def _load_shipped_model(name: str, device: torch.device) -> nn.Module:
    """Only shipped models are cached: a user's file or class may change between calls."""
    with torch.inference_mode(False):
        return load_model(name).to(device)


def _restore_previous_frame(
    follows: tuple[Result, int] | None, device: torch.device
) -> tuple[EchoState, int] | None:
    if follows is None:
        return None
    if not (isinstance(follows, tuple) and len(follows) == 2 and isinstance(follows[0], Result)):
        raise InputError("follows must be the earlier frame's result, and the step in pulses")
    result, step = follows
    return restore_state(result.unresampled or result, device=device), step


def _apply_model(state: EchoState, model: Imager, window: str | None) -> Estimate:
    if window is not None:
        assert state.band is not None
        model = partial(reconstruct_with_window, model, state.band, window)
    group_size = budgets.FRAME_GROUP.get_limit(state.echo) // math.prod(state.recorded_shape)
    return apply_in_groups(model, state.echo, state.aperture, max(1, group_size))


def _revert_pulse_roll(image: Tensor, pulse_roll: int) -> Tensor:
    """The image of the same pulses, rolled back by `pulse_roll`: a linear phase over Doppler."""
    count = image.shape[2]
    columns = torch.arange(count, device=image.device) - count // 2
    return image * make_phasor(math.tau / count * (columns * pulse_roll % count))


def _export_array(
    array_format: ArrayFormat, values: Tensor | None, scale: Tensor | None = None
) -> Any:
    """The batch `values * scale` in the form of the caller's echo."""
    if values is None:
        return None
    values = (values if scale is None else values * scale).to(array_format.device)
    values = values if array_format.is_stack else values[0]
    return values if array_format.is_tensor else values.numpy()


def _export_samples(state: EchoState) -> dict[str, Any]:
    mask = state.aperture.mask.expand(len(state.echo), -1, -1).clone()
    return {
        "echo": _export_array(state.array_format, state.echo, state.scale),
        "mask": _export_array(state.array_format, mask),
        "domain": state.aperture.domain,
    }


def _compute_axes(state: EchoState, radar: Radar) -> dict[str, Tensor | None]:
    """The fields of `Result` that need a radar, each with a batch axis. Every image grid spans the
    extent that the recording's sample spacings give."""
    (cell_count, pulse_count), angles = state.recorded_shape, state.rotation_rad
    if angles is None:
        angles = torch.full((len(state.echo),), math.nan, dtype=torch.float64)
    rows, columns = (
        ((torch.arange(side, dtype=torch.float64) - side // 2) / side).expand(len(angles), -1)
        for side in state.aperture.image_shape
    )
    axes = {
        "range_m": (rows * cell_count + cell_count // 2 + state.first_cell) * radar.range_cell_m,
        "cross_range_m": columns * pulse_count * radar.wavelength_m / (2 * angles[:, None]),
        "turn_rad": angles,
        "turn_std_rad": state.rotation_std_rad,
        "rate_change": state.rate_change,
    }
    if radar.prf_hz is not None:
        axes["doppler_hz"] = columns * radar.prf_hz
        axes["rotation_rad_s"] = angles * radar.prf_hz / pulse_count
    return axes
