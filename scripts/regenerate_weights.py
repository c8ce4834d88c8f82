"""Train the shipped weights again, from simulation alone.

python scripts/regenerate_weights.py [MODEL ...]
"""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from isarlab.io.runs import RunDirectory, make_directory_name
from isarlab.io.weights import SHIPPED_WEIGHTS_DIRECTORY, Weights, read_weights

PROJECT = Path(__file__).resolve().parents[1]
BASELINES = ("unet", "admmnet", "dnadmmnet", "pin", "adsrnet")


def run_experiment(experiment: str, *overrides: str) -> Path:
    """Train `experiment` with `overrides`, and return the path of its weights."""
    # The directory depends only on the arguments, so a second call resumes an interrupted run.
    parent = Path("outputs")
    directory = RunDirectory(parent / make_directory_name([experiment, *overrides], parent))
    command = [f"experiment={experiment}", f"hydra.run.dir={directory.path}", *overrides]
    subprocess.run([sys.executable, PROJECT / "train.py", *command], check=True)
    return directory.weights


def train_priornet() -> Weights:
    weights = run_experiment("priornet_pretrain", "model.gap_stages=0", "model.finish=false")
    for seed in (1, 2):
        weights = run_experiment("priornet_shipped", f"weights={weights}", f"seed={seed}")
    weights = run_experiment("priornet_finish", f"weights={weights}", "model.finish=true")
    # This run trains only the gap network, which it adds.
    gap_overrides = ("model.gap_stages=6", "model.always_exact=true")
    final = read_weights(run_experiment("priornet_gaps", f"weights={weights}", *gap_overrides))
    provenance = read_weights(weights).provenance | {"gap_net": final.provenance}
    return replace(final, settings=final.settings | {"always_exact": False}, provenance=provenance)


def train_baseline(model: str) -> Weights:
    return read_weights(run_experiment("equal_time", f"model={model}", "hydra.mode=RUN"))


def train_adndeq() -> Weights:
    weights_override = f"weights={run_experiment('adndeq_shipped')}"
    final = read_weights(
        run_experiment("adndeq_finish", weights_override, "model.warm_start=false")
    )
    # Chosen after training, on simulated validation scenes.
    inference_settings = {"warm_start": "bright", "tolerance": 0.003}
    return replace(final, settings=final.settings | inference_settings)


def train_adndeq_paper() -> Weights:
    final = read_weights(run_experiment("adndeq_paper_shipped"))
    # The paper's solver: plain Anderson acceleration, on every range cell.
    inference_settings = {"momentum": None, "skip_empty_cells": False}
    return replace(final, settings=final.settings | inference_settings)


def main() -> None:
    recipes: dict[str, Callable[[], Weights]] = {
        "adn": lambda: read_weights(run_experiment("adn_shipped")),
        "adndeq": train_adndeq,
        "adndeq_paper": train_adndeq_paper,
        "priornet": train_priornet,
        **{name: partial(train_baseline, name) for name in BASELINES},
    }
    for name in sys.argv[1:] or recipes:
        recipes[name]().write_file(SHIPPED_WEIGHTS_DIRECTORY / f"{name}.safetensors")


if __name__ == "__main__":
    main()
