"""Training that is stopped by signals, mostly in subprocesses."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from isarlab.experiments.launchers.signals import raise_signal_exit
from isarlab.experiments.runs import execute
from isarlab.training.callbacks import StepProgressBar

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


RECIPES = {
    "lbfgs": ["model=adn", "training.steps=60", "optimizer.tolerance=0"],
    "phases": [
        "model=adndeq",
        "model.width=8",
        "training.steps=40",
        "training.equilibrium.denoiser_share=0.2",
        "training.equilibrium.unrolled_share=0.4",
        "training.equilibrium.update_statistics=true",
    ],
}


def interrupt_training(arguments, signal_number, delay_s=0.0, during_write=False):
    """Signal a training's process group once it has written a new checkpoint."""
    checkpoint = Path("run/checkpoints/last.ckpt")

    def get_modification_time():
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else None

    previous = get_modification_time()
    command = [sys.executable, "-m", "isarlab", "train", *arguments, "hydra.run.dir=run"]
    with subprocess.Popen(
        command, start_new_session=True, stderr=subprocess.PIPE, text=True
    ) as child:
        while child.poll() is None and get_modification_time() == previous:
            time.sleep(0.002)
        while during_write and child.poll() is None and not any(checkpoint.parent.glob(".*")):
            pass
        time.sleep(delay_s)
        os.killpg(child.pid, signal_number)
        errors = child.communicate()[1]
    return child.returncode, errors


def assert_same_weights(*directories):
    weights = [load_file(directory / "weights.safetensors") for directory in directories]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.slow
def test_killed_training_resumes_to_the_same_weights(recipe, train, tiny):
    overrides = [*RECIPES[recipe], "training.validate_every=2"]
    uninterrupted, _ = train(*overrides, name="uninterrupted")
    delay_s = np.random.default_rng(0).uniform(0, 0.3)
    assert interrupt_training([*tiny, *overrides], signal.SIGKILL, delay_s)[0] == -signal.SIGKILL
    assert (
        interrupt_training([*tiny, *overrides], signal.SIGKILL, during_write=True)[0]
        == -signal.SIGKILL
    )
    resumed, _ = train(*overrides)
    assert_same_weights(uninterrupted, resumed)
    assert [path.name for path in (resumed / "checkpoints").iterdir()] == ["last.ckpt"]


@pytest.mark.parametrize(
    ("signal_number", "hardware"),
    [
        (signal.SIGINT, "hardware=cpu hardware.workers=1"),
        pytest.param(signal.SIGUSR2, "hardware=cpu hardware.workers=1", marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, "hardware.workers=2", marks=pytest.mark.slow),
        pytest.param(signal.SIGINT, "hardware=ddp", marks=pytest.mark.slow),
    ],
)
def test_signal_writes_a_checkpoint_of_the_current_step(signal_number, hardware, tiny):
    overrides = ["model=admmnet", "training.steps=9999", "training.validate_every=50"]
    status, errors = interrupt_training(
        [*tiny[:-1], *hardware.split(), *overrides], signal_number, 0.1
    )
    assert (status, "Traceback" in errors) == (128 + signal_number, False), errors
    step = torch.load("run/checkpoints/last.ckpt", weights_only=True)["global_step"]
    assert step > 50 and step % 50


def test_converged_lbfgs_takes_no_step_after_a_crash_in_testing(train, monkeypatch):
    overrides = ["model=adn", "training.steps=500", "optimizer.tolerance=1e-3"]
    uninterrupted, _ = train(*overrides, name="uninterrupted")
    with monkeypatch.context() as patch:
        patch.setattr(execute, "_validate_and_test", lambda *_: sys.exit("simulated failure"))
        with pytest.raises(SystemExit, match="simulated failure"):
            train(*overrides)
    assert_same_weights(uninterrupted, train(*overrides)[0])


def test_existing_signal_handler_runs_after_the_checkpoint_is_written(train, monkeypatch):
    def requeue_job(*_):
        sys.exit(f"requeued at {torch.load('run/checkpoints/last.ckpt')['global_step']}")

    monkeypatch.setattr(
        StepProgressBar, "on_train_batch_end", lambda *_: signal.raise_signal(signal.SIGUSR2)
    )
    previous = signal.signal(signal.SIGUSR2, requeue_job)
    try:
        with pytest.raises(SystemExit, match="requeued at 1"):
            train("model=adn")
    finally:
        signal.signal(signal.SIGUSR2, previous)


@pytest.mark.parametrize(
    ("array", "expected"),
    [({}, "700"), ({"SLURM_ARRAY_JOB_ID": "700", "SLURM_ARRAY_TASK_ID": "3"}, "700_3")],
)
def test_slurm_array_task_requeues_only_itself(array, expected, monkeypatch, tmp_path):
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho "$@" > arguments.txt\n')
    (tmp_path / "scontrol").chmod(0o755)
    for name, value in {"PATH": str(tmp_path), "SLURM_JOB_ID": "700", **array}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit):
        raise_signal_exit(signal.SIGUSR1, should_requeue=True)
    assert Path("arguments.txt").read_text() == f"requeue {expected}\n"
