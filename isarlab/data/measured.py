"""Measured recordings: one file for testing, or a directory for training and testing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from isarlab.data.directory import DirectoryDataModule
from isarlab.data.module import SceneDataModule
from isarlab.data.scene import MIN_SIDE_LENGTH, Scene, Size, make_complete_aperture, parse_size
from isarlab.errors import InputError
from isarlab.io.formats.registry import SUPPORTED_SUFFIXES, open_arrays
from isarlab.preprocessing.recording_loader import Recording, read_recording
from isarlab.signal.fourier import compress_range, expand_range
from isarlab.signal.power import compute_power
from isarlab.signal.windows import make_window

_READER_KEYS = ("variable", "domain", "pulse_axis", "conjugate", "channel", "channel_axis")


@dataclass(eq=False, kw_only=True)
class _RecordingReader(SceneDataModule):
    """The fields are keywords of `read_recording`. One that is None is inferred from the data."""

    variable: str | None = None
    domain: str | None = None
    pulse_axis: int | None = None
    conjugate: bool = False
    channel: int | None = None
    channel_axis: int | None = None

    def _read_recording(self, path: Path, **overrides: Any) -> Recording:
        settings = {key: getattr(self, key) for key in _READER_KEYS} | overrides
        try:
            recording = read_recording(path, option_prefix="data.", **settings)
        except InputError as error:
            message = str(error)
            raise InputError(message if str(path) in message else f"{path}: {message}") from None
        if min(recording.echo.shape) < MIN_SIDE_LENGTH:
            raise InputError(
                f"{path} holds {recording.echo.shape} samples: "
                f"expected {MIN_SIDE_LENGTH}×{MIN_SIDE_LENGTH} or more"
            )
        return recording

    def _read_complete_echo(self, path: Path) -> Tensor:
        """Return the complex64 (frequencies, pulses) echo, divided by the file's peak magnitude."""
        recording = self._read_recording(path)
        is_received = np.atleast_2d(recording.mask).any(axis=0)
        if not is_received.all():
            raise InputError(
                f"{path} has missing pulses ({(~is_received).sum()} of {is_received.size}): "
                "expected a complete recording"
            )
        peak = float(np.abs(recording.echo).max())
        return (recording.compute_spectrum() / peak).to(torch.complex64)

    def _make_range_doppler_scene(self, echo: Tensor) -> Scene:
        """Label `echo` with its range-Doppler image, and scale both so that the peak is 1."""
        aperture = make_complete_aperture((echo.shape[0], echo.shape[1]), self.oversample)
        label = aperture.adjoint(echo[None])[0]
        peak = label.abs().max()
        return Scene(echo / peak, label / peak)


@dataclass(eq=False, kw_only=True)
class MeasuredDataModule(_RecordingReader):
    """The complete recording at `path`, with a different mask and noise in each sample."""

    path: str | Path | None = None
    validation_scenes: int | None = 2
    test_scenes: int | None = 10

    can_train: ClassVar[bool] = False

    def prepare_scenes(self) -> None:
        if self.path is None:
            raise InputError("path=null is not allowed: expected the path of a recording")
        path = Path(str(self.path)).expanduser()
        self.files.append(path)
        self.scene = self._make_range_doppler_scene(self._read_complete_echo(path))

    def make_scene(self, split: str, index: int, rng: np.random.Generator) -> Scene:
        return self.scene


@dataclass(eq=False, kw_only=True)
class RecordingsDataModule(DirectoryDataModule, _RecordingReader):
    """A directory of complete recordings, or of files that each pair an echo with its label.

    A recording is cropped to its strongest consecutive range cells and to random consecutive
    pulses. A pair is never cropped, and one whose echo has gaps gets no further mask or noise.

    Attributes:
        size: of each scene; None means the smallest length along each axis among the files.
        label: the name of the label array in a pair's file.
    """

    size: Size | None = None
    label: str = "label"
    train_scenes: int | None = None
    validation_scenes: int | None = None
    test_scenes: int | None = None

    def prepare_scenes(self) -> None:
        self.split_members(self.find_files(SUPPORTED_SUFFIXES, "recordings"), "recordings")
        # Every file is read here, so that an invalid one fails before training starts.
        shapes, pair_count, self.has_own_gaps = {}, 0, False
        for member in self.list_members():
            if pair := self._read_pair(member.path):
                shapes[member.path] = tuple(pair.echo.shape)
                pair_count += 1
                self.has_own_gaps |= pair.mask is not None
            else:
                shapes[member.path] = tuple(self._read_complete_echo(member.path).shape)
        if 0 < pair_count < len(shapes):
            raise InputError(
                f"root={self.root} mixes files with and without an array named {self.label}: "
                f"{pair_count} of {len(shapes)} have one"
            )
        smallest_shape = tuple(map(min, *shapes.values()))
        self.shape = parse_size(smallest_shape if self.size is None else self.size)
        for path, shape in shapes.items():
            can_crop = pair_count == 0 and shape[0] >= self.shape[0] and shape[1] >= self.shape[1]
            if shape != self.shape and not can_crop:
                raise InputError(
                    f"{path} holds {shape} samples, which cannot be cropped to size={self.shape}"
                )

    def make_scene(self, split: str, index: int, rng: np.random.Generator) -> Scene:
        path = self.get_member(split, index).path
        if pair := self._read_pair(path):
            return pair
        echo, (cell_count, pulse_count) = self._read_complete_echo(path), self.shape
        first_pulse = int(rng.integers(echo.shape[1] - pulse_count + 1))
        echo = echo[:, first_pulse : first_pulse + pulse_count]
        if len(echo) > cell_count:
            echo = _crop_to_strongest_cells(echo, cell_count)
        return self._make_range_doppler_scene(echo)

    def _read_pair(self, path: Path) -> Scene | None:
        """Return the file's echo and label, scaled to a label peak of 1; None without a label."""
        with open_arrays(path) as arrays:
            if self.label not in arrays or len(arrays) == 1:
                return None
            label, has_mask = arrays[self.label].load(), "mask" in arrays
            echo_names = [
                name
                for name, array in arrays.items()
                if name != self.label and array.dtype.kind == "c" and len(array.shape) == 2
            ]
        variable = self.variable or (echo_names[0] if len(echo_names) == 1 else "echo")
        recording = self._read_recording(path, variable=variable, mask="mask" if has_mask else None)
        label = label if recording.layout.pulse_axis else label.T
        expected_shape = tuple(length * self.oversample for length in recording.echo.shape)
        if label.shape != expected_shape:
            raise InputError(
                f"{path}: {self.label} has the shape {label.shape}, expected {expected_shape}"
            )
        if not (np.isfinite(label).all() and label.any()):
            raise InputError(f"{path}: {self.label} must be finite, and not all zero")
        peak = float(np.abs(label).max())
        echo = (recording.compute_spectrum() / peak).to(torch.complex64)
        image = torch.tensor(label / peak).to(torch.complex64)
        mask = None if recording.mask.all() else torch.from_numpy(np.atleast_2d(recording.mask))
        return Scene(echo, image, mask, explains_echo=False)


def _crop_to_strongest_cells(echo: Tensor, cell_count: int) -> Tensor:
    """Return the (cell_count, pulses) frequency samples of the strongest consecutive cells."""
    profiles = compress_range(echo)
    candidates = compute_power(profiles).sum(dim=1).unfold(0, cell_count, 1)
    # The window favors the crop that has the target in its middle.
    window = make_window("hamming", cell_count, symmetric=True)
    first_cell = int((candidates * window).sum(dim=1).argmax())
    return expand_range(profiles[first_cell : first_cell + cell_count])
