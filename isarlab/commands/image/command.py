"""The entry point of `isarlab image`: it pairs inputs with outputs, and runs the job."""

import gc
from argparse import Namespace
from collections import Counter
from pathlib import Path

from isarlab.commands.image.options import OUTPUT_FORMATS
from isarlab.commands.image.validation import validate_options, validate_outputs
from isarlab.errors import InputError


def run_image(options: Namespace) -> None:
    """Image a file or a directory, by the arguments that `add_image_options` defines."""
    validate_options(options)
    source = options.input.expanduser()
    outputs = [path.expanduser() for path in options.output]
    is_directory = source.is_dir()
    outputs_by_input = (
        _list_outputs(source, outputs, options) if is_directory else {source: outputs}
    )
    validate_outputs(outputs_by_input, options)

    # Importing torch makes no garbage, yet a sixth of its time goes to garbage collection.
    gc.disable()
    from isarlab.commands.image.job import ImageJob
    from isarlab.fast.allocator import retain_freed_memory

    gc.freeze()
    gc.enable()
    retain_freed_memory()

    job = ImageJob(options)
    if is_directory:
        from isarlab.commands.image.directory import process_directory

        process_directory(job, outputs_by_input)
    else:
        print(*job.process_file(source, outputs), sep="\n")


def _list_outputs(
    input_directory: Path, outputs: list[Path], options: Namespace
) -> dict[Path, list[Path]]:
    """The output files of each recording in `input_directory`. `outputs` must be one directory."""
    from isarlab.io.formats.registry import SUPPORTED_SUFFIXES

    output_directory, *others = outputs
    has_file_suffix = output_directory.suffix[1:].lower() in OUTPUT_FORMATS
    if others or output_directory.is_file() or (has_file_suffix and not output_directory.is_dir()):
        raise InputError("for a directory of recordings, give one output directory and --format")
    recordings = [
        path
        for path in sorted(input_directory.iterdir())
        if path.is_file()
        and not path.name.startswith(".")
        and (options.shape or path.suffix.lower() in SUPPORTED_SUFFIXES)
    ]
    if output_directory.is_dir() and output_directory.samefile(input_directory):
        from isarlab.io.results import is_isarlab_output

        recordings = [path for path in recordings if not is_isarlab_output(path)]
    if not recordings:
        raise InputError(f"{input_directory} holds no {', '.join(SUPPORTED_SUFFIXES)} files")

    # A recording keeps its suffix in the output's name if its stem alone would collide.
    name_counts = Counter(name.lower() for path in recordings for name in {path.stem, path.name})
    formats = options.format or ["gif" if options.frames else "png"]
    outputs_by_input = {}
    for path in recordings:
        stem = path.name if name_counts[path.stem.lower()] > 1 else path.stem
        outputs_by_input[path] = [output_directory / f"{stem}.{suffix}" for suffix in formats]
    return outputs_by_input
