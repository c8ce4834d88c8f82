"""Files that earlier releases wrote. Those in `tests/stored` must never be regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from hydra.utils import get_class
from safetensors.torch import load_file
from scipy.io import loadmat, savemat

from isarlab import load_model, reconstruct
from isarlab.io.checkpoints import read_checkpoint
from isarlab.io.migrations import migrate_config, migrate_provenance
from isarlab.io.runs import RunDirectory
from isarlab.reporting.sweep import read_sweep

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("path", sorted(STORED.glob("*.safetensors")), ids=lambda path: path.stem)
def test_stored_weights_reproduce_the_stored_image(path, error_db):
    stored = np.load(path.with_suffix(".npz"))
    settings = {} if path.stem.startswith("adn_") else {"precision": "float32"}
    current = reconstruct(stored["echo"], domain="range", model=load_model(path, **settings))
    assert error_db(current.image, stored["image"]) < -50
    if "std" in stored:
        # These echoes show no target, and since format 3 such error bars allow for even speckle.
        speckle = current.noise_power * (path.stem[-1] in "12")
        assert error_db(np.sqrt(current.std**2 - speckle), stored["std"]) < -50


@pytest.mark.parametrize("directory", ["runs_format_1", "runs_format_2"])
def test_finished_run_is_reported(cli, tmp_path, directory):
    shutil.copytree(STORED / directory, "runs")
    cli("report", "runs")
    (run,) = [run for group in read_sweep(tmp_path / "runs") for run in group.finished_runs]
    assert run.metrics["psnr"] == json.loads(Path("runs/finished/metrics.json").read_text())["psnr"]


def test_interrupted_format_1_run_resumes(launch, capsys):
    shutil.copytree(STORED / "runs_format_1", "runs")
    launch(*Path("runs/command.txt").read_text().split(), "hydra.run.dir=runs/interrupted")
    assert "continuing" in capsys.readouterr().out
    new, old = (
        json.loads(Path(f"runs/{n}/metrics.json").read_text()) for n in ("interrupted", "finished")
    )
    assert new["psnr"] == pytest.approx(old["psnr"], abs=0.05)


def test_arrays_of_a_stored_result_are_still_written(cli):
    stored = np.load(STORED / "image_format_1.result.npz", allow_pickle=False)
    cli("simulate", "-o", "echo.npz", "--size", "16x16", "--ratio", 0.5)
    cli("image", "echo.npz", "-o", "now.npz", "--domain", "range")
    current = np.load("now.npz")
    assert {name: (current[name].shape, current[name].dtype.kind) for name in stored} == {
        name: (stored[name].shape, stored[name].dtype.kind) for name in stored
    }


def test_stored_checkpoint_matches_the_weights_file():
    run = STORED / "runs_format_2/finished"
    models = (load_model(run / name) for name in ("checkpoints/last.ckpt", "weights.safetensors"))
    torch.testing.assert_close(*(model.state_dict() for model in models))


def test_stored_export_is_scored(cli):
    savemat("external.mat", {"images": 1.1 * loadmat(STORED / "export_format_1.mat")["label"]})
    cli("score", STORED / "export_format_1.mat", "external.mat", "--name", "external", "-o", "runs")
    (path,) = Path("runs").glob("*/metrics.json")
    assert json.loads(path.read_text())["complex_error_db"] == pytest.approx(-20, abs=0.01)


def test_single_network_priornet_run_resumes(train):
    command = "model=priornet", "model.stages=2", "model.width=8"
    directory, before = train(*command, "model.gap_stages=0", "model.finish=false")
    # Reduce the run to what run format 1 stored.
    run = RunDirectory(directory)
    config, checkpoint = run.read_config(), read_checkpoint(run.checkpoint)
    del config["model"]["gap_stages"], config["model"]["finish"], checkpoint["isarlab"]
    run.write_config(config)
    torch.save(checkpoint, run.checkpoint)
    (directory / "status.json").write_text('{"format_version": 1, "status": "running"}')
    for _ in range(2):
        status = json.loads((directory / "status.json").read_text()) | {"status": "running"}
        (directory / "status.json").write_text(json.dumps(status))
        assert train(*command)[1]["psnr"] == pytest.approx(before["psnr"], abs=0.01)


def test_adndeq_run_is_extended_with_the_stored_recipe(launch, capsys):
    shutil.copytree(STORED / "runs_0_4_0/adndeq", "run")
    overrides = json.loads(Path("run/status.json").read_text())["overrides"]
    overrides.remove("training.steps=4")
    for steps in (5, 6):
        launch(*overrides, f"training.steps={steps}", "hydra.run.dir=run")
        assert "continuing" in capsys.readouterr().out
        config = yaml.safe_load(Path("run/config.yaml").read_text())
        assert config["optimizer"]["name"] == "adam"
        assert config["training"]["equilibrium"]["gradient"] == "damped"
        assert json.loads(Path("run/status.json").read_text())["training"]["steps"] == steps


def test_stale_run_restarts_with_the_current_defaults(launch):
    shutil.copytree(STORED / "runs_0_4_0/adndeq", "run")
    run = RunDirectory(Path("run"))
    run.figure.write_text("The stored run omits its figure, and would count as unfinished.")
    launch(*run.read_status()["overrides"], "stale=redo", "hydra.run.dir=run")
    assert run.read_config()["optimizer"]["name"] == "muon"
    assert RunDirectory(Path("run/superseded/1")).read_config()["optimizer"]["name"] == "adam"


def test_run_with_a_callback_and_a_scheduler_resumes_to_the_uninterrupted_weights(launch, capsys):
    """0.7.0 wrote the checkpoint on SIGTERM after 5 of 8 steps, and the weights without a stop."""
    shutil.copytree(STORED / "runs_0_7_0/interrupted", "run")
    run = RunDirectory(Path("run"))
    launch(*run.read_status()["overrides"], "hydra.run.dir=run")
    assert "continuing" in capsys.readouterr().out
    expected = load_file(STORED / "runs_0_7_0/uninterrupted.safetensors")
    torch.testing.assert_close(load_file(run.weights), expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "target",
    [
        "isarlab.data.aircraft.AircraftDataModule",
        "isarlab.data.measured.MeasuredDataModule",
        "isarlab.data.measured.RecordingsDataModule",
        "isarlab.data.mixed.MixedDataModule",
        "isarlab.data.points.PointsDataModule",
        "isarlab.data.scatterers.ScatterersDataModule",
        "isarlab.data.shapenet.ShapeNetDataModule",
        "isarlab.experiments.launch.WriteReport",
        "isarlab.training.optimizers.Adam",
        "isarlab.training.optimizers.Muon",
        "isarlab.training.processor_time.ProcessorTime",
        "isarlab.training.schedules.Cosine",
        "isarlab.training.schedules.StepDecay",
    ],
)
def test_stored_target_is_still_the_path_of_the_class(target):
    assert get_class(target).__module__ == target.rpartition(".")[0]


def test_format_1_config_gets_the_implicit_settings():
    config = {
        "seed": 3,
        "model": {"name": "priornet", "stages": 5},
        "data": {"name": "shapenet", "pattern": "complete", "ratio": 0.25},
        "optimizer": {"name": "adam", "decay": 0.5},
        "training": {"equilibrium": {"damping": 0.9}},
    }
    migrated = migrate_config(config)
    assert migrated["model"] == config["model"] | {"gap_stages": 0, "finish": False}
    assert migrated["data"] == config["data"] | {"ratio": 1, "seed": 3, "split_seed": 3}
    assert migrated["optimizer"]["_target_"] == "isarlab.training.optimizers.Adam"
    assert migrated["scheduler"] == {"name": "step", "decay": 0.5}
    assert migrated["training"]["equilibrium"]["gradient"] == "damped"
    assert migrate_config(migrated) == migrated
    provenance = migrate_provenance({"seed": 3, "data": {"name": "shapenet"}})
    assert provenance["data"]["split_seed"] == 3


def test_format_1_config_of_an_untrained_model_has_no_training_settings():
    config = {"model": {"name": "admm", "rho": 0.4}, "data": {}, "training": {"steps": 500}}
    migrated = migrate_config(config)
    assert (migrated["training"], migrated["model"]["fineness"]) == ({"steps": 0}, 1)
