"""Loading of a recording from a file: its echo as (range, pulses), its mask and its layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from isarlab.errors import InputError, require_choice
from isarlab.io.echoes import StoredEcho, find_echo
from isarlab.io.formats.binary import Binary
from isarlab.io.masks import expand_pulses, read_indices, read_mask
from isarlab.io.tables.matrix_axes import Order
from isarlab.preprocessing.fill_values import detect_fill_columns
from isarlab.preprocessing.formed_image import convert_image_to_profiles
from isarlab.preprocessing.layout import Layout, infer_layout
from isarlab.preprocessing.validation import INPUT_DOMAINS
from isarlab.signal.fourier import expand_range


@dataclass(frozen=True)
class Recording:
    """A recording with its pulses along axis 1.

    Attributes:
        echo: complex, (range or frequency, pulses), with zeros where `mask` is false.
        mask: boolean, (pulses,), or the shape of `echo` if some frequency samples are missing.
        layout: the echo's domain, and the axis along which the file has the pulses.
        sample_columns: describes how a table with one sample in each row was read.
        channel_count: the number of channels in the file.
    """

    echo: np.ndarray
    mask: np.ndarray
    layout: Layout
    sample_columns: str | None = None
    channel_count: int = 1

    def compute_spectrum(self) -> torch.Tensor:
        """The echo as (frequencies, pulses) samples, whichever domain it was stored in."""
        echo = torch.from_numpy(np.ascontiguousarray(self.echo))
        if self.layout.domain == "raw":
            raise InputError("raw samples must be compressed first, as isarlab.reconstruct does")
        echo = convert_image_to_profiles(echo)[0] if self.layout.domain == "image" else echo
        return echo if self.layout.domain == "frequency" else expand_range(echo)


def read_recording(
    path: str | Path,
    variable: str | None = None,
    *,
    domain: str | None = None,
    pulse_axis: int | None = None,
    conjugate: bool = False,
    binary: Binary | None = None,
    mask: str | None = None,
    indices: str | None = None,
    index_base: int | None = None,
    channel: int | None = None,
    channel_axis: int | None = None,
    columns: Sequence[int] | None = None,
    option_prefix: str = "",
) -> Recording:
    """Read a recording, and infer from its data whatever part of the layout is not specified.

    `variable`, `binary`, `channel`, `channel_axis` and `columns` are those of `read_echo`.

    Args:
        domain: what the axis across the pulses holds: "range", "frequency", "raw" or "image".
        pulse_axis: the axis, 0 or 1, along which the file has the pulses.
        conjugate: whether to conjugate the samples.
        mask: flags, 1 where received: a file, a variable of the recording, or a list like "1,0,1".
        indices: the indices of the received pulses, in the same forms as `mask`.
        index_base: the index of the first pulse, 0 or 1.
        option_prefix: precedes an option's name in an error message, such as "--" or "data.".
    """
    require_choice("domain", domain, (*INPUT_DOMAINS, None))
    require_choice("pulse_axis", pulse_axis, (0, 1, None))
    path, has_user_mask = Path(path).expanduser(), bool(mask or indices)
    stored = find_echo(path, variable, binary, has_user_mask, channel, channel_axis, columns)
    domain, orders = domain or stored.layout.domain, stored.layout.orders
    if stored.sample_columns and pulse_axis is None:
        pulse_axis = stored.layout.pulse_axis

    is_present = np.isfinite(stored.echo)
    pulse_mask = None if mask is None else read_mask(mask, path, stored.echo.shape)
    if pulse_mask is not None and pulse_mask.ndim > 1:
        sample_mask = _orient_mask(pulse_mask, stored.echo.shape)
        is_present = is_present & _sort_mask(sample_mask, orders, path)
        pulse_mask = None
    echo = stored.echo if is_present.all() else np.where(is_present, stored.echo, 0)
    if domain != "image":
        echo = _clear_fill_values(echo, domain, pulse_axis)
    if not echo.any():
        if channel is not None and stored.channel_count > 1:
            raise InputError(
                f"channel {channel} of {path} holds only zeros: choose another of its "
                f"{stored.channel_count} channels with {option_prefix}channel"
            )
        raise InputError(f"{path} holds only zeros: there is nothing to image")

    if domain in ("raw", "image"):
        layout = Layout(domain, 1 if pulse_axis is None else pulse_axis, pulse_axis is not None)
    else:
        layout = infer_layout(_normalize_samples(echo), domain, pulse_axis, option_prefix)
    if not layout.is_axis_known:
        layout = _resolve_pulse_axis(layout, stored, pulse_mask)
    if layout.pulse_axis == 0:
        echo, is_present = echo.T, is_present.T

    if layout.domain == "image":
        if has_user_mask or not is_present.all():
            raise InputError(f"{path} is a formed image, which can have no mask and no NaN")
        echo = echo.conj() if conjugate else echo
        return Recording(echo, np.ones(echo.shape[1], bool), layout, None, stored.channel_count)

    pulse_order = (orders[layout.pulse_axis],)
    if indices is not None:
        is_filled = _sort_mask(np.asarray(echo.any(axis=0)), pulse_order, path)
        pulse_mask = read_indices(indices, path, is_filled, index_base)
    if pulse_mask is not None:
        pulse_mask = _sort_mask(pulse_mask, pulse_order, path)
        echo, is_present = expand_pulses(echo, pulse_mask), expand_pulses(is_present, pulse_mask)
        if len(pulse_mask) != echo.shape[1]:
            raise InputError(f"the mask has {len(pulse_mask)} entries for {echo.shape[1]} pulses")
        is_present = is_present & pulse_mask
    is_received = _compute_received_mask(echo, is_present, layout.domain, path)
    if not (is_received.all() and echo.flags.writeable):
        echo = np.where(is_received, echo, 0)
    echo = echo.conj() if conjugate else echo
    return Recording(echo, is_received, layout, stored.sample_columns, stored.channel_count)


def _orient_mask(mask: np.ndarray, echo_shape: tuple[int, ...]) -> np.ndarray:
    """A mask of single samples, transposed if that is necessary to give it `echo_shape`."""
    if echo_shape not in (mask.shape, mask.T.shape):
        raise InputError(f"mask has the shape {mask.shape}: expected {echo_shape} or its transpose")
    return mask if mask.shape == echo_shape else mask.T


def _resolve_pulse_axis(
    layout: Layout, stored: StoredEcho, pulse_mask: np.ndarray | None
) -> Layout:
    """Take a pulse axis that the samples do not show from the mask's length, or else the labels."""
    labeled_axis = stored.layout.pulse_axis
    if pulse_mask is not None and pulse_mask.ndim == 1:
        fits = [length in (len(pulse_mask), pulse_mask.sum()) for length in stored.echo.shape]
        if fits[0] != fits[1]:
            return Layout(layout.domain, fits.index(True), True)
        if labeled_axis is None:
            return Layout(layout.domain, 1, False)
    return layout if labeled_axis is None else Layout(layout.domain, labeled_axis, False)


