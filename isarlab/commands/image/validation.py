"""Checks of the arguments and the output paths of `isarlab image`, before anything is read."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from isarlab.errors import InputError, require_integer, require_number

_MAX_DYNAMIC_RANGE_DB = 200
_MAX_AXIS_LIMIT = 1e30  # in the axis's unit


def validate_options(options: Namespace) -> None:
    """Raise an `InputError` for the first argument that is out of range or in conflict."""
    require_number(
        "--dynamic-range",
        options.dynamic_range,
        maximum=_MAX_DYNAMIC_RANGE_DB,
        exclude_minimum=True,
    )
    for name in ("length", "step"):
        if getattr(options, name) is not None:
            require_integer(f"--{name}", getattr(options, name))
    if message := next(_find_conflicts(options), None):
        raise InputError(message)


def validate_outputs(outputs_by_input: dict[Path, list[Path]], options: Namespace) -> None:
    """Raise an `InputError` for an output that has the wrong format, is one of the inputs, or
    would replace a file that isarlab did not write."""
    sources = (options.mask, options.indices, options.model, options.reference, options.background)
    inputs = [*outputs_by_input, *(Path(source).expanduser() for source in sources if source)]
    input_ids = {_get_file_id(path) for path in inputs} - {None}
    formats = ("npz", "mat", "gif") if options.frames else ("png", "npz", "mat", "csv")
    for output in (path for paths in outputs_by_input.values() for path in paths):
        if _get_file_id(output) in input_ids:
            raise InputError(f"{output} is an input, and is never overwritten: choose another name")
        file_format = output.suffix[1:].lower()
        if file_format not in formats or output.is_dir():
            hint = " (.gif needs --frames)" if file_format == "gif" else ""
            raise InputError(f"{output} must be a .{', .'.join(formats)} file{hint}")
        if output.exists() and not options.overwrite:
            from isarlab.io.results import is_isarlab_output

            if not is_isarlab_output(output):
                raise InputError(
                    f"{output} is not a result of isarlab's: choose another name, "
                    "or add --overwrite"
                )


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """The device and inode, which every link to a file shares, or None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _find_conflicts(options: Namespace) -> Iterator[str]:
    yield from _find_reading_conflicts(options)
    yield from _find_interval_conflicts(options)
    yield from _find_radar_conflicts(options)
    if options.auto and (options.align or options.keystone or options.manoeuvre or options.polar):
        yield "--auto chooses the motion steps: give it or them, not both"
    if (options.reference is None) != (options.reference_dbsm is None):
        yield "give --reference and --reference-dbsm together"
    for limits in (options.x_limits, options.y_limits):
        if limits and not -_MAX_AXIS_LIMIT < limits[0] < limits[1] < _MAX_AXIS_LIMIT:
            yield f"--x-limits and --y-limits each take a lower and then a higher number: {limits}"
    if options.format and not options.input.expanduser().is_dir():
        yield "--format is for a directory; a file's format is its suffix"


def _find_reading_conflicts(options: Namespace) -> Iterator[str]:
    if options.mask and options.indices:
        yield "give --mask or --indices, not both"
    if options.index_base is not None and not options.indices:
        yield "--index-base is for --indices"
    if 0 < [options.shape, options.parts, options.order].count(None) < 3:
        yield "headerless binary needs --shape, --parts and --order"
    if not options.shape and (options.dtype != "float32" or options.big_endian or options.offset):
        yield "--dtype, --big-endian and --offset are for headerless binary: give --shape too"
    selectors = (options.variable, options.channel, options.columns)
    if options.shape and any(selector is not None for selector in selectors):
        yield "headerless binary has no variables, channels or columns"
    reads_all_channels = options.channel_axis is not None and options.channel is None
    if reads_all_channels and (options.frames or options.reference):
        yield "--frames and --reference are for one channel: add --channel"


def _find_interval_conflicts(options: Namespace) -> Iterator[str]:
    if options.sharpest and options.frames:
        yield "give --sharpest or --frames, not both"
    if options.length and not (options.sharpest or options.frames):
        yield "--length is for --sharpest or --frames"
    if options.step and not options.frames:
        yield "--step is for --frames"
    if options.frames and options.auto and options.turn_deg is not None:
        yield "with --frames and --turn-deg, name the motion steps in place of --auto"
    if options.frames and (options.held_out or options.compare or options.mark):
        yield "--held-out, --compare and --mark are for one image, not --frames"
    if options.domain == "image" and (options.pulses or options.sharpest or options.frames):
        yield "a formed image has no pulses to choose from"


def _find_radar_conflicts(options: Namespace) -> Iterator[str]:
    required = (options.carrier_hz, options.bandwidth_hz)
    optional = (options.prf_hz, options.turn_deg, options.sample_rate_hz)
    if None in required and any(value is not None for value in (*required, *optional)):
        yield "axes in metres need both --carrier-hz and --bandwidth-hz"
    if options.polar and options.turn_deg is None:
        yield "--polar needs --carrier-hz, --bandwidth-hz and --turn-deg"
    if options.domain == "raw" and None in (
        *required,
        options.sample_rate_hz,
        options.pulse_width_s,
    ):
        yield (
            "--domain raw needs --carrier-hz, --bandwidth-hz, --sample-rate-hz and --pulse-width-s"
        )
    if options.pulse_width_s is not None and options.domain != "raw":
        yield "--pulse-width-s is for --domain raw"
