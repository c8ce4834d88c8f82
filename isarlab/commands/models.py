"""`isarlab models` and `isarlab finetune`."""

import argparse
from pathlib import Path


def run_models(_: argparse.Namespace) -> None:
    """Print the table of shipped models."""
    from isarlab.reporting.model_catalog import describe_models

    print(describe_models())


def add_finetune_options(parser: argparse.ArgumentParser) -> None:
    """Add every argument of `isarlab finetune` to its subparser."""
    add = parser.add_argument
    add("recordings", nargs="+", help="files whose missing pulses are zeros or NaN")
    add("-o", "--output", type=Path, required=True, help="the weights file to write")
    add("--model", default="default", help="the weights to start from")
    add("--steps", type=int, default=100)
    add("--domain", choices=("range", "frequency"), help="what axis 0 holds")
    add("--pulse-axis", type=int, choices=(0, 1), help="0 if each row is a pulse")
    add("--variable", help="which matrix to read, if a file has several")


def run_finetune(options: argparse.Namespace) -> None:
    """Fine-tune a model, by the arguments that `add_finetune_options` defines."""
    from isarlab.fast.allocator import retain_freed_memory
    from isarlab.preprocessing.recording_loader import read_recording
    from isarlab.training.selfsupervised import finetune

    retain_freed_memory()
    layout = {"domain": options.domain, "pulse_axis": options.pulse_axis}
    recordings = [
        read_recording(path, options.variable, option_prefix="--", **layout)
        for path in options.recordings
    ]
    outcome = finetune(
        [recording.compute_spectrum() for recording in recordings],
        options.output,
        [recording.mask for recording in recordings],
        domain="frequency",
        model=options.model,
        steps=options.steps,
    )
    print(f"held-out error: {outcome.before_db:.2f} dB before, {outcome.after_db:.2f} dB after")
    description = "fine-tuned weights" if outcome.improved else "no gain, so the starting weights"
    print(f"{description}: {options.output}")
