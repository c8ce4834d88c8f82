"""The images of one recording, and the measurements that its outputs share."""

from argparse import Namespace
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import nn

from isarlab.analysis.diagnostics import has_target, held_out_error_db, measure_band
from isarlab.analysis.intervals import IntervalChoice
from isarlab.analysis.scatterers import Table, find_scatterers
from isarlab.imaging import Result
from isarlab.physics.band import Band


@dataclass(frozen=True)
class Frame:
    """The image of one interval of pulses. If the recording has several channels, `channel_stack`
    holds them all and `result` is the strongest."""

    pulses: slice
    result: Result
    channel_stack: Result | None = None

    @classmethod
    def from_result(cls, pulses: slice, result: Result) -> "Frame":
        """For the result of one matrix or of a stack of channels."""
        if result.image.ndim == 2:
            return cls(pulses, result)
        strongest = np.linalg.norm(np.asarray(result.echo, complex), axis=(1, 2)).argmax()
        return cls(pulses, result.item(int(strongest)), result)


@dataclass(frozen=True)
class ImagedRecording:
    """One recording's frames. Each measurement is computed once, when an output first needs it.

    Attributes:
        options: the command's arguments.
        interval_choice: what `--sharpest` chose, in the pulse indices of the whole file.
        calibration_db: what to add to `signal_db` for dBsm, given `--reference`.
        lists_scatterers: an output needs the scatterer table.
    """

    options: Namespace
    frames: list[Frame]
    model: nn.Module
    interval_choice: IntervalChoice | None
    calibration_db: float | None
    lists_scatterers: bool

    @property
    def result(self) -> Result:
        """That of the middle frame, which the measurements describe."""
        return self.frames[len(self.frames) // 2].result

    @cached_property
    def scatterers(self) -> Table:
        return self._find_scatterers(self.result)

    @property
    def unexplained_fraction(self) -> float | None:
        """None if no output lists scatterers, or if there is no target to explain."""
        if not self.lists_scatterers:
            return None
        if len(fractions := self.scatterers["unexplained_fraction"]):
            return float(fractions[0])
        return 1.0 if self.has_target else None

    @cached_property
    def csv_table(self) -> Table:
        """The scatterers of each channel in turn, with a `channel` column if there are several."""
        if (stack := self.frames[0].channel_stack) is None:
            return self.scatterers
        tables = []
        for channel in range(len(stack.image)):
            table = self._find_scatterers(stack.item(channel))
            tables.append(table | {"channel": np.full(len(table["row"]), channel, float)})
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

    @cached_property
    def held_out_db(self) -> float | None:
        return held_out_error_db(self.result, self.model) if self.options.held_out else None

    @cached_property
    def has_target(self) -> bool:
        return any(has_target(frame.result) for frame in self.frames)

    @cached_property
    def band(self) -> Band:
        return measure_band(self.result)

    def _find_scatterers(self, result: Result) -> Table:
        return find_scatterers(
            result, self.options.dynamic_range, calibration_db=self.calibration_db
        )
