import json
from pathlib import Path

import numpy as np
import pytest

from isarlab.io import stored_array as stored
from isarlab.io.exports import read_export
from isarlab.io.formats import matlab
from isarlab.io.runs import RunDirectory


@pytest.mark.parametrize("suffix", ["mat", "h5"])
def test_exported_labels_get_a_perfect_score(suffix, train, cli):
    directory, _ = train("model=rd", "seed=2", "data.pattern=both", "data.size=[16,20]")
    cli("export", f"test.{suffix}", "--run", directory)
    label = read_export(Path(f"test.{suffix}"))[0]["label"]
    np.testing.assert_array_equal(label[2], RunDirectory(directory).read_example(2)["reference"])
    np.savez("images.npz", images=abs(label), seconds=[1, 2, 3])
    cli("score", f"test.{suffix}", "images.npz", "--name", "truth", "-o", ".")
    cli("report", ".")
    metrics = json.loads(next(Path().glob("model-truth*/metrics.json")).read_text())
    assert metrics["psnr"] > 100 and metrics["seconds"] == 2 and "complex_error_db" not in metrics
    with pytest.raises(SystemExit, match="must be a new"):
        cli("export", f"test.{suffix}")


@pytest.mark.parametrize("suffix", ["mat", "h5"])
def test_largest_export_can_be_scored(suffix, cli, monkeypatch):
    samples = 3 * 64 * 64
    for module in (matlab, stored):
        monkeypatch.setattr(module, "MAX_SAMPLES", samples // 4)
        monkeypatch.setattr(module, "MAX_STORED_BYTES", samples * 4)
    cli("export", f"test.{suffix}", "data.size=64", "data.test_scenes=3")
    np.save("images.npy", read_export(Path(f"test.{suffix}"))[0]["label"].astype(complex))
    cli("score", f"test.{suffix}", "images.npy", "--name", "truth", "-o", ".")
    assert json.loads(next(Path().glob("model-truth*/metrics.json")).read_text())["psnr"] > 100
