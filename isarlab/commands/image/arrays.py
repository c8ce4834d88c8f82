"""The .npz and .mat outputs of `isarlab image`."""

from pathlib import Path
from typing import Any

import numpy as np

from isarlab.commands.image.frames import Frame, ImagedRecording
from isarlab.io.results import write_arrays
from isarlab.preprocessing.layout import Layout

_OMITTED_FIELDS = ("echo", "domain", "radar", "band", "unresampled", "ungated_cell_count")
_OMITTED_OPTIONS = ("output", "pulses", "overwrite")


def write_result_arrays(
    output: Path, input_name: str, layout: Layout, imaged: ImagedRecording
) -> None:
    """Write the results' numeric fields, with the command's arguments and the input's layout as
    the settings. Under `--frames`, each field has a first axis for the frames."""
    options = imaged.options
    frames = [_collect_arrays(frame, options.oversample) for frame in imaged.frames]
    arrays = frames[0]
    if options.frames:
        arrays = {
            name: np.stack(np.broadcast_arrays(*(frame[name] for frame in frames)))
            for name in arrays
        }
    measurements = {
        "held_out_db": imaged.held_out_db,
        "calibration_db": imaged.calibration_db,
        "unexplained_fraction": imaged.unexplained_fraction,
    }
    settings = {
        name: value for name, value in vars(options).items() if name not in _OMITTED_OPTIONS
    }
    write_arrays(output, arrays | measurements, settings | {"input": input_name} | vars(layout))


def _collect_arrays(frame: Frame, oversample: int) -> dict[str, Any]:
    result, mask = frame.channel_stack or frame.result, frame.result.mask
    arrays = {
        name: values
        for name, values in vars(result).items()
        if values is not None and name not in _OMITTED_FIELDS
    }
    rows, columns = (
        (np.arange(side) - side // 2) / oversample for side in frame.result.image.shape
    )
    return arrays | {
        "range_cells": rows,
        "doppler_cells": columns,
        "mask": mask[0] if len(mask) == 1 else mask,
        "applied": " ".join(result.applied),
        "pulses": [frame.pulses.start, frame.pulses.stop],
    }
