"""A data split exported as `.mat` or HDF5, and the images that an external method forms from it.

MATLAB counts samples along the last axis, and HDF5 along the first.
"""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat, savemat

from isarlab.errors import InputError
from isarlab.io.files import write_atomically
from isarlab.io.formats.registry import open_arrays
from isarlab.limits import MAX_STORED_BYTES

FORMAT_VERSION = 1
_ARRAY_NAMES = ("echo", "mask", "label")
_HDF5_SUFFIXES = (".h5", ".hdf5")
# Multiplies the limits on one recording, so that the largest export and its images can be read.
_LIMIT_FACTOR = 5


def validate_export_destination(path: Path, label_bytes: int) -> None:
    """Raise `InputError` unless `path` is a new .mat or .h5 file that can hold `label_bytes`."""
    if path.suffix.lower() not in (".mat", *_HDF5_SUFFIXES) or path.exists():
        raise InputError(f"{path} must be a new .mat or .h5 file")
    if label_bytes > 2 * MAX_STORED_BYTES - 2**22:
        raise InputError(
            f"the labels would take {label_bytes:,} bytes, and the limit is 2 GiB: export fewer or "
            "smaller scenes"
        )


def write_export(path: Path, arrays: dict[str, np.ndarray], settings: dict[str, Any]) -> None:
    """Write `arrays` of shape (samples, rows, columns), and `settings` as JSON, atomically."""
    text = json.dumps(settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary:
        if path.suffix.lower() == ".mat":
            samples_last = {name: np.moveaxis(values, 0, -1) for name, values in arrays.items()}
            metadata = {"settings": text, "format_version": FORMAT_VERSION}
            savemat(temporary, samples_last | metadata, appendmat=False)
            return
        with h5py.File(temporary, "w") as file:
            for name, values in arrays.items():
                file[name] = values.astype(np.uint8) if values.dtype == bool else values
            file.attrs.update(settings=text, format_version=FORMAT_VERSION)


def read_export(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """An export's `echo`, `mask` and `label`, each (samples, rows, columns), and its settings."""
    with open_arrays(path, limit_factor=_LIMIT_FACTOR) as stored:
        if not {*_ARRAY_NAMES} <= stored.keys():
            raise InputError(
                f"{path} was not written by isarlab export: expected the arrays "
                f"{', '.join(_ARRAY_NAMES)}"
            )
        arrays = {name: stored[name].load(_LIMIT_FACTOR) for name in _ARRAY_NAMES}
        if path.suffix.lower() == ".mat":
            arrays = {name: np.moveaxis(np.atleast_3d(v), -1, 0) for name, v in arrays.items()}
            metadata = loadmat(path, variable_names=["settings", "format_version"], squeeze_me=True)
        else:
            with h5py.File(path) as file:
                metadata = dict(file.attrs)
        if metadata["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} was written by a newer isarlab (format_version "
                f"{metadata['format_version']} > {FORMAT_VERSION}): upgrade to read it"
            )
        stacks = {
            name: np.ascontiguousarray(v.reshape(-1, *v.shape[-2:])) for name, v in arrays.items()
        }
        return stacks, json.loads(metadata["settings"])


def read_image_stack(
    path: Path, variable: str | None, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Read the images that an external method formed from an export.

    Args:
        variable: the stack's name, or None if only one array has its shape.
        shape: (samples, rows, columns). The file may have the samples first or last.

    Returns:
        The images, of `shape`, and the file's `seconds`, of shape (samples,), or None.
    """
    count, row_count, column_count = shape
    candidates = [((row_count, column_count, count), -1), (shape, 0)]
    # If both candidates have the same shape, the later one decides the sample axis.
    if path.suffix.lower() == ".mat":
        candidates.reverse()
    sample_axis_by_shape = {
        tuple(length for length in stored_shape if length != 1): axis
        for stored_shape, axis in candidates
    }
    with open_arrays(path, limit_factor=_LIMIT_FACTOR) as stored:
        matches = [
            name
            for name, array in stored.items()
            if array.shape in sample_axis_by_shape
            and (name == variable or (not variable and name not in _ARRAY_NAMES))
        ]
        if len(matches) != 1:
            raise InputError(
                f"{path} must hold one stack of {count} images of {row_count}×{column_count}, or "
                "--variable must name it"
            )
        images = stored[matches[0]].load(_LIMIT_FACTOR)
        seconds = stored["seconds"].load().astype(float) if "seconds" in stored else None
    if images.dtype.names:
        images = images[images.dtype.names[0]] + 1j * images[images.dtype.names[1]]
    if count > 1:
        images = np.moveaxis(images, sample_axis_by_shape[images.shape], 0)
    if not np.isfinite(images).all():
        raise InputError(f"{path} must hold finite images, but {matches[0]} has NaN or Inf")
    if seconds is not None and seconds.shape != ((count,) if count > 1 else ()):
        raise InputError(
            f"{path} must hold `seconds` for each of its {count} images or for none, but they have "
            f"the shape {seconds.shape}"
        )
    images = np.ascontiguousarray(images.reshape(shape))
    return images, None if seconds is None else seconds.reshape(count)
