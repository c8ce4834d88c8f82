"""Fixtures that write stored runs."""

import numpy as np
import pytest

from isarlab.io.runs import RunDirectory
from isarlab.reporting.metric_columns import STANDARD_COLUMNS


@pytest.fixture
def add_run(tmp_path):
    def write_run(
        model="rd", ratio=0.5, seed=0, psnr=30.0, status="finished", error=None, **settings
    ):
        directory = RunDirectory(tmp_path / f"run{len(list(tmp_path.iterdir()))}")
        directory.path.mkdir()
        data = {"name": "aircraft", "ratio": ratio, "snr_db": 20, "oversample": 1}
        directory.write_config({"model": {"name": model, **settings}, "data": data, "seed": seed})
        directory.write_status(status, error=error)
        if status == "finished":
            scores = {name: [1.0] * np.size(psnr) for name in STANDARD_COLUMNS} | {
                "psnr": np.ravel(psnr)
            }
            example = {"reference": np.eye(8) + 0j, "estimate": np.eye(8) + 0.1j}
            directory.write_results(
                {k: np.mean(v) for k, v in scores.items()}, scores, {0: example}
            )
        return directory

    return write_run


@pytest.fixture
def update_config():
    """A function that merges settings into sections of a run's stored config."""

    def merge_sections(run, **sections):
        config = run.read_config()
        run.write_config(config | {key: config.get(key, {}) | new for key, new in sections.items()})

    return merge_sections
