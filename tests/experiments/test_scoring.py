"""Equal images get equal scores, in runs, in `evaluate` and `score`, and in reports."""

# ruff: noqa: NPY002 (users' code may draw from NumPy's global generator)
import csv
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from safetensors.torch import load_file
from scipy.io import loadmat, savemat
from torch.utils.data import DataLoader

import isarlab
from isarlab.data import module as data_module
from isarlab.io.runs import RunDirectory, find_runs
from isarlab.lightning import ImagingModule, PointsDataModule
from isarlab.training.alignment import align_estimate
from isarlab.training.scoring import ScoringModule

PLUGIN = """
import random
import numpy as np, torch, isarlab
from isarlab.motion.autofocus.methods import estimate_phase_error

@isarlab.register_model("self_focusing")
class SelfFocusing(torch.nn.Module):
    def forward(self, echo, operator):
        model = isarlab.build_model("rd")
        phase = estimate_phase_error(model, echo, operator, "pga")
        return model(echo * torch.exp(-1j * phase[:, None]), operator)

@isarlab.register_model("stochastic")
class Stochastic(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, echo, operator):
        image = operator.adjoint(echo)
        noise = torch.rand(image.shape) + np.random.rand() + random.random()
        return isarlab.Estimate(self.gain * image * noise)
"""
USER_MODELS = ["-cd", "mine", "plugins=[user_models.py]"]
PHASE_ERRORS = ["data.size=32", "data.ratio=0.75", "data.phase_error=3", "data.test_scenes=3"]


@pytest.fixture
def _user_models():
    Path("user_models.py").write_text(PLUGIN)
    Path("mine/model").mkdir(parents=True)
    for name in ("self_focusing", "stochastic"):
        Path(f"mine/model/{name}.yaml").write_text(f"name: {name}")


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def create_trainer(**options):
    return pl.Trainer(
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_checkpointing=False,
        **options,
    )


@pytest.mark.usefixtures("_user_models")
def test_equal_images_get_equal_scores_under_phase_errors(train, cli):
    directory, expected = train("model=rd", "autofocus=pga", *PHASE_ERRORS, name="runs/builtin")
    _, own = train(*USER_MODELS, "model=self_focusing", *PHASE_ERRORS, name="runs/own")
    assert own["complex_error_db"] == pytest.approx(expected["complex_error_db"], abs=1e-3)
    assert expected["complex_error_db"] < -3

    cli("export", "test.mat", "--run", directory)
    images = np.stack(
        [RunDirectory(directory).read_example(i)["estimate"] for i in range(3)], axis=-1
    )
    savemat("complex.mat", {"images": 1j * np.roll(images, 5, axis=1)})
    savemat("magnitude.mat", {"images": np.roll(abs(loadmat("test.mat")["label"]), 5, axis=1)})
    for name in ("complex", "magnitude"):
        cli("score", "test.mat", f"{name}.mat", "--name", name, "-o", "runs")

    # As 0.7.0 left its runs: without a record of their scoring.
    legacy_status = RunDirectory(directory).read_status()
    del legacy_status["scoring"]
    (directory / "status.json").write_text(json.dumps(legacy_status))
    shutil.copytree("runs/own", "runs/legacy")
    Path("runs/legacy/status.json").write_text(json.dumps(legacy_status))

    cli("report", "runs", "--baseline", "rd", "--metrics", "psnr")
    summary = {(row["method"], row["data"]): row for row in read_rows("runs/summary.csv")}
    assert set(summary) == {
        ("rd", "test.scoring=aligned"),
        ("self_focusing", "test.scoring=aligned"),
        ("complex", "test.scoring=aligned"),
        ("self_focusing", "test.scoring=plain"),
        ("magnitude", "test.scoring=magnitude_aligned"),
    }
    assert float(summary["magnitude", "test.scoring=magnitude_aligned"]["psnr_mean"]) > 100
    differences = {row["method"]: float(row["mean"]) for row in read_rows("runs/differences.csv")}
    assert differences == pytest.approx({"complex": 0, "self_focusing": 0}, abs=1e-3)


@pytest.mark.parametrize(("phase_error", "align"), [(0, False), (0, True), (3, False)])
def test_validation_uses_the_scoring_of_the_test(phase_error, align):
    class Shifted(torch.nn.Module):
        def forward(self, echo, operator):
            return isarlab.Estimate(-operator.adjoint(echo).roll(3, dims=2))

    module = ScoringModule(Shifted())
    module.align = align
    data = PointsDataModule(size=24, ratio=1, snr_db=60, phase_error=phase_error)
    (scores,) = create_trainer().validate(module, data, verbose=False)
    assert (scores["val/complex_error_db"] < -40) == bool(phase_error or align)


