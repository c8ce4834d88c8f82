"""Reading a recording with its channels and its background, by the command's arguments."""

from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from isarlab.errors import InputError
from isarlab.io.formats.binary import Binary
from isarlab.limits import MAX_SAMPLES
from isarlab.preprocessing.background import subtract_background
from isarlab.preprocessing.recording_loader import Recording, read_recording
from isarlab.preprocessing.validation import validate_echo

# These apply to the target's file, the background's and the reference's alike.
_FORMAT_OPTIONS = ("domain", "pulse_axis", "conjugate", "channel", "channel_axis", "columns")
_MASK_OPTIONS = ("mask", "indices", "index_base")
_MAX_CHANNEL_COUNT = 16


def read_target(path: Path, options: Namespace) -> Recording:
    """The recording to image, with its mask, less any background. With `--channel-axis` and no
    `--channel`, its `echo` is (channels, range, pulses)."""
    mask_options = {name: getattr(options, name) for name in _MASK_OPTIONS}
    recording = _read_channels(path, options, **mask_options)
    if options.background is None:
        return recording
    layout = {"domain": recording.layout.domain, "pulse_axis": recording.layout.pulse_axis}
    background = _read_channels(options.background.expanduser(), options, **layout)
    echo = subtract_background(validate_echo(recording.echo), background.echo)
    return replace(recording, echo=echo.numpy())


def read_matrix(path: Path, options: Namespace, **overrides: Any) -> Recording:
    """One (range, pulses) matrix, by the format options and not the target's mask options.
    `overrides` are keywords of `read_recording`."""
    binary = options.shape and Binary(**{f.name: getattr(options, f.name) for f in fields(Binary)})
    keywords = {name: getattr(options, name) for name in _FORMAT_OPTIONS} | overrides
    return read_recording(path, options.variable, binary=binary, option_prefix="--", **keywords)


def _read_channels(path: Path, options: Namespace, **overrides: Any) -> Recording:
    if options.channel_axis is None or options.channel is not None:
        return read_matrix(path, options, **overrides)
    first = read_matrix(path, options, channel=0, **overrides)
    count = first.channel_count
    if count > _MAX_CHANNEL_COUNT or count * first.echo.size > MAX_SAMPLES:
        raise InputError(
            f"{path} has {count} channels along axis {options.channel_axis}, which is too many: "
            "check --channel-axis, or choose one with --channel"
        )
    overrides |= {"domain": first.layout.domain, "pulse_axis": first.layout.pulse_axis}
    channels = [
        first,
        *(read_matrix(path, options, channel=k, **overrides) for k in range(1, count)),
    ]
    mask = np.all(np.broadcast_arrays(*(channel.mask for channel in channels)), axis=0)
    return replace(first, echo=np.stack([channel.echo for channel in channels]), mask=mask)
