"""`isarlab simulate` and `isarlab fetch`: recordings to try."""

import argparse
from pathlib import Path

from isarlab.commands.image.options import parse_shape
from isarlab.errors import InputError


def add_simulate_options(parser: argparse.ArgumentParser) -> None:
    """Add every argument of `isarlab simulate` to its subparser."""
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, help="a new .mat or .npz file")
    add("--size", type=parse_shape, default=(256, 256), metavar="RANGExPULSES")
    add("--ratio", type=float, default=1.0, help="the fraction of pulses received")
    add(
        "--pattern",
        choices=("azimuth", "gapped", "block", "periodic", "thinned", "ends"),
        default="azimuth",
    )
    add("--snr-db", type=float, default=20.0)
    add("--walk-cells", type=float, default=0.0, help="how far the target moves in range")
    add("--phase-error", type=float, default=0.0, help="half-width in radians, on each pulse")
    add("--scatterers", type=int, default=350, help="how many the aircraft has")
    add("--heading-deg", type=float, help="90 points the nose away from the radar")
    add("--raw", action="store_true", help="write uncompressed chirps in place of range profiles")
    add("--truth", type=Path, metavar="FILE", help="a new .mat or .npz file for the true image")
    add("--seed", type=int, default=0)


def run_simulate(options: argparse.Namespace) -> None:
    """Write a simulated recording, and print the flags that describe its radar."""
    settings = vars(options).copy()
    del settings["command"], settings["output"], settings["truth"]
    output, *truth = (path.expanduser() for path in (options.output, options.truth) if path)
    for path in (output, *truth):
        if path.suffix.lower() not in (".mat", ".npz") or path.exists() or truth == [output]:
            raise InputError(f"{path} must be a new .mat or .npz file")

    from isarlab.data.example import simulate_example_recording
    from isarlab.io.results import write_arrays

    recording = simulate_example_recording(**settings)
    # A second complex matrix would make the echo's file ambiguous.
    image = {"true_image": recording.pop("true_image")}
    for path, arrays in zip((output, *truth), (recording, image), strict=False):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_arrays(path, arrays, settings)
    keys = ("carrier_hz", "bandwidth_hz", "prf_hz", "sample_rate_hz", "pulse_width_s")
    flags = [f"--{key.replace('_', '-')} {recording[key]:g}" for key in keys if key in recording]
    if options.raw:
        flags.append("--domain raw")
    print(f"wrote {output}, from a radar with {' '.join(flags)}")


def run_fetch(options: argparse.Namespace) -> None:
    """Download the recording `options.name`, and print its origin and its path."""
    from isarlab.io import download

    source = download.SOURCES[options.name]
    path = download.download_to_cache(source)
    print(f"{source.origin}\n{path}")
