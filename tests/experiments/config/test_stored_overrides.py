from pathlib import Path

import numpy as np
import pytest
import yaml

from isarlab.io.runs import RunDirectory, find_runs


@pytest.mark.parametrize("model", ["adn", "fista"])
def test_evaluate_repeats_the_stored_test(model, train, cli):
    Path("shapes").mkdir()
    for index in range(12):
        np.save(f"shapes/{index}.npy", np.random.default_rng(index).normal(size=(50, 3)))
    settings = [
        "data=shapenet",
        "data.root=shapes",
        "data.split_seed=4",
        "seed=3",
        "data.ratio=0.6",
    ]
    if model == "fista":
        settings.append("model.threshold=0.2")
    directory, metrics = train(f"model={model}", *settings)
    cli("evaluate", directory, "hydra.sweep.dir=again")
    cli("evaluate", directory, "seed=8", "hydra.sweep.dir=reseeded")
    (repeated,), (reseeded,) = find_runs(Path("again")), find_runs(Path("reseeded"))
    assert repeated.read_metrics()["psnr"] == metrics["psnr"] != reseeded.read_metrics()["psnr"]
    assert reseeded.read_config()["data"]["split_seed"] == 4
    if model == "adn":
        with pytest.raises(SystemExit, match="were trained on"):
            cli("evaluate", directory, "data.split_seed=0,1,2,3")


def test_evaluate_imports_no_code_from_a_stored_config(train, cli):
    directory, _ = train("model=rd")
    Path("marker.py").write_text("open('ran', 'w')")
    config = yaml.safe_load((directory / "config.yaml").read_text())
    RunDirectory(directory).write_config(config | {"plugins": ["marker.py"]})
    cli("evaluate", directory)
    for change in ({"_target_": "marker.Data"}, {"target": {"_target_": "marker.Data"}}):
        RunDirectory(directory).write_config(config | {"data": config["data"] | change})
        with pytest.raises(SystemExit, match=r"name it again|names code"):
            cli("evaluate", directory)
    assert not Path("ran").exists()


def test_evaluate_tests_saved_weights_over_a_grid(train, cli, tiny):
    directory, metrics = train("model=adn", "model.stages=2")
    renamed = directory.rename(directory.with_name("it's a=run, (1)"))
    data_overrides = [argument for argument in tiny if argument.startswith("data")]
    cli("evaluate", renamed, "data.ratio=0.25,0.75", "hydra.sweep.dir=grid", *data_overrides)
    runs = {run.read_config()["data"]["ratio"]: run for run in find_runs(Path("grid"))}
    assert runs[0.25].read_metrics()["psnr"] == pytest.approx(metrics["psnr"])
    assert runs[0.75].read_metrics()["psnr"] > metrics["psnr"]
    assert runs[0.75].read_config()["model"]["stages"] == 2
    assert not list(Path("grid").rglob("*.ckpt"))


def test_evaluate_overrides_the_solver_step_limit(cli, tiny):
    data_overrides = [argument for argument in tiny if argument.startswith("data")]
    cli("evaluate", "adndeq", "model.max_steps=2,5", "hydra.sweep.dir=grid", *data_overrides)
    assert [run.read_metrics()["steps"] for run in find_runs(Path("grid"))] == [2, 5]
