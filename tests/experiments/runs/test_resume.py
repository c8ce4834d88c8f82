"""A directory resumes only the run that it holds."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import isarlab
from isarlab import load_model
from isarlab.experiments.config.overrides import OverrideKeys, get_override_key
from isarlab.experiments.job import Job
from isarlab.experiments.runs.resume import StoredRun, lock_directory, restore_stored_settings
from isarlab.io.runs import RunDirectory
from isarlab.training.callbacks import StepProgressBar

SMALL_MODEL = ["model=admmnet", "model.stages=1"]


@pytest.fixture
def interrupted(train, monkeypatch):
    def raise_error(self, trainer, *_):
        if trainer.global_step == 3:
            raise OSError("simulated failure")

    overrides = ["model=admmnet", "training.validate_every=2"]
    with monkeypatch.context() as patch:
        patch.setattr(StepProgressBar, "on_train_batch_end", raise_error)
        with pytest.raises(SystemExit, match="simulated failure"):
            train(*overrides)
    return overrides


@pytest.mark.parametrize("recipe", [[*SMALL_MODEL, "scheduler=constant"], ["model=adn"]])
def test_larger_budget_extends_a_run_and_repeats_extra_tests(recipe, train):
    recipe = [*recipe, "+test.grid.data.ratio=[0.6]"]
    train(*recipe, "training.steps=3")
    directories = [
        train(*recipe, "training.steps=7", name=name)[0] for name in ("run", "uninterrupted")
    ]
    torch.testing.assert_close(
        *(load_file(f / "weights.safetensors") for f in directories), atol=0, rtol=0
    )
    assert (
        len(
            {
                json.loads(next(f.glob("tests/*/metrics.json")).read_text())["psnr"]
                for f in directories
            }
        )
        == 1
    )
    with pytest.raises(SystemExit, match=r"training\.steps differs"):
        train(*recipe, "training.steps=5")


def test_unrelated_slurm_checkpoint_is_not_loaded(train, monkeypatch):
    other, _ = train("model=adn", "seed=1", name="other")
    _, expected = train("model=adn", name="clean")
    shutil.copy(other / "checkpoints/last.ckpt", "hpc_ckpt_1.ckpt")
    for name, value in {"NTASKS": "1", "JOB_ID": "7", "JOB_NAME": "job", "PROCID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert train("model=adn")[1]["psnr"] == expected["psnr"]


def test_locked_directory_is_rejected(train, tmp_path):
    (tmp_path / "run").mkdir()
    with lock_directory(RunDirectory(tmp_path / "run")), pytest.raises(SystemExit, match="in use"):
        train("model=rd")
    assert RunDirectory(tmp_path / "run").is_unused()


def test_unrelated_config_file_is_not_overwritten(train):
    Path("run").mkdir()
    Path("run/config.yaml").write_text("mine: 1")
    with pytest.raises(SystemExit, match="no known run"):
        train("model=rd")
    assert Path("run/config.yaml").read_text() == "mine: 1"


def test_checkpoint_alone_identifies_the_run(train, interrupted):
    Path("run/config.yaml").unlink()
    Path("run/status.json").write_text("")
    with pytest.raises(SystemExit, match="seed"):
        train(*interrupted, "seed=1")
    assert train(*interrupted)[1]["psnr"] == train(*interrupted, name="uninterrupted")[1]["psnr"]


def test_damaged_checkpoint_is_rejected(train, interrupted):
    path = Path("run/checkpoints/last.ckpt")
    content = path.read_bytes()
    offset = content.index(load_model(path).analysis.detach().numpy().tobytes())
    path.write_bytes(content[:offset] + bytes(512) + content[offset + 512 :])
    with pytest.raises(SystemExit, match="damaged"):
        train(*interrupted)


def test_different_run_never_overwrites_a_finished_one(train):
    directory, metrics = train("model=rd")
    with pytest.raises(SystemExit, match="choose another directory"):
        train("model=rd", "seed=1")
    with pytest.raises(SystemExit, match="ratio"):
        train("model=rd", "data.ratio=7")
    assert train("model=rd") == (directory, metrics)


ADAM = "isarlab.training.optimizers.Adam"
COMMAND = ("model=adndeq", "data.size=16")


def make_config(steps=400, lr=0.003, target="isarlab.training.optimizers.Muon", **others):
    return {
        "model": {"name": "adndeq"},
        "data": {"name": "aircraft", "size": 16},
        "training": {"steps": steps},
        "optimizer": {"_target_": target, "lr": lr},
        "hardware": {"name": "auto"},
        "plugins": [],
        "seed": 0,
    } | others


def restore_keys(config, origin, command=COMMAND, stored_command=COMMAND):
    """Return the keys that are restored from `config`, if the defaults are `make_config()`."""
    keys = OverrideKeys(frozenset(map(get_override_key, command)))
    job = Job(RunDirectory(Path("run")), "name", override_keys=keys, overrides=command)
    return restore_stored_settings(make_config(), StoredRun(config, origin, stored_command), job)[1]


def test_stored_values_replace_the_defaults_of_a_later_release():
    config = make_config(600, 0.001, ADAM, hardware={"name": "cpu"})
    expected = ["training.steps", "optimizer._target_", "optimizer.lr"]
    assert restore_keys(config, {"version": "0.4.0"}) == expected
    assert restore_keys(config, None, stored_command=None) == expected
    assert restore_keys(make_config(steps=100), {"version": "0.4.0"}) == []


def test_same_release_restores_only_the_keys_that_were_restored_before():
    config, origin = make_config(600, 0.001), {"version": isarlab.__version__}
    assert restore_keys(config, origin) == []
    assert restore_keys(config, origin | {"restored": ["optimizer.lr"]}) == ["optimizer.lr"]


@pytest.mark.parametrize(
    ("command", "stored_command"),
    [
        ((*COMMAND, "optimizer.lr=0.003"), COMMAND),
        (COMMAND, (*COMMAND, "optimizer.lr=0.001")),
        ((*COMMAND, "optimizer=muon"), COMMAND),
        ((*COMMAND, "experiment=quick"), COMMAND),
        ((*COMMAND, "optimizer.lr=0.003"), None),
    ],
)
def test_keys_that_the_commands_choose_are_not_restored(command, stored_command):
    assert restore_keys(make_config(lr=0.001), {"version": "0.4.0"}, command, stored_command) == []


@pytest.mark.parametrize(
    "change",
    [
        {"plugins": ["marker.py"]},
        {"target": "marker.Optimizer"},
        {"lr": [{"_target_": "marker.get_rate"}]},
        {"lr": "${oc.env:RATE}"},
    ],
)
def test_stored_values_that_select_code_are_not_restored(change):
    assert restore_keys(make_config(**change), {"version": "0.4.0"}) == []


def test_edited_config_file_is_rejected(train):
    Path("mine/experiment").mkdir(parents=True)
    path, command = Path("mine/experiment/own.yaml"), ("-cd", "mine", "model=rd", "experiment=own")
    path.write_text("# @package _global_\ndata: {ratio: 0.5}")
    train(*command)
    path.write_text("# @package _global_\ndata: {ratio: 0.75}")
    with pytest.raises(SystemExit, match=r"data.ratio=0.5 there, and 0.75 now"):
        train(*command)
