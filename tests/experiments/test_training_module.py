"""A user's LightningModule as `training._target_`, and the choice between strips and scenes."""

import csv
import json
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

import isarlab
from isarlab.io.runs import RunDirectory

MODULES = """
from pathlib import Path
import pytorch_lightning as pl, torch
from isarlab.lightning import AdnModule, ImagingModule

class Unchanged(ImagingModule):
    pass

class Lbfgs(AdnModule):
    pass

class Residual(ImagingModule):
    def __init__(self, model, weight=1.0, **options):
        super().__init__(model, **options)
        self.weight = weight

    def compute_sample_losses(self, batch):
        error = batch.operator.forward(self(batch.echo, batch.operator).image) - batch.echo
        return self.weight * error.norm(dim=(1, 2))

    def validation_step(self, batch, batch_index):
        self.log("val/residual", self.compute_sample_losses(batch).mean())

class Plain(pl.LightningModule):
    def __init__(self, model, optimizer):
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.model, self.gain = model, torch.nn.Parameter(torch.ones(()))

    def training_step(self, batch, batch_index):
        if self.global_step == 3 and Path("interrupt").exists():
            raise OSError("interrupted")
        assert batch.echo.shape == (2, 32, 32)
        image = self.model(batch.echo + 0.01 * torch.randn_like(batch.echo), batch.operator).image
        return (self.gain * image - batch.label).norm()

    def configure_optimizers(self):
        return self.hparams.optimizer(params=self.parameters())

class Misnamed(pl.LightningModule):
    def __init__(self, model):
        super().__init__()
        self.network = model
"""
SHAPE_RECORDERS = """
import torch, isarlab

class Recorder(torch.nn.Module):
    def __init__(self, is_local=False):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(0.5))
        if is_local:
            self.is_local = True

    def forward(self, image, operator=None):
        with open("rows.txt", "a") as file:
            print("train" if self.training else "test", image.shape[1], file=file)
        if operator is None:
            return self.gain * image
        return isarlab.Estimate(self.gain * operator.adjoint(image))

isarlab.register_denoiser("recorder")(Recorder)
isarlab.register_model("recorder")(Recorder)
"""
SMALL_MODEL = ("model=dnadmmnet", "model.width=4", "model.stages=1", "model.depth=3")
PLAIN = (*SMALL_MODEL, "training._target_=mine.Plain", "training.batch_size=2")


@pytest.fixture(autouse=True)
def _write_modules(_isolated):
    Path("mine.py").write_text(MODULES)


def assert_equal_weights(first, second):
    weights = [load_file(directory / "weights.safetensors") for directory in (first, second)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("class_name", "overrides"),
    [("Unchanged", SMALL_MODEL), ("Lbfgs", ("model=adn", "model.stages=2"))],
)
def test_an_empty_subclass_trains_as_its_base_class(train, class_name, overrides):
    expected, _ = train(*overrides, name="expected")
    actual, _ = train(*overrides, f"training._target_=mine.{class_name}")
    assert_equal_weights(actual, expected)
    assert "_target_" not in RunDirectory(expected).read_config()["training"]


def test_a_plain_module_resumes_exactly_and_becomes_stale_when_edited(train, capsys):
    overrides = (*PLAIN, "training.validate_every=2")
    expected, _ = train(*overrides, name="expected")
    Path("interrupt").touch()
    with pytest.raises(SystemExit):
        train(*overrides)
    assert isarlab.load_model("run/checkpoints/last.ckpt").built_from["width"] == 4
    Path("interrupt").unlink()
    actual, _ = train(*overrides)
    assert "continuing from" in (actual / "train.log").read_text()
    assert_equal_weights(actual, expected)

    Path("mine.py").write_text(MODULES.replace("0.01", "0.025"))
    with pytest.raises(SystemExit, match="a change in your code"):
        train(*overrides)
    with pytest.raises(SystemExit, match=r"training\._target_.* differs"):
        train(*SMALL_MODEL, "training.batch_size=2", "training.validate_every=2")


@pytest.mark.slow
def test_a_sweep_compares_a_users_module_with_the_built_in_one(launch, tiny, cli):
    overrides = ("training._target_=null,mine.Residual", "+training.weight=0")
    launch("-m", *SMALL_MODEL, *tiny, *overrides, "training.validate_every=2", "hydra.sweep.dir=s")
    statuses = [json.loads(path.read_text()) for path in Path("s").glob("*/status.json")]
    losses = {status["training"]["loss_name"]: status["training"]["loss"] for status in statuses}
    assert losses.keys() == {"log", "Residual"} and losses["Residual"] == 0
    cli("report", "s")
    with Path("s/summary.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len({row["method"] for row in rows if row["psnr_mean"]}) == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("training._target_=mine.Absent", "mine.Absent is not found"),
        ("training._target_=torch.nn.Identity", "expected a subclass of"),
        ("training._target_=mine.Misnamed", "in self.model"),
        ("training._target_=mine.Misnamed optimizer.lr=0.1", "has no keyword optimizer"),
        ("training._target_=mine.Plain training.loss=mse", "Plain has no keyword loss"),
        ("training._target_=mine.Plain scheduler=cosine", "Plain has no keyword scheduler"),
        ("training._target_=mine.Residual +training.wait=1", "wait is not a setting.*weight"),
        ("training._target_=mine.Residual optimizer=lbfgs", "add optimizer=adam"),
        ("training._target_=mine.Plain callbacks=best_checkpoint", "has no validation_step"),
        ("training._target_=mine.Lbfgs", "add optimizer=lbfgs"),
    ],
)
def test_a_wrong_setting_gets_one_error(train, overrides, message):
    with pytest.raises(SystemExit, match=message):
        train(*SMALL_MODEL, *overrides.split())


@pytest.mark.parametrize(
    ("overrides", "expected_rows"),
    [
        ("model=adndeq model.denoiser=recorder", 32),
        ("model=adndeq model.denoiser=recorder +model.denoiser_settings.is_local=true", 16),
        ("model=dnadmmnet model.denoiser=recorder", 32),
        ("model=dnadmmnet model.denoiser=recorder training.strip_cells=8", 8),
        ("model=recorder", 32),
        ("model=recorder +model.is_local=true", 16),
    ],
)
def test_only_a_local_module_trains_on_strips(train, overrides, expected_rows):
    Path("recorders.py").write_text(SHAPE_RECORDERS)
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/recorder.yaml").write_text("name: recorder")
    directory, _ = train(
        "-cd", "mine", "plugins=[recorders.py]", "training.steps=1", *overrides.split()
    )
    assert set(Path("rows.txt").read_text().splitlines()) == {f"train {expected_rows}", "test 32"}
    training = yaml.safe_load((directory / "config.yaml").read_text())["training"]
    assert (training.get("strip_cells") or 32) == expected_rows
