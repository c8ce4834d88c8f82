"""One recording, from its file through the stages of imaging to its outputs."""

import math
import re
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import numpy as np

from isarlab.analysis.diagnostics import measure_state_focus
from isarlab.analysis.intervals import IntervalChoice, choose_interval
from isarlab.analysis.scatterers import calibrate
from isarlab.commands.image.arrays import write_result_arrays
from isarlab.commands.image.findings import describe_findings, describe_layout
from isarlab.commands.image.frames import Frame, ImagedRecording
from isarlab.commands.image.options import list_requested_steps
from isarlab.commands.image.reading import read_matrix, read_target
from isarlab.errors import InputError, require_number
from isarlab.fast.parallel import open_worker_pool, wait_for_results
from isarlab.imaging import estimate_target_rotation, form_image, resolve_model
from isarlab.io.results import write_table
from isarlab.io.weights import load_model
from isarlab.limits import MAX_SAMPLES
from isarlab.motion.pipeline import MotionOptions, compensate_motion
from isarlab.physics.radar import Radar
from isarlab.preprocessing.layout import Layout
from isarlab.preprocessing.pipeline import preprocess_echo
from isarlab.preprocessing.recording_loader import Recording
from isarlab.preprocessing.state import EchoState

_DEFAULT_FRAME_LENGTH = 64  # pulses
_MAX_FRAME_COUNT = 2000
_MIN_TRANSPOSE_GAIN_DB = 1  # of the image's area, for the other axis to count as the pulses


