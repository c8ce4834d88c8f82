"""`isarlab image` on a directory of recordings."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.io import loadmat

from isarlab.preprocessing.pipeline import preprocess_echo
from tests.scenes import simulate_moving_points


def test_a_directory_continues_after_a_bad_file(example, cli, tmp_path):
    np.save("echo.npy", loadmat(example)["echo"])
    Path("bad.mat").write_text("no")
    with pytest.raises(SystemExit, match="1 of 3 files"):
        cli("image", ".", "-o", "out", "--model", "rd")
    assert {path.name for path in Path("out").iterdir()} == {"echo.mat.png", "echo.npy.png"}


def test_workers_give_the_same_images_and_messages(cli, monkeypatch, capsys, error_db):
    Path("in").mkdir()
    for seed in range(3):
        np.save(f"in/{seed}.npy", simulate_moving_points(32, seed))
    Path("in/1b.npy").write_text("no array")
    printed = []
    for threads in (1, 2):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        with pytest.raises(SystemExit, match="1 of 4"):
            cli(*f"image in -o out{threads} --format npz --domain frequency --model sbl".split())
        output = capsys.readouterr()
        printed.append(output.out.replace(f"out{threads}", ""))
        assert "1b.npy cannot be read" in output.err
    assert printed[0] == printed[1]
    for seed in range(3):
        assert error_db(*(np.load(f"out{n}/{seed}.npz")["image"] for n in (1, 2))) < -60


def test_running_out_of_memory_is_one_line_and_the_directory_continues(example, cli, monkeypatch):
    def allocate_too_much(echo, *arguments, **options):
        if len(echo) == 16:
            torch.empty(2**60, dtype=torch.uint8)
        return preprocess_echo(echo, *arguments, **options)

    monkeypatch.setattr("isarlab.commands.image.job.preprocess_echo", allocate_too_much)
    cli("simulate", "-o", "big.mat", "--size", "16x16")
    with pytest.raises(SystemExit, match="error: out of memory"):
        cli("image", "big.mat", "-o", "big.png", "--domain", "range")
    with pytest.raises(SystemExit, match="1 of 2 files"):
        cli("image", ".", "-o", "out", "--domain", "range")
    assert Path("out/echo.png").exists()
