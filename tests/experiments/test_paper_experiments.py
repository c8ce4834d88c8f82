import csv
from pathlib import Path

import numpy as np
import pytest
import yaml

from isarlab.experiments.config.file_source import CONFIG_DIRECTORY

SWEEPS = {
    path.stem: yaml.safe_load(path.read_text())["hydra"]["sweeper"]["params"]
    for path in sorted((CONFIG_DIRECTORY / "experiment").glob("*.yaml"))
    if "sweeper:" in path.read_text()
}


@pytest.fixture
def experiment(launch, tiny, aircraft):
    """Run an experiment at a tiny size, and return the rows of its summary."""
    np.save("echo.npy", aircraft[0][16:48, :32])

    def run(name, *overrides):
        is_measured = name.startswith(("adndeq", "adn_measured")) and name != "adndeq_memory"
        recording = ["test.recording=echo.npy", "test.masks=1"] if is_measured else []
        tiny[tiny.index("training.steps=4")] = "training.steps=2"
        launch(f"experiment={name}", *tiny, *recording, "hydra.sweep.dir=sweep", *overrides)
        assert Path("sweep/report.html").exists()
        with open("sweep/summary.csv", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return run


@pytest.mark.parametrize("scale", ["small", "paper"])
@pytest.mark.parametrize("name", SWEEPS)
@pytest.mark.slow
def test_every_experiment_runs_and_reports(name, scale, experiment):
    # The first value of each swept key at one scale, and the last at the other.
    index = 0 if scale == "small" else -1
    values = [f"{key}={str(value).split(',')[index]}" for key, value in SWEEPS[name].items()]
    rows = experiment(name, f"scale={scale}", *values)
    assert rows and all(row["finished"] == "1" and float(row["psnr_mean"]) > 0 for row in rows)


@pytest.mark.slow
def test_grid_of_tests_uses_one_training(experiment):
    rows = experiment("adndeq_mismatch", "model.width=8")
    measured = {(row["ratio"], row["snr_db"]) for row in rows if "measured" in row["data"]}
    assert measured == {(r, s) for r in ("0.5", "0.25", "0.1") for s in ("20", "0")}
    assert len(list(Path().rglob("weights.safetensors"))) == 1


@pytest.mark.slow
def test_memory_grows_with_depth_only_when_unrolled(experiment):
    rows = experiment("adndeq_memory", "training.equilibrium.forward_steps=5,20")
    deq_5, deq_20, unrolled_5, unrolled_20 = (float(row["training_memory_mb_mean"]) for row in rows)
    assert deq_20 < 1.1 * deq_5 and unrolled_20 > 3 * unrolled_5
