from pathlib import Path

import pytest
import yaml

from isarlab.experiments.launch import compose_run_config
from isarlab.io.runs import RunDirectory, find_runs
from isarlab.reporting.sweep import read_sweep

SMALL_MODEL = ["model=admmnet", "model.stages=1"]


@pytest.mark.parametrize(
    "overrides",
    [["model=adndeq", "weights=adndeq", "model.max_steps=2"], ["model=unet", "optimizer=lbfgs"]],
)
def test_cfg_job_prints_the_config_that_runs(overrides, train, launch, tiny, capsys):
    launch(*tiny, *overrides, "--cfg", "job")
    printed = yaml.safe_load(capsys.readouterr().out)
    assert printed == RunDirectory(train(*overrides)[0]).read_config()


@pytest.mark.parametrize(
    "overrides",
    [
        "model=pin training.loss=mse",
        "data=measured data.path=echo.npy training.steps=5",
        "model=adn training.batch_size=2",
        "model=adn optimizer.decay=0.1",
        "model=unet training.equilibrium.gradient=exact",
        "training.equilibrium.gradient=exact training.equilibrium.damping=0.5",
        "scheduler=cosine optimizer.decay=0.1",
        "data.pattern=complete data.ratio=0.5",
        "model.solver=plain model.momentum=0.1",
        "model=unet test.stages=true",
        "test.masks=3",
        "scale=paper",
        "-m model=pin training.loss=mse,log",
    ],
)
def test_unused_override_is_rejected(overrides, launch):
    with pytest.raises(
        SystemExit, match=f"{overrides.split()[-1].partition('=')[0]} would do nothing"
    ):
        launch(*overrides.split())


def test_sweep_accepts_an_override_that_only_some_jobs_use(launch, tiny, capsys):
    launch("-m", "model=pin,admmnet,rd", "training.loss=mse", *tiny, "hydra.sweep.dir=s")
    assert capsys.readouterr().out.count("not used") == 2
    losses = [run.read_config()["training"].get("loss") for run in find_runs(Path("s"))]
    assert losses == ["mse", None, None]


def test_loader_settings_resolve_to_one_value_each(train, launch):
    command = *SMALL_MODEL, "+data.batch_size=2", "+data.workers=0", "scheduler=constant"
    run = RunDirectory(train(*command, "training.steps=1")[0])
    config = run.read_config()
    assert (config["training"]["batch_size"], config["hardware"]["workers"]) == (2, 0)
    assert not {"batch_size", "workers"} & config["data"].keys()
    assert compose_run_config(["model=adn", "+data.batch_size=2"])["optimizer"]["scenes"] == 2
    with pytest.raises(SystemExit, match=r"training.batch_size=3 conflicts with data.batch_size=2"):
        launch(*command, "training.batch_size=3")

    # As 0.7.0 stored the same run.
    config["data"]["batch_size"], config["training"]["batch_size"] = 2, 4
    run.write_config(config)
    (group,) = read_sweep(run.path)
    assert group.runs[0].settings["training.batch_size"] == 2
    train(*command, "training.steps=2")
    assert run.read_status()["training"]["steps"] == 2
