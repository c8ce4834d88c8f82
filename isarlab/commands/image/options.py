"""The options of `isarlab image`. Nothing heavy is imported here, so that --help is instant."""

import argparse
import re
from pathlib import Path

OUTPUT_FORMATS = ("png", "npz", "mat", "csv", "gif")
MOTION_STEPS = ("align", "autofocus", "keystone", "manoeuvre", "polar")


def add_image_options(parser: argparse.ArgumentParser) -> None:
    """Add every argument of `isarlab image` to its subparser."""
    parser.add_argument("input", type=Path, help="a recording, or a directory of them")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        action="append",
        required=True,
        help=f"a .{', .'.join(OUTPUT_FORMATS)} file (may be repeated), or a directory",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="also replace files that isarlab did not write"
    )

    add = parser.add_argument_group("reading").add_argument
    add("--variable", help="which matrix, as in data.fp; I,Q joins two real ones")
    add("--domain", choices=("range", "frequency", "raw", "image"), help="what the samples are")
    add("--pulse-axis", type=int, choices=(0, 1), help="0 if each row is a pulse")
    add("--band", choices=("rising", "baseband"), help="baseband samples start at the carrier")
    add("--conjugate", action="store_true", help="for the opposite sign convention")
    add("--channel-axis", type=int, metavar="A", help="the axis of a cube's channels, from 0")
    add("--channel", type=int, metavar="K", help="the one channel to image, from 0")
    add(
        "--columns",
        type=_parse_columns,
        metavar="F,A,RE,IM",
        help="with one sample in each row; from 1",
    )
    add("--mask", metavar="SOURCE", help="1 where received: a file, or a variable of the input")
    add("--indices", metavar="SOURCE", help="the pulses received: the same, or as in 0,3,4,9")
    add("--index-base", type=int, choices=(0, 1), help="the number of the first pulse")

    add = parser.add_argument_group("headerless binary").add_argument
    add("--shape", type=parse_shape, metavar="ROWSxCOLUMNS")
    add(
        "--dtype", default="float32", help="float32 (default), float64, or int or uint of 8, 16, 32"
    )
    add("--parts", choices=("interleaved", "planar", "iiqq"), help="planar is all I, then all Q")
    add("--order", choices=("row", "column"), help="MATLAB writes by column")
    add("--big-endian", action="store_true")
    add("--offset", type=int, default=0, metavar="BYTES")

    add = parser.add_argument_group("cleaning").add_argument
    add("--gate", type=_parse_interval, metavar="A:B", help="keep these range samples; from 0")
    add("--background", type=Path, metavar="FILE", help="an empty-room recording to subtract")
    add("--keep-interference", action="store_true", help="keep jammed pulses and frequencies")

    add = parser.add_argument_group("which pulses").add_argument
    add(
        "--pulses",
        type=_parse_interval,
        metavar="A:B",
        help="from A up to, not including, B; from 0",
    )
    add("--sharpest", action="store_true", help="choose the interval that resolves the most")
    add("--frames", action="store_true", help="slide through the recording: a stack or a .gif")
    add("--length", type=int, metavar="PULSES", help="of that interval, or of each frame (64)")
    add("--step", type=int, metavar="PULSES", help="between frames (half their length)")

    add = parser.add_argument_group("motion").add_argument
    add("--auto", action="store_true", help="take the cleaning and motion steps that help")
    add("--align", action="store_true", help="remove the target's range walk")
    add("--autofocus", action="store_true", help="remove a phase error on each pulse")
    add("--autofocus-method", choices=("joint", "pga", "entropy", "alternating"))
    add("--keystone", action="store_true", help="remove migration through range cells")
    add("--manoeuvre", "--maneuver", action="store_true", help="remove quadratic phase")
    add("--polar", action="store_true", help="resample wide-angle data; needs --turn-deg")

    add = parser.add_argument_group("axes in metres").add_argument
    add("--carrier-hz", type=float, metavar="HZ")
    add("--bandwidth-hz", type=float, metavar="HZ")
    add("--prf-hz", type=float, metavar="HZ", help="adds Doppler in hertz and the rotation rate")
    add("--sample-rate-hz", type=float, metavar="HZ", help="in range, if above the bandwidth")
    add("--pulse-width-s", type=float, metavar="S", help="of the chirp, for --domain raw")
    add(
        "--turn-deg", type=float, metavar="DEG", help="clockwise, over the whole file; or estimated"
    )

    add = parser.add_argument_group("levels in dBsm").add_argument
    add("--reference", metavar="FILE_OR_DB", help="a sphere's recording, or its signal_db")
    add("--reference-dbsm", type=float, metavar="DBSM", help="that sphere's RCS")

    add = parser.add_argument_group("imaging and output").add_argument
    add("--model", default="default", help="a name from `isarlab models`, or a weights file")
    add("--window", choices=("taylor", "hamming"), help="a taper on both axes, for any model")
    add("--oversample", type=int, default=1, metavar="K")
    add("--device", help="cpu or cuda")
    add("--held-out", action="store_true", help="report the error on held-out pulses")
    add("--compare", action="store_true", help="also draw range-Doppler and the sampling pattern")
    add("--dynamic-range", type=float, default=40, metavar="DB")
    add("--no-zoom", action="store_true", help="draw the whole image around a small target")
    add("--y-limits", type=float, nargs=2, metavar=("A", "B"), help="of range, in the axis's unit")
    add("--x-limits", type=float, nargs=2, metavar=("A", "B"), help="of cross-range or Doppler")
    add("--no-apodise", action="store_true", help="draw the image's pixels, with their sidelobes")
    add("--mark", action="store_true", help="draw the scatterers and their errors over the image")
    add(
        "--format",
        choices=OUTPUT_FORMATS,
        action="append",
        help="for a directory (png); may be repeated",
    )


def list_requested_steps(options: argparse.Namespace) -> list[str]:
    """Those of `MOTION_STEPS` that the parsed arguments request by name."""
    flags = vars(options) | {"autofocus": options.autofocus or options.autofocus_method}
    return [step for step in MOTION_STEPS if flags[step]]


def parse_shape(text: str) -> tuple[int, int]:
    """An argparse type for two sizes, as in 256x512."""
    if not (sides := re.fullmatch(r"(\d+) *[xX×,] *(\d+)", text)):
        raise argparse.ArgumentTypeError(f"expected two sizes as in 256x512, not {text!r}")
    return int(sides[1]), int(sides[2])


def _parse_columns(text: str) -> list[int]:
    if not re.fullmatch(r"\d+(,\d+){3}", text):
        raise argparse.ArgumentTypeError(f"expected four columns as in 1,2,3,4, not {text!r}")
    return [int(column) for column in text.split(",")]


def _parse_interval(text: str) -> slice:
    if not (ends := re.fullmatch(r"(\d*):(\d*)", text)):
        raise argparse.ArgumentTypeError(f"expected an interval as in 0:64, not {text!r}")
    return slice(*(int(end) if end else None for end in ends.groups()))
