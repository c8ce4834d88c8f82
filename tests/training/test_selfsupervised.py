import logging
import os
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch

from isarlab import InputError, cli, finetune, reconstruct
from isarlab.io.weights import read_weights
from isarlab.models.bayesian.priornet import PriorNet


def test_untrained_weights_improve_without_labels(aircraft, tmp_path, error_db):
    profiles, mask, truth = aircraft
    untrained = PriorNet(stages=2, gap_stages=0, finish=False).state_dict()
    untrained["cnn.last.bias"][0] = -1
    shipped = read_weights("default")
    replace(shipped, settings={"stages": 2}, tensors=untrained).write_file(tmp_path / "untrained")
    result = finetune([profiles], "tuned", [mask], model="untrained", steps=40)
    assert result.improved
    before, after = (
        reconstruct(profiles, mask, model=name).image for name in ("untrained", "tuned")
    )
    assert error_db(after, truth) < error_db(before, truth) - 0.5


def test_the_initial_weights_are_kept_if_the_error_increases(aircraft, monkeypatch, capsys):
    profiles, mask, _ = aircraft
    np.save("gaps.npy", profiles * mask)
    np.save("short.npy", (profiles * mask)[:, :50])
    monkeypatch.setattr("isarlab.training.selfsupervised._LEARNING_RATE", 1.0)
    command = "isarlab finetune gaps.npy short.npy -o kept --steps 3"
    monkeypatch.setattr(sys, "argv", command.split())
    cli.main()
    assert "the starting weights" in capsys.readouterr().out
    tensors = [read_weights(name).tensors for name in ("kept", "default")]
    torch.testing.assert_close(*tensors, atol=0, rtol=0)


def test_no_file_is_overwritten(aircraft, tmp_path):
    (tmp_path / "existing").write_text("content")
    with pytest.raises(InputError, match="new file"):
        finetune([aircraft[0]], "existing")
    assert (tmp_path / "existing").read_text() == "content"


def test_error_bars_do_not_drift(aircraft):
    profiles, mask, _ = aircraft
    assert finetune([profiles], "tuned", [mask], steps=25).improved
    before, after = (reconstruct(profiles, mask, model=name) for name in ("default", "tuned"))
    is_significant = abs(before.image) > abs(before.image).max() / 30
    assert abs(np.median(np.log(after.std / before.std)[is_significant])) < 0.05


def test_finetune_leaves_global_settings_unchanged(aircraft):
    def read_global_settings():
        levels = [logging.getLogger(name).level for name in ("", "isarlab", "pytorch_lightning")]
        return levels, list(warnings.filters), torch.get_default_dtype(), dict(os.environ)

    # The first call imports modules, which may add warning filters.
    finetune([aircraft[0]], "first", model="admmnet", steps=1)
    logging.getLogger("pytorch_lightning").setLevel(logging.INFO)
    expected = read_global_settings()
    finetune([aircraft[0]], "second", model="admmnet", steps=1)
    assert read_global_settings() == expected


@pytest.mark.parametrize(
    ("echoes", "masks", "message"),
    [
        ([], None, "echoes is empty"),
        ([np.ones((16, 16), complex)], [None, None], r"len\(masks\) is 2: expected .* 1"),
        ([np.ones((2, 16, 16), complex)], None, r"echoes\[0\] is a stack of 2"),
        ([np.ones((16, 16), complex)], [np.arange(16) < 9], "9 received pulses: expected 10"),
    ],
)
def test_invalid_recordings_are_rejected(echoes, masks, message):
    with pytest.raises(InputError, match=message):
        finetune(echoes, "tuned", masks, domain="range")
