import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import isarlab
import isarlab.cli
from isarlab.data.build import build_data
from isarlab.experiments.launch import main

# A few small scenes: enough to exercise a run in a second.
TINY = [
    "data.size=32",
    "data.train_scenes=6",
    "data.validation_scenes=3",
    "data.test_scenes=3",
    "training.steps=4",
    "hardware=cpu",
]


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("WANDB_", "SLURM_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


@pytest.fixture(scope="session")
def project():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def third_party():
    directory = Path(os.environ.get("ISARLAB_DATA", "unset"))
    if not directory.is_dir():
        pytest.skip("set ISARLAB_DATA to the directory of third-party echoes and shapes")
    return directory.resolve()


@pytest.fixture
def tiny():
    return list(TINY)


@pytest.fixture
def launch(monkeypatch):
    """Run the training command in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["train.py", *map(str, arguments)])
        main()

    return run


@pytest.fixture
def train(launch, tmp_path):
    """Run one tiny job, and return its directory and test metrics."""

    def run(*overrides, name="run"):
        directory = tmp_path / name
        provided_keys = {override.partition("=")[0] for override in overrides}
        defaults = [
            override for override in TINY if override.partition("=")[0] not in provided_keys
        ]
        launch(*defaults, *overrides, f"hydra.run.dir={directory}")
        return directory, json.loads((directory / "metrics.json").read_text())

    return run


@pytest.fixture(scope="session")
def aircraft():
    """Range profiles of a small simulated aircraft, a mask of half the pulses, and its image."""
    batch = build_data("aircraft", size=(64, 96), ratio=1, snr_db=30).make_sample("test", 0)
    profiles = np.fft.fftshift(np.fft.ifft(batch.echo[0].numpy(), axis=0, norm="ortho"), axes=0)
    mask = np.random.default_rng(0).random(96) < 0.5
    return profiles, mask, isarlab.reconstruct(profiles, domain="range", model="rd").image


@pytest.fixture(scope="session")
def error_db():
    def compute_error_db(image, reference):
        image, reference = np.asarray(image, complex), np.asarray(reference, complex)
        return 20 * np.log10(np.linalg.norm(image - reference) / np.linalg.norm(reference) + 1e-30)

    return compute_error_db


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the `isarlab` command in this process, and return what it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["isarlab", *map(str, arguments)])
        isarlab.cli.main()
        return capsys.readouterr().out

    return run
