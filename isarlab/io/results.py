"""What `isarlab image` stores: arrays as .npz or .mat, and scatterers as .csv."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from isarlab.errors import InputError
from isarlab.io.files import write_atomically
from isarlab.io.formats.registry import open_arrays

FORMAT_VERSION = 1
# Stored in the metadata of every figure, so that only isarlab's own figures are overwritten.
FIGURE_MARKER = "Drawn by isarlab"
_REQUIRED_ARRAYS = {"image", "settings", "format_version", "range_cells", "doppler_cells"}
_OPTIONAL_ARRAYS = {
    *("mask", "pulses", "phase", "shift", "converged", "steps", "noise_power", "std", "copies"),
    *("range_m", "doppler_hz", "cross_range_m", "turn_rad", "rotation_rad_s", "held_out_db"),
    *("turn_std_rad", "rate_change", "gain", "calibration_db", "unexplained_fraction"),
    *("applied", "jammed_pulses", "jammed_frequencies", "clipped_share"),
}
_SCATTERER_HEADER = re.compile(
    rb"row,column,[a-z_,]*level_db,amplitude,phase_rad"
    rb"(,signal_db,[a-z0-9_,]*(chirp_rad|unexplained_fraction|rcs_dbsm|channel))?\r?\n"
)
# The start of a file that is searched for the header or the marker.
_PREVIEW_BYTES = 2048


def is_stored_result(names: Collection[str]) -> bool:
    """Whether a file whose arrays have these `names` is a result of `isarlab image`."""
    return {"image", "range_cells", "doppler_cells"} <= set(names)


def is_isarlab_output(path: Path) -> bool:
    """Whether `isarlab image` wrote this existing file, and no array was added to it since."""
    if path.suffix.lower() in (".npz", ".mat"):
        try:
            with open_arrays(path) as arrays:
                return is_stored_result(arrays) and {*arrays} <= _REQUIRED_ARRAYS | _OPTIONAL_ARRAYS
        except InputError:
            return False
    with path.open("rb") as file:
        preview = file.read(_PREVIEW_BYTES)
    if path.suffix.lower() == ".csv":
        return bool(_SCATTERER_HEADER.match(preview))
    return FIGURE_MARKER.encode() in preview


def write_arrays(path: Path, arrays: dict[str, Any], settings: dict[str, Any]) -> None:
    """Write the `arrays` that are not None to a .npz or .mat file, atomically.

    `settings` is stored as JSON text, so that neither format needs objects.
    """
    content = {name: np.asarray(value) for name, value in arrays.items() if value is not None}
    content["settings"] = np.array(json.dumps(settings, default=str))
    content["format_version"] = np.array(FORMAT_VERSION)
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        if path.suffix.lower() == ".npz":
            np.savez(file, allow_pickle=False, **content)
        else:
            from scipy.io import savemat

            savemat(file, content)


def write_table(path: Path, columns: dict[str, np.ndarray]) -> None:
    """Write real `columns` of equal length to a CSV file, atomically, with 7 significant digits."""
    with write_atomically(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        rows = np.column_stack(list(columns.values()))
        np.savetxt(file, rows, fmt="%.7g", delimiter=",", header=",".join(columns), comments="")
