from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from isarlab.data.module import SceneDataModule
from isarlab.io.checkpoints import get_model_tensors, read_checkpoint
from isarlab.io.runs import RunDirectory
from isarlab.training.trainable import TrainableModule

SMALL_MODEL = ["model=admmnet", "model.stages=1"]
ALL_PHASES = [
    "model.width=8",
    "training.equilibrium.denoiser_share=0.25",
    "training.equilibrium.unrolled_share=0.25",
]


def test_trainer_arguments_reach_lightning(launch, tiny):
    data_overrides = [argument for argument in tiny if not argument.startswith("training")]
    options = [
        "trainer.max_epochs=3",
        "+trainer.accumulate_grad_batches=2",
        "trainer.precision=bf16-mixed",
    ]
    launch(
        *SMALL_MODEL,
        *data_overrides,
        *options,
        "trainer.devices=1",
        "training.batch_size=1",
        "hydra.run.dir=run",
    )
    assert RunDirectory(Path("run")).read_status()["training"]["steps"] == 9
    with pytest.raises(SystemExit, match=r"trainer\.max_epoch is not a setting: .*max_epochs"):
        launch("trainer.max_epoch=1")


def test_early_stopping_keeps_the_best_weights(train):
    unstable = [
        "optimizer.lr=0.3",
        "scheduler=constant",
        "training.validate_every=1",
        "training.steps=50",
    ]
    directory, _ = train(*SMALL_MODEL, *unstable, "callbacks=[early_stopping,best_checkpoint]")
    curve, status = (
        RunDirectory(directory).read_curve("val/complex_error_db"),
        RunDirectory(directory).read_status(),
    )
    assert status["training"]["steps"] == status["training"]["kept_step"] + 3 < 50
    assert status["validation"]["complex_error_db"] == pytest.approx(min(curve.values()), abs=1e-5)
    best = get_model_tensors(read_checkpoint(directory / "checkpoints/best.ckpt"))
    torch.testing.assert_close(load_file(directory / "weights.safetensors"), best)


def test_weight_averaging_stores_the_average(train):
    first, last = (
        load_file(
            train(*SMALL_MODEL, "scheduler=constant", f"training.steps={n}", name=str(n))[0]
            / "weights.safetensors"
        )
        for n in (1, 2)
    )
    averaging = ["callbacks=weight_averaging", "callbacks.weight_averaging.decay=0.5"]
    directory, _ = train(*SMALL_MODEL, "scheduler=constant", "training.steps=2", *averaging)
    torch.testing.assert_close(
        load_file(directory / "weights.safetensors")["eta"], (first["eta"] + last["eta"]) / 2
    )


def test_adndeq_trains_with_the_prior_denoiser(train):
    common = ["model=adndeq", "model.denoiser=prior", "model.width=16", "data.ratio=0.5"]
    _, untrained = train(*common, "training.steps=0", name="untrained")
    _, trained = train(*common, "training.steps=40")
    assert trained["complex_error_db"] < untrained["complex_error_db"] - 0.5


def test_training_on_third_party_shapes(train, third_party):
    _, metrics = train("model=adn", "data=shapenet", f"data.root={third_party / 'shapes'}")
    assert metrics["complex_error_db"] < -1


@pytest.mark.parametrize(
    "model",
    [["model=adn", "data=points", "data.size=64"], ["model=adndeq", "model.width=24"]],
    ids=lambda m: m[0],
)
@pytest.mark.slow
def test_training_reduces_the_error(model, train):
    common = [*model, "data.train_scenes=20", "data.ratio=0.5"]
    _, untrained = train(*common, "training.steps=0", name="untrained")
    _, trained = train(*common, "training.steps=100")
    assert trained["complex_error_db"] < untrained["complex_error_db"] - 0.5


def test_lbfgs_stops_when_the_loss_change_is_below_tolerance(train):
    directory, _ = train("model=adn", "training.steps=500", "optimizer.tolerance=1e-3")
    (curve,) = directory.glob("curves/*/metrics.csv")
    losses = np.genfromtxt(curve, delimiter=",", names=True)["trainloss"]
    decreases = -np.diff(losses[np.isfinite(losses)])
    assert (decreases[:-1] >= 1e-3).all()
    assert 0 <= decreases[-1] < 1e-3


def test_adndeq_trains_on_the_finite_samples_of_a_batch(train, monkeypatch):
    sample = SceneDataModule.make_sample

    def make_corrupt_sample(self, split, index):
        batch = sample(self, split, index)
        if split == "train" and index % 3 == 0:
            batch.echo[:], batch.strip.echo[:] = torch.nan, torch.nan
        return batch

    monkeypatch.setattr(SceneDataModule, "make_sample", make_corrupt_sample)
    directory, _ = train("model=adndeq", *ALL_PHASES)
    (curve,) = directory.glob("curves/*/metrics.csv")
    table = np.genfromtxt(curve, delimiter=",", names=True)[:4]
    assert table["trainphase"].tolist() == [0, 1, 2, 2]
    assert np.isfinite(table["traingradient_norm"]).all()
    assert (table["trainbackward_steps"][2:] >= 1).all()
    assert all(t.isfinite().all() for t in load_file(directory / "weights.safetensors").values())


@pytest.mark.parametrize("model", ["adn", "adndeq"])
def test_persistent_nan_loss_ends_the_run(model, train, monkeypatch, tmp_path):
    monkeypatch.setattr(
        TrainableModule, "average_over_processes", lambda _, x: x.mean() * torch.nan
    )
    with pytest.raises(SystemExit, match=r"not finite|is nan"):
        train(f"model={model}")
    assert not (tmp_path / "run/weights.safetensors").exists()