@pytest.mark.usefixtures("_user_models")
def test_stochastic_run_is_repeated_by_evaluate_and_by_resuming(train, cli, monkeypatch):
    command = *USER_MODELS, "model=stochastic", "scheduler=constant"
    uninterrupted, _ = train(*command, "training.validate_every=1", name="uninterrupted")
    train(*command, "training.steps=2", name="resumed")
    resumed, _ = train(*command, name="resumed")
    weights = (
        load_file(directory / "weights.safetensors") for directory in (uninterrupted, resumed)
    )
    torch.testing.assert_close(*weights, atol=0, rtol=0)

    monkeypatch.setattr(data_module, "_EVALUATION_BATCH_SIZE", 2)
    cli("evaluate", resumed, *USER_MODELS, "hardware=cpu", "hydra.sweep.dir=evaluated")
    (evaluated,) = find_runs(Path("evaluated"))
    expected = RunDirectory(resumed).read_scores()["psnr"]
    np.testing.assert_array_equal(evaluated.read_scores()["psnr"], expected)


def test_samples_random_draws_depend_only_on_the_seed_and_sample_index(monkeypatch):
    class Noise(torch.nn.Module):
        def forward(self, echo, operator):
            noise = torch.rand(echo.shape) + np.random.rand() + random.random()
            return isarlab.Estimate(operator.adjoint(echo) * noise)

    data = PointsDataModule(size=16)
    sample = data.make_sample("test", 0)
    pair = isarlab.Batch(sample.echo.repeat(2, 1, 1), sample.operator, sample.label.repeat(2, 1, 1))

    def score(batches, seed=0):
        module, state = ScoringModule(Noise()), torch.get_rng_state()
        module.seed = seed
        loader = DataLoader(batches, batch_size=None, generator=torch.Generator())
        create_trainer().test(module, loader, verbose=False)
        assert torch.equal(torch.get_rng_state(), state)
        return module.scores["psnr"]

    expected = score([sample] * 4)
    assert len(set(expected)) == 4
    assert score([pair] * 2) == expected != score([pair] * 2, seed=1)
    # The second of two processes gets the odd samples.
    monkeypatch.setattr(pl.Trainer, "world_size", 2)
    monkeypatch.setattr(ScoringModule, "global_rank", 1)
    monkeypatch.setattr(ScoringModule, "_log_mean_scores", lambda *_: None)
    assert score([pair]) == expected[1::2]


def test_deterministic_model_is_run_once_on_each_whole_batch():
    module, batch_sizes = ImagingModule("admmnet"), []
    module.model.register_forward_hook(lambda _, inputs, __: batch_sizes.append(len(inputs[0])))
    create_trainer().test(module, PointsDataModule(size=16, test_scenes=6), verbose=False)
    assert batch_sizes == [4, 2]


@pytest.mark.parametrize("shift", [5, 2.25])
def test_aligned_std_is_the_rms_error_of_the_aligned_image(shift):
    torch.manual_seed(0)
    label = 100 * torch.randn(1, 1, 15, dtype=torch.complex64).expand(1, 4000, 15)
    ramp = torch.exp(2j * torch.pi * shift * torch.arange(15) / 15)
    std = torch.tensor([1e-4] * 12 + [1, 0.5, 1e-4]).expand(label.shape)
    image = torch.fft.fft(torch.fft.ifft(label) * ramp) + std * torch.randn_like(label)
    aperture = isarlab.Aperture(torch.ones(1, 1, 1, dtype=torch.bool), (4000, 15), "range")
    batch = isarlab.Batch(aperture.forward(label), aperture, label)

    stages = [image[:, :, ::3], image]
    aligned, _ = align_estimate(isarlab.Estimate(image, std=std, stages=stages), batch)
    torch.testing.assert_close(aligned.stages, [stages[0], aligned.image])
    expected = (aligned.image - label).abs().square().mean(dim=1).sqrt()
    torch.testing.assert_close(aligned.std[:, 0], expected, rtol=0.05, atol=5e-4)


@pytest.mark.parametrize(("oversample", "autofocus"), [(1, None), (2, None), (1, "pga")])
def test_metric_gets_the_echo_that_the_aligned_image_explains(oversample, autofocus):
    class LeastNorm(torch.nn.Module):
        def forward(self, echo, operator):
            return isarlab.Estimate(operator.least_norm(echo))

    def compute_residual(estimate, batch):
        residual = batch.operator.forward(estimate.image) - batch.echo
        return residual.norm(dim=(1, 2)) / batch.echo.norm(dim=(1, 2))

    module = ScoringModule(LeastNorm())
    module.autofocus, module.custom_metrics = autofocus, {"residual": compute_residual}
    data = PointsDataModule(size=24, phase_error=3, oversample=oversample, test_scenes=2)
    create_trainer().test(module, data, verbose=False)
    assert max(module.scores["residual"]) < 1e-4


def test_last_stages_error_is_the_tests_under_phase_errors(train):
    command = "model=adn", "model.stages=2", "training.steps=0", "test.stages=true"
    directory, _ = train(*command, "autofocus=pga", *PHASE_ERRORS)
    errors = json.loads((directory / "stages.json").read_text())["2D-ADN"]
    expected = RunDirectory(directory).read_scores()["nrmse"][0]
    assert [*errors.values()][-1] == pytest.approx(expected, rel=1e-4)
