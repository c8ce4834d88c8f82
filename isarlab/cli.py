"""The `isarlab` command. Each subcommand imports what it needs only when it runs."""

import argparse

from isarlab.commands import examples, lab, models
from isarlab.commands.image.command import run_image
from isarlab.commands.image.options import add_image_options
from isarlab.console import exit_on_user_error
from isarlab.fast.threads import limit_spin_count

# These also take the arguments that argparse does not know, as Hydra overrides.
_HYDRA_COMMANDS = {"train": lab.run_train, "evaluate": lab.run_evaluate, "export": lab.run_export}
_PLAIN_COMMANDS = {
    "image": run_image,
    "simulate": examples.run_simulate,
    "fetch": examples.run_fetch,
    "report": lab.run_report,
    "score": lab.run_score,
    "models": models.run_models,
    "finetune": models.run_finetune,
}


@exit_on_user_error()
def main() -> None:
    """Run the subcommand that `sys.argv` names."""
    limit_spin_count()  # before anything imports torch
    parser = _build_parser()
    options, overrides = parser.parse_known_args()
    if options.command in _HYDRA_COMMANDS:
        _HYDRA_COMMANDS[options.command](options, overrides)
    else:
        _PLAIN_COMMANDS[options.command](parser.parse_args())


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="isarlab", description="Sparse-aperture ISAR imaging.")
    commands = parser.add_subparsers(dest="command", required=True)
    add_image_options(
        commands.add_parser("image", help="image a recording, or a directory of them")
    )
    examples.add_simulate_options(
        commands.add_parser("simulate", help="write an example recording")
    )
    fetch = commands.add_parser("fetch", help="download a public recording into your cache")
    fetch.add_argument("name", choices=("yak42",))
    commands.add_parser("train", add_help=False, help="train and test a model; -m runs a sweep")
    evaluate = commands.add_parser(
        "evaluate",
        help="test saved weights over a grid of conditions",
        usage="isarlab evaluate WEIGHTS [KEY=VALUE[,VALUE...] ...]",
        epilog="example: isarlab evaluate adndeq data.ratio=0.5,0.25,0.1 data.snr_db=0,20",
    )
    evaluate.add_argument("weights", help="a weights file, a run's directory, or a shipped model")
    lab.add_report_options(
        commands.add_parser("report", help="write a sweep's page, tables and figures")
    )
    lab.add_export_options(
        commands.add_parser("export", help="write a split's samples for another method")
    )
    lab.add_score_options(
        commands.add_parser("score", help="score another method's images of an export")
    )
    commands.add_parser("models", help="list the shipped models, and when to choose each")
    models.add_finetune_options(
        commands.add_parser("finetune", help="adapt a model to recordings that have no labels")
    )
    return parser
