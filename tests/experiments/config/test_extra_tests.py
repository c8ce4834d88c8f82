import json
from pathlib import Path

import pytest


def test_models_trained_at_other_ratios_are_not_averaged(launch, tiny, cli):
    grid = ["data.ratio=0.5,0.25", "+test.grid.data.ratio=[0.5,0.25]"]
    launch("-m", "model=adn", *grid, *tiny, "hydra.sweep.dir=s")
    cli("report", "s")
    assert Path("s/summary.csv").read_text().count("adn trained.ratio=") == 4


def test_extra_test_scores_the_trained_weights(train):
    directory, _ = train("model=adn", "+test.grid.data.ratio=[0.6]")
    _, direct = train(
        "model=adn",
        "data.ratio=0.6",
        f"weights={directory}/weights.safetensors",
        "training.steps=0",
        name="direct",
    )
    (extra_metrics,) = directory.glob("tests/*/metrics.json")
    assert json.loads(extra_metrics.read_text())["psnr"] == direct["psnr"]


def test_missing_recording_fails_before_training(launch, monkeypatch, tmp_path):
    monkeypatch.setenv("ISARLAB_CACHE", str(tmp_path))
    with pytest.raises(SystemExit, match="isarlab fetch yak42"):
        launch("experiment=adndeq_mismatch")
    assert not list(tmp_path.rglob("curves"))
