"""The first stage of imaging: from the caller's samples to a clean echo in range or frequency.

To add a cleaning step, write a function from one `EchoState` to the next in a module of its own, as
`interference/removal.py` does, and call it at the end of `preprocess_echo`.

- `state.echo` is normalized, and in either domain: `state.aperture.to_profiles` and `to_spectrum`
  convert it. Its missing samples must stay zero.
- A step that changes the echo appends its name to `state.applied`, which the result stores.
- A setting of the step is an argument here and of `imaging.reconstruct`. Its flag is declared in
  `commands/image/options.py` and passed in `job.py`; `findings.py` prints what a step found.

The steps in `clutter.py` depend on the target's motion, so `motion/step_selection.py` applies them.
"""

from dataclasses import replace

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from isarlab.errors import InputError, require_choice, require_flag
from isarlab.fast.precision import use_single_precision
from isarlab.physics.aperture import Aperture
from isarlab.physics.band import BAND_ORDERS
from isarlab.physics.radar import Radar
from isarlab.preprocessing.background import subtract_background
from isarlab.preprocessing.clipping import measure_clipped_fraction
from isarlab.preprocessing.formed_image import convert_image_to_profiles
from isarlab.preprocessing.interference.removal import remove_interference
from isarlab.preprocessing.pulse_compression import compress_pulses
from isarlab.preprocessing.range_gate import apply_range_gate
from isarlab.preprocessing.state import ArrayFormat, EchoState
from isarlab.preprocessing.validation import INPUT_DOMAINS, prepare_echo, validate_echo


@use_single_precision()
def preprocess_echo(
    echo: ArrayLike | Tensor,
    mask: ArrayLike | Tensor | None = None,
    *,
    domain: str | None = None,
    oversample: int = 1,
    radar: Radar | None = None,
    band: str | None = None,
    channels: bool = False,
    gate: slice | None = None,
    background: ArrayLike | Tensor | None = None,
    keep_interference: bool = False,
    device: str | torch.device | None = None,
) -> EchoState:
    """Validate, normalize and clean a complex echo, (range, pulses) or a stack of them.

    The arguments are documented in `isarlab.imaging.reconstruct`. The returned state is the input
    of `motion.pipeline.compensate_motion` or of `imaging.form_image`. Its echo always has a batch
    axis, and shares no memory with `echo`.
    """
    require_choice("domain", domain, (*INPUT_DOMAINS, None))
    require_choice("band", band, (*BAND_ORDERS, None))
    require_flag("channels", channels)
    require_flag("keep_interference", keep_interference)
    if not isinstance(radar, Radar | None):
        raise InputError(
            "radar must be isarlab.Radar(carrier_hz, bandwidth_hz, prf_hz), "
            f"not a {type(radar).__name__}"
        )
    samples = validate_echo(echo)
    array_format = ArrayFormat(isinstance(echo, Tensor), samples.ndim == 3, samples.device)
    if background is not None:
        samples = subtract_background(samples, background)

    sample_count, pulse_roll = samples.shape[-2], 0
    if domain == "image":
        samples, pulse_roll = convert_image_to_profiles(samples)
        # A padded image has pulses of zeros, which are not gaps.
        mask = [True] if mask is None else mask
    stack_domain = "range" if domain in ("raw", "image") else domain
    stack, aperture, scale = prepare_echo(samples, mask, stack_domain, oversample, device)
    clipped_fraction = measure_clipped_fraction(stack)
    if domain == "raw":
        stack, radar = compress_pulses(stack, radar)
        band = "rising"
        aperture = Aperture(
            aperture.mask, (stack.shape[1], stack.shape[2]), "frequency", oversample
        )
    state = replace(
        EchoState.from_echo(stack, aperture, scale, array_format),
        has_channels=channels,
        pulse_roll=pulse_roll,
        clipped_fraction=clipped_fraction,
        radar=radar,
        specified_band_order=band,
    )

    if gate is not None:
        state = apply_range_gate(state, gate, sample_count)
    if domain == "image":
        # A formed image is not cleaned.
        return replace(state, gain=1)
    return state if keep_interference else remove_interference(state)


@use_single_precision()
def create_state_without_cleaning(
    echo: ArrayLike | Tensor,
    mask: ArrayLike | Tensor,
    *,
    domain: str,
    oversample: int = 1,
    band: str | None = None,
) -> EchoState:
    """Validate and normalize samples that have passed through `preprocess_echo` before, and that
    must not be cleaned twice. The arguments are as there; `domain` is "range" or "frequency"."""
    samples = validate_echo(echo)
    array_format = ArrayFormat(isinstance(echo, Tensor), samples.ndim == 3, samples.device)
    state = EchoState.from_echo(*prepare_echo(samples, mask, domain, oversample), array_format)
    return replace(state, specified_band_order=band)