def _compute_received_mask(
    echo: np.ndarray, is_present: np.ndarray, domain: str, path: Path
) -> np.ndarray:
    """`is_present` without the all-zero pulses and frequencies; (pulses,) if its rows are equal."""
    is_received = is_present & echo.any(axis=0)
    if domain == "frequency":
        is_received &= echo.any(axis=1, keepdims=True)
    if (is_received == is_received[0]).all():
        return is_received[0]
    if domain != "frequency":
        raise InputError(
            f"{path} lacks some range cells of a pulse: only whole pulses may be missing"
        )
    return is_received


def _sort_mask(mask: np.ndarray, orders: Sequence[Order], path: Path) -> np.ndarray:
    """Reorder a mask from the file's order of rows and columns to that of the sorted axes."""
    if Order.UNORDERED in orders:
        raise InputError(f"{path} has an unordered axis, so a mask is ambiguous: sort the file")
    return mask[tuple(slice(None, None, -1 if order is Order.FALLING else 1) for order in orders)]


def _clear_fill_values(
    matrix: np.ndarray, domain: str | None, pulse_axis: int | None
) -> np.ndarray:
    """`matrix` with zeros in the pulses and frequencies that hold an instrument's fill value."""
    for axis in (1, 0):
        if domain in ("range", "raw") and pulse_axis not in (axis, None):
            continue
        is_fill = detect_fill_columns(_convert_to_tensor(matrix).movedim(axis, 1)).movedim(1, axis)
        matrix = np.where(is_fill.numpy(), 0, matrix) if is_fill.any() else matrix
    return matrix


def _convert_to_tensor(matrix: np.ndarray) -> torch.Tensor:
    dtype = np.complex64 if matrix.dtype == np.complex64 else np.complex128
    return torch.from_numpy(np.require(matrix, dtype, "W"))


def _normalize_samples(samples: np.ndarray) -> torch.Tensor:
    """`samples` as complex64, rescaled if necessary so that their fourth powers stay finite."""
    scale = max(max(part.max(), -part.min()) for part in (samples.real, samples.imag))
    samples = samples if 0.01 < scale < 100 else samples / scale
    return torch.from_numpy(np.require(samples, np.complex64, "W"))
