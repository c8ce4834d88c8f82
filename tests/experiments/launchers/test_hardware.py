import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

# Odd counts, so that two processes get unequal sample counts.
RECIPES = {
    "lbfgs": ["model=adn", "data.train_scenes=5"],
    "implicit": [
        "model=adndeq",
        "model.width=8",
        "model.max_steps=4",
        "model.precision=float32",
        "training.batch_size=3",
        "training.equilibrium.denoiser_share=0.25",
        "training.equilibrium.unrolled_share=0.25",
        "training.equilibrium.forward_steps=6",
        "training.equilibrium.update_statistics=true",
    ],
}


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def read_validation_curve(directory):
    (curve,) = directory.glob("curves/*/metrics.csv")
    scores = np.genfromtxt(curve, delimiter=",", names=True)["valpsnr"]
    return scores[np.isfinite(scores)]


def assert_same_run(first, second):
    weights = [load_file(directory / "weights.safetensors") for directory in (first, second)]
    torch.testing.assert_close(*weights, atol=2e-4, rtol=1e-3)
    scores = [
        json.loads((directory / "metrics.json").read_text())["psnr"]
        for directory in (first, second)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)
    assert len(read_validation_curve(first)) == 2
    finals = [json.loads((f / "status.json").read_text())["validation"] for f in (first, second)]
    assert [final["psnr"] for final in finals] == pytest.approx(
        [read_validation_curve(first)[-1]] * 2, abs=0.02
    )
    np.testing.assert_allclose(
        read_validation_curve(first), read_validation_curve(second), atol=0.02
    )


@pytest.mark.parametrize(
    ("recipe", "launcher"),
    [("lbfgs", "python"), ("implicit", "python"), ("lbfgs", "torchrun")],
)
@pytest.mark.slow
def test_two_processes_match_one(recipe, launcher, train, tiny, project, tmp_path, monkeypatch):
    overrides = [*RECIPES[recipe], "training.validate_every=2"]
    single, _ = train(*overrides)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    start, command = [sys.executable], [project / "train.py", *tiny, *overrides, "hardware=ddp"]
    if launcher == "torchrun":
        start += ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        command.append("hydra.run.dir=outputs/shared")
    subprocess.run([*start, *command], check=True, timeout=200)
    (distributed,) = (tmp_path / "outputs").iterdir()
    assert_same_run(single, distributed)


@needs_gpu
@pytest.mark.parametrize("recipe", RECIPES)
def test_cuda_training_matches_cpu_training(recipe, train):
    _, on_cpu = train(*RECIPES[recipe], name="cpu")
    _, on_gpu = train(*RECIPES[recipe], "hardware=cuda")
    assert on_gpu["complex_error_db"] == pytest.approx(on_cpu["complex_error_db"], abs=0.2)


@needs_gpu
@pytest.mark.parametrize("pattern", ["azimuth", "gapped", "range", "both"])
@pytest.mark.parametrize(
    "model", ["priornet", "adndeq", "adn", "admmnet", "dnadmmnet", "adsrnet", "pin", "unet"]
)
def test_cuda_trains_every_model_under_every_kind_of_gap(model, pattern, train):
    overrides = f"model={model}", f"data.pattern={pattern}"
    (_, on_cpu), (_, on_gpu) = train(*overrides, name="cpu"), train(*overrides, "hardware=cuda")
    assert on_gpu["complex_error_db"] == pytest.approx(on_cpu["complex_error_db"], abs=1)
