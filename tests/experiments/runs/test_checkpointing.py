import os

import pytest
import torch
from safetensors.torch import load_file

from isarlab.training.callbacks import StepProgressBar

ALL_PHASES = [
    "model.width=8",
    "training.equilibrium.denoiser_share=0.25",
    "training.equilibrium.unrolled_share=0.25",
]


def test_full_disk_is_one_error_and_keeps_the_last_checkpoint(train, monkeypatch, tmp_path):
    fsync = os.fsync

    def fill_after_first_checkpoint(descriptor):
        if (tmp_path / "run/checkpoints/last.ckpt").exists():
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fill_after_first_checkpoint)
    with pytest.raises(SystemExit, match=r"cannot write .*last.ckpt: No space left"):
        train("model=adn", "training.validate_every=2")
    assert torch.load("run/checkpoints/last.ckpt", weights_only=True)["global_step"] == 2


def test_checkpoint_with_a_pickled_callable_is_rejected(train, tmp_path):
    (tmp_path / "run/checkpoints").mkdir(parents=True)
    torch.save({"state_dict": os.getcwd}, "run/checkpoints/last.ckpt")
    with pytest.raises(SystemExit, match="damaged, or is not a checkpoint"):
        train("model=adn")


@pytest.mark.parametrize(
    "model", [["model=adn"], ["model=priornet"], ["model=adndeq", *ALL_PHASES]], ids=lambda m: m[0]
)
def test_interrupted_run_resumes_to_the_same_weights(model, train, monkeypatch):
    common = [*model, "training.steps=8", "training.validate_every=3"]
    uninterrupted, expected = train(*common, name="uninterrupted")
    steps = []

    def raise_once(self, trainer, *_):
        steps.append(trainer.global_step)
        if len(steps) == 5:
            raise OSError("simulated failure")

    monkeypatch.setattr(StepProgressBar, "on_train_batch_end", raise_once)
    with pytest.raises(SystemExit, match="simulated failure"):
        train(*common)
    resumed, metrics = train(*common)
    assert steps == [1, 2, 3, 4, 5, 4, 5, 6, 7, 8]
    assert metrics["psnr"] == expected["psnr"]
    weights = [
        load_file(directory / "weights.safetensors") for directory in (uninterrupted, resumed)
    ]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