class ImageJob:
    """What the recordings of one command share: its arguments, model, radar and calibration."""

    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.model = load_model(options.model)
        self.radar = None
        if options.carrier_hz is not None:
            sampling = options.prf_hz, options.sample_rate_hz, options.pulse_width_s
            self.radar = Radar(options.carrier_hz, options.bandwidth_hz, *sampling)
        self.reference_domain: str | None = None
        self.calibration_db = None if options.reference is None else self._compute_calibration_db()

    def process_file(self, path: Path, outputs: list[Path]) -> list[str]:
        """Image the recording at `path`, write `outputs`, and return the lines to print."""
        options = self.options
        recording = read_target(path, options)
        if self.reference_domain not in (None, recording.layout.domain):
            raise InputError(
                f"the reference is in the {self.reference_domain} domain and {path} is not, so "
                "their levels cannot be compared"
            )
        intervals, choice = self._select_intervals(recording)
        if len(intervals) > 1:
            frames = self._form_sequence(recording, intervals)
        else:
            recording, frame = self._form_single_frame(recording, intervals[0])
            frames = [frame]
        lists_scatterers = options.mark or any(file.suffix.lower() == ".csv" for file in outputs)
        imaged = ImagedRecording(
            options, frames, self.model, choice, self.calibration_db, lists_scatterers
        )
        lines, layout = [describe_layout(path, recording)], recording.layout
        del recording  # A large one would add to the peak memory of the outputs.
        lines += describe_findings(imaged)
        for output in outputs:
            _write_output(output, path.name, layout, imaged)
        return [*lines, *(f"wrote {output}" for output in outputs)]

    def _compute_calibration_db(self) -> float:
        options = self.options
        require_number("--reference-dbsm", options.reference_dbsm, minimum=-200, maximum=200)
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", options.reference):
            return float(options.reference_dbsm - float(options.reference))
        reference = read_matrix(Path(options.reference).expanduser(), options)
        self.reference_domain = domain = reference.layout.domain
        state = preprocess_echo(
            reference.echo, reference.mask, domain=domain, radar=self.radar, band=options.band
        )
        return calibrate(form_image(state, "rd"), options.reference_dbsm)

    def _select_intervals(self, recording: Recording) -> tuple[list[slice], IntervalChoice | None]:
        """The pulses of each frame, and the choice behind them under `--sharpest`."""
        options, (cell_count, pulse_count) = self.options, recording.echo.shape[-2:]
        pulses = options.pulses or slice(None)
        start, stop = pulses.start or 0, pulse_count if pulses.stop is None else pulses.stop
        if not start < stop <= pulse_count:
            raise InputError(f"--pulses {start}:{stop} is not an interval within 0:{pulse_count}")
        if options.length and options.length > stop - start:
            raise InputError(f"--length {options.length} is more than the {stop - start} pulses")
        if options.sharpest:
            choice = self._choose_sharpest_interval(recording, slice(start, stop))
            return [choice.interval], choice
        if not options.frames:
            return [slice(start, stop)], None
        length = options.length or min(_DEFAULT_FRAME_LENGTH, stop - start)
        starts = range(start, stop - length + 1, options.step or max(1, length // 2))
        pixel_count = len(starts) * length * cell_count * options.oversample**2
        if len(starts) > _MAX_FRAME_COUNT or pixel_count > MAX_SAMPLES:
            raise InputError(f"{len(starts)} frames of {length} pulses are too many: raise --step")
        intervals = [slice(first, first + length) for first in starts]
        nonempty = [interval for interval in intervals if recording.mask[..., interval].any()]
        return nonempty or intervals[:1], None

    def _choose_sharpest_interval(self, recording: Recording, pulses: slice) -> IntervalChoice:
        """Within `pulses`, and in the indices of the whole recording."""
        options = self.options
        translation = MotionOptions(
            align=options.align or options.auto,
            autofocus=options.autofocus_method or options.autofocus or options.auto,
        )
        state = self._preprocess_pulses(recording, pulses).select_strongest_item()
        choice = choose_interval(state, translation, options.length)
        return IntervalChoice(
            slice(pulses.start + choice.interval.start, pulses.start + choice.interval.stop),
            np.r_[np.full(pulses.start, np.nan), choice.doppler_spread],
        )

    def _form_sequence(self, recording: Recording, intervals: list[slice]) -> list[Frame]:
        """Only the motion depends on the frame before, so other cores form the images meanwhile."""
        state: EchoState | None = None
        previous_start, pending = 0, []
        with open_worker_pool(self.options.device) as submit:
            for pulses in intervals:
                previous = None if state is None else (state, pulses.start - previous_start)
                state = self._add_rotation(self._compensate_pulses(recording, pulses, previous))
                previous_start = pulses.start
                pending.append(submit(self._form_frame, pulses, state))
            return wait_for_results(pending)

    def _form_single_frame(self, recording: Recording, pulses: slice) -> tuple[Recording, Frame]:
        """The frame, and the recording in the orientation in which it was imaged.

        Motion steps treat the two axes differently. If the pulse axis was only assumed, the
        orientation that they focus clearly better is therefore the right one.
        """
        state = self._compensate_pulses(recording, pulses)
        if self._can_transpose(recording):
            echo, other_axis = recording.echo.swapaxes(-1, -2), 1 - recording.layout.pulse_axis
            other = Recording(echo, np.ones(echo.shape[-1], bool), Layout("frequency", other_axis))
            other_pulses = slice(0, echo.shape[-1])
            with suppress(InputError):
                other_state = self._compensate_pulses(other, other_pulses)
                focus = measure_state_focus(other_state)
                if focus.compute_gain_db(measure_state_focus(state)) > _MIN_TRANSPOSE_GAIN_DB:
                    recording, pulses, state = other, other_pulses, other_state
        state = self._add_rotation(state)
        return recording, self._form_frame(pulses, state)

    def _can_transpose(self, recording: Recording) -> bool:
        options, layout = self.options, recording.layout
        is_assumed = layout.domain == "frequency" and not layout.is_axis_known
        is_cropped = options.pulses or options.sharpest or options.frames or options.gate
        has_steps = options.auto or bool(list_requested_steps(options))
        return bool(is_assumed and has_steps and not is_cropped and recording.mask.all())

    def _preprocess_pulses(self, recording: Recording, pulses: slice) -> EchoState:
        options = self.options
        return preprocess_echo(
            recording.echo[..., pulses],
            recording.mask[..., pulses],
            domain=recording.layout.domain,
            oversample=options.oversample,
            radar=self.radar,
            band=options.band,
            channels=recording.echo.ndim == 3,
            gate=options.gate,
            keep_interference=options.keep_interference,
            device=options.device,
        )

    def _compensate_pulses(
        self, recording: Recording, pulses: slice, previous: tuple[EchoState, int] | None = None
    ) -> EchoState:
        options, fraction = self.options, (pulses.stop - pulses.start) / recording.echo.shape[-1]
        motion = MotionOptions(
            align=options.align,
            autofocus=options.autofocus_method or options.autofocus,
            keystone=options.keystone,
            polar=options.polar,
            manoeuvre=options.manoeuvre,
            auto=options.auto,
            turn_rad=None
            if options.turn_deg is None
            else math.radians(options.turn_deg) * fraction,
        )
        state = self._preprocess_pulses(recording, pulses)
        # The model moves to the device once, and not for every frame.
        self.model = resolve_model(self.model, state.echo.device)
        return compensate_motion(
            state,
            motion,
            self.model,
            previous_frame=previous,
            needs_band=options.window is not None,
        )

    def _add_rotation(self, state: EchoState) -> EchoState:
        """`state` with an estimated rotation, if it has a radar and `--turn-deg` is not set."""
        if state.radar is None or state.rotation_rad is not None:
            return state
        return estimate_target_rotation(state, self.model)

    def _form_frame(self, pulses: slice, state: EchoState) -> Frame:
        return Frame.from_result(pulses, form_image(state, self.model, self.options.window))


def _write_output(output: Path, input_name: str, layout: Layout, imaged: ImagedRecording) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    suffix = output.suffix.lower()
    if suffix in (".png", ".gif"):
        # Matplotlib is slow to import.
        from isarlab.commands.image.figures import write_figure

        write_figure(output, input_name, imaged)
    elif suffix == ".csv":
        write_table(output, imaged.csv_table)
    else:
        write_result_arrays(output, input_name, layout, imaged)
