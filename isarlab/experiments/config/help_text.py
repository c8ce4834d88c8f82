"""The text of `isarlab train --help`: the main keys, and the choices of each config group."""

import textwrap
from pathlib import Path

from isarlab.experiments.config.file_source import CONFIG_DIRECTORY

_LINE_WIDTH = 100
_KEY_COLUMN_WIDTH = 28
_INTRODUCTION = """\
usage: isarlab train [-m] [KEY=VALUE ...]

Train a model, test it, and write its weights, scores and images to a directory.

  isarlab train name=Ours model=adndeq data.ratio=0.1
  isarlab train -m model=adn,fista data.ratio=0.5,0.25 seed=0,1 hydra.sweep.dir=outputs/sweep
  isarlab report outputs/sweep"""
_CONCLUSION = "docs/training.md describes the other keys."
# The groups that a user chooses from. The others are chosen by these groups' files.
_GROUPS = ("model", "data", "optimizer", "scheduler", "callbacks", "hardware", "logger")
_KEYS = {
    "name": "the run's label in tables, figures, directories and W&B",
    "seed": "fixes the starting weights, and the data unless data.seed is set",
    "weights": "a weights file, checkpoint or shipped model to start from",
    "plugins": "Python files that register your models, denoisers, losses or metrics: [mine.py]",
    "model.KEY": "a setting of the model, such as model.stages for adn",
    "data.ratio": "the fraction of the samples that is measured",
    "data.snr_db": "the signal-to-noise ratio in dB",
    "data.pattern": "which samples are missing, such as azimuth, range, both or gapped",
    "data.phase_error": "phase errors in the test; data.train_phase_error is for training",
    "data.size": "the size of an echo: 128, or [frequencies,pulses]",
    "training.steps": "the number of optimizer steps; 0 only tests",
    "training.batch_size": "samples in a step, over all processes",
    "training.loss": "the name of a built-in or registered loss",
    "training._target_": "your own LightningModule, as in my_module.MyTraining",
    "optimizer.lr": "the learning rate",
    "trainer.KEY": "an argument of Lightning's Trainer, such as trainer.fast_dev_run=true",
    "hardware.workers": "processes that generate samples",
    "hydra.run.dir": "the run's directory; repeat a command with it to resume the run",
    "hydra.sweep.dir": "the sweep's directory; jobs that have finished in it are skipped",
    "stale": "refuse, redo or keep a stored run whose code or files have changed",
}
_OPTIONS = {
    "-m, --multirun": "run each combination of comma-separated values",
    "--cfg job": "print every setting of the run, and do not run it",
    "-cd, --config-dir DIRECTORY": "add your own files to the config groups",
    "--hydra-help": "list Hydra's other options",
}


def format_help(user_directory: Path | None) -> str:
    """Return the help. Its choices include the files in `user_directory`, from `--config-dir`."""
    directories = [path for path in (CONFIG_DIRECTORY, user_directory) if path]
    choices = {
        group: ", ".join(
            sorted({file.stem for path in directories for file in (path / group).glob("*.yaml")})
        )
        for group in (*_GROUPS, "experiment")
    }
    sections = {"choices, as in model=adn": choices, "main keys": _KEYS, "options": _OPTIONS}
    tables = [_format_section(title, rows) for title, rows in sections.items()]
    return "\n\n".join([_INTRODUCTION, *tables, _CONCLUSION])


def _format_section(title: str, description_by_key: dict[str, str]) -> str:
    lines = [f"{title}:"]
    for key, description in description_by_key.items():
        indent = f"  {key:<{_KEY_COLUMN_WIDTH}} "
        lines += textwrap.wrap(
            description, _LINE_WIDTH, initial_indent=indent, subsequent_indent=" " * len(indent)
        )
    return "\n".join(lines)
