"""`isarlab train`, `evaluate`, `report`, `export` and `score`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_report_options(parser: ArgumentParser) -> None:
    """Add the arguments of `isarlab report`."""

    def parse_names(text: str) -> list[str]:
        return [name.strip() for name in text.split(",")]

    def parse_integers(text: str) -> list[int]:
        return list(map(int, text.split(",")))

    add = parser.add_argument
    add(
        "directory",
        type=Path,
        metavar="FOLDER",
        help="a sweep's directory, or any directory of runs",
    )
    add(
        "--rows",
        type=parse_names,
        default=(),
        help="of method, ratio, snr_db, data, or any setting",
    )
    add("--columns", type=parse_names, default=(), help="the same, across the table")
    add("--metrics", type=parse_names, default=(), help="as in psnr,complex_error_db,mine:max")
    add("--methods", type=parse_names, default=(), help="which to show, in this order")
    add(
        "--rename",
        action="append",
        default=[],
        dest="renames",
        metavar="OLD=NEW",
        help="another label for a method; repeat the option for each",
    )
    add("--baseline", help="the method that differences are taken from; by default the best")
    add("--samples", type=parse_integers, default=(0,), help="the test samples to draw, as in 0,3")


def add_export_options(parser: ArgumentParser) -> None:
    """Add the arguments of `isarlab export`."""
    parser.usage = "isarlab export OUTPUT [--split SPLIT] [--run FOLDER] [KEY=VALUE ...]"
    add = parser.add_argument
    add("output", type=Path, help="a new .mat or .h5 file")
    add("--split", choices=("train", "validation", "test"), default="test")
    add("--run", type=Path, help="take the data settings and the seed from this run")


def add_score_options(parser: ArgumentParser) -> None:
    """Add the arguments of `isarlab score`."""
    add = parser.add_argument
    add("export", type=Path, help="a test split from `isarlab export`")
    add("images", type=Path, help="a .mat, .h5, .npy or .npz file with an image for each sample")
    add("--name", required=True, help="the method's name in the report")
    add("-o", "--output", type=Path, required=True, help="the sweep's directory to add it to")
    add("--variable", help="which array, if several could be the images")


def run_train(_: Namespace, arguments: list[str]) -> None:
    """Run Hydra's command line `arguments`."""
    from isarlab.experiments.launch import launch_command

    launch_command(arguments)


def run_evaluate(options: Namespace, arguments: list[str]) -> None:
    """Test `options.weights` in a sweep over the Hydra overrides `arguments`."""
    from isarlab.experiments.config.stored_overrides import make_evaluation_overrides
    from isarlab.experiments.launch import launch_command

    launch_command(
        [*arguments, "--multirun"], make_evaluation_overrides(options.weights, arguments)
    )


def run_report(options: Namespace) -> None:
    """Write the report of a directory of runs, and print the paths of its files."""
    from isarlab.reporting.report import write_report

    settings = {key: value for key, value in vars(options).items() if key != "command"}
    print(*write_report(settings.pop("directory"), **settings), sep="\n")


def run_export(options: Namespace, arguments: list[str]) -> None:
    """Export a split of the data that `options.run` and the overrides `arguments` describe."""
    from isarlab.experiments import external_methods

    sample_count = external_methods.export_split(
        options.output, options.split, options.run, arguments
    )
    print(f"wrote {sample_count} samples to {options.output}")


def run_score(options: Namespace) -> None:
    """Score the images of an external method as a new run, and print its metrics."""
    from isarlab.experiments import external_methods
    from isarlab.reporting.tables import format_metrics_table

    run = external_methods.score_images(
        options.export, options.images, options.variable, options.name, options.output
    )
    print(f"{format_metrics_table({}, run.read_metrics())}\nrun: {run.path}")
