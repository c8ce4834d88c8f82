import csv
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from isarlab.io.runs import find_runs

PLUGIN = """
import torch, isarlab
@isarlab.register_model("gain")
class Gain(torch.nn.Module):
    def forward(self, echo, operator):
        return isarlab.Estimate({} * operator.adjoint(echo))
"""


@pytest.fixture
def user_model():
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/gain.yaml").write_text("name: gain")
    return ["-cd", "mine", "model=gain"]


def read_summary(cli, directory):
    cli("report", directory)
    with Path(directory, "summary.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_jobs_with_different_plugins_are_isolated_and_reported_separately(
    launch, tiny, user_model, cli
):
    Path("b").mkdir()
    Path("v.py").write_text(PLUGIN.format(1))
    Path("b/v.py").write_text(PLUGIN.format(0))
    launch("-m", *user_model, "seed=0,1", "plugins=[v.py],[b/v.py]", *tiny, "hydra.sweep.dir=s")
    zero_gain, unit_gain = read_summary(cli, "s")
    assert (zero_gain["method"], zero_gain["finished"]) == ("gain plugins=[b]", "2")
    assert (
        abs(float(zero_gain["complex_error_db_mean"]))
        < 1e-4
        < -float(unit_gain["complex_error_db_mean"])
    )


def test_edited_plugin_makes_a_run_stale(train, user_model, capsys):
    overrides = [*user_model, "plugins=[v.py]"]
    Path("helper.py").write_text("GAIN = 1")
    Path("v.py").write_text("import helper" + PLUGIN.format("helper.GAIN"))
    _, first = train(*overrides)
    train(*overrides)
    assert "already finished" in capsys.readouterr().out
    Path("helper.py").write_text("GAIN = 0")
    with pytest.raises(SystemExit, match="change in your code"):
        train(*overrides)
    assert train(*overrides, "stale=keep")[1] == first
    assert "already finished" not in capsys.readouterr().out
    assert train(*overrides, "stale=redo")[1]["complex_error_db"] == pytest.approx(0, abs=1e-4)
    assert json.loads(Path("run/superseded/1/metrics.json").read_text()) == first
    assert len(find_runs(Path("run"))) == 1


def test_replaced_and_deleted_weights_are_detected(train, monkeypatch, cli):
    first, second = (train("model=adn", f"seed={seed}", name=str(seed))[0] for seed in (0, 1))
    shutil.copy(first / "weights.safetensors", "w")
    train("model=adn", "weights=w", "training.steps=0")
    cli("evaluate", "run")
    shutil.copy(second / "weights.safetensors", "w")
    with pytest.raises(SystemExit, match="have changed since"):
        cli("evaluate", "run")
    with pytest.raises(SystemExit, match="the weights file"):
        train("model=adn", "weights=w", "training.steps=0")
    (second / "weights.safetensors").unlink()
    train("model=adn", "seed=1", name="1")
    torch.testing.assert_close(load_file(second / "weights.safetensors"), load_file("w"))
    monkeypatch.setattr(
        "isarlab.experiments.runs.provenance._hash_package_sources", lambda: "edited"
    )
    with pytest.raises(SystemExit, match="isarlab's code"):
        train("model=adn", "seed=1", name="1")


def test_sweep_over_hardware_runs_every_choice(launch, tiny, cli):
    launch("-m", "model=rd", *tiny[:-1], "hardware=cpu,auto", "hydra.sweep.dir=s")
    assert [row["method"] for row in read_summary(cli, "s")] == [
        "rd hardware=auto",
        "rd hardware=cpu",
    ]


def test_tied_and_complex_weights_are_stored(train, user_model):
    Path("tied.py").write_text("""
import torch, isarlab
@isarlab.register_model("gain")
class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList([torch.nn.Linear(32, 32, dtype=torch.complex64)] * 3)
    def forward(self, echo, operator):
        return isarlab.Estimate(self.blocks[0](self.blocks[2](operator.adjoint(echo))))
""")
    directory, _ = train(*user_model, "plugins=[tied.py]")
    assert len(load_file(directory / "weights.safetensors")) == 6
