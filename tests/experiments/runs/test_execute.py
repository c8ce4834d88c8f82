import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.image import imread

from isarlab import build_model, load_model
from isarlab.analysis.image_quality import IMAGE_SCORE_NAMES, compute_image_scores
from isarlab.data.build import build_data
from isarlab.data.samples import concatenate_batches
from isarlab.experiments.config.file_source import CONFIG_DIRECTORY
from isarlab.io.runs import RunDirectory
from isarlab.models.registry import is_trainable

CHOICES = [
    f"{group}={path.stem}"
    for group in ("model", "data", "optimizer", "scheduler", "callbacks", "experiment")
    for path in sorted((CONFIG_DIRECTORY / group).glob("*.yaml"))
    if "common/" not in path.read_text() or group != "experiment"
]
FILES = {"data=shapenet": (50, 3), "data=scatterers": (50, 4), "data=recordings": (40, 36, 2)}


def test_data_seed_is_independent_of_the_weights_seed(train):
    directories = [
        RunDirectory(train("model=unet", f"seed={n}", "data.seed=5", name=str(n))[0])
        for n in (0, 1)
    ]
    first, second = (directory.read_example(2) for directory in directories)
    assert np.array_equal(first["zero_filled"], second["zero_filled"])
    assert not np.array_equal(first["estimate"], second["estimate"])
    assert directories[0].read_scores()["psnr"].mean() == pytest.approx(
        directories[0].read_metrics()["psnr"]
    )


def test_invalid_run_directory_is_one_error(launch):
    Path("file").write_text("")
    with pytest.raises(SystemExit, match=r"error: .*file"):
        launch("model=rd", "hydra.run.dir=file/run")


@pytest.mark.parametrize("choice", [c for c in CHOICES if c != "data=measured"])
def test_every_config_composes_and_runs(choice, train, tmp_path, capsys):
    extra = ["model=adn"] if choice.startswith(("data", "optimizer")) else []
    if choice.startswith(("scheduler", "callbacks")):
        extra.append("model=admmnet")
    if choice in FILES:
        (tmp_path / "files").mkdir()
        for index in range(3):
            np.save(f"files/{index}.npy", np.random.default_rng(index).normal(size=FILES[choice]))
        extra.append("data.root=files")
    if choice == "data=recordings":
        extra.append("data.domain=range")
    directory, metrics = train(choice, "training.steps=2", *extra)
    assert all(math.isfinite(metrics[name]) for name in (*IMAGE_SCORE_NAMES, "seconds"))
    assert imread(directory / "images.png").std() > 0.1
    assert str(directory / "images.png") in capsys.readouterr().out
    is_trained = not choice.startswith("model") or is_trainable(build_model(choice[6:]))
    assert (directory / "weights.safetensors").exists() == is_trained
    assert (directory / "checkpoints/last.ckpt").exists() == is_trained


@pytest.mark.parametrize("model", ["adn", "adndeq"])
@pytest.mark.parametrize("pattern", ["both", "range_gapped"])
def test_learned_models_train_on_finer_grids_and_missing_frequencies(
    model, pattern, train, tmp_path
):
    _, metrics = train(
        f"model={model}", f"data.pattern={pattern}", "data.oversample=2", "data.size=[17,20]"
    )
    assert metrics["complex_error_db"] < 1
    assert load_model(tmp_path / "run/weights.safetensors").oversample == 2


def test_measured_data_uses_shipped_weights_without_training(launch, aircraft, tmp_path):
    np.save("echo.npy", aircraft[0])
    launch(
        "model=adn", "data=measured", "data.path=echo.npy", "data.ratio=0.5", "hydra.run.dir=run"
    )
    assert json.loads((tmp_path / "run/metrics.json").read_text())["complex_error_db"] < -6
    assert not (tmp_path / "run/checkpoints").exists()


def test_saved_weights_give_the_reported_metrics(train):
    directory, metrics = train("model=adn", "seed=3")
    data = build_data("aircraft", seed=3, size=32, test_scenes=3)
    batch = concatenate_batches([data.make_sample("test", index) for index in range(3)])
    with torch.no_grad():
        image = load_model(directory / "weights.safetensors")(batch.echo, batch.operator).image
    for name, scores in compute_image_scores(image, batch.label).items():
        assert metrics[name] == pytest.approx(float(scores.mean()), rel=1e-4)


def test_autofocus_corrects_the_phase_errors_of_the_test_split(train):
    common = ["model=fista", "data.size=64", "data.ratio=0.75", "data.phase_error=3.14"]
    _, blurred = train(*common, name="blurred")
    _, focused = train(*common, "autofocus=true")
    assert focused["complex_error_db"] < -8 < -1 < blurred["complex_error_db"]
