import json

import pytest
import torch
from safetensors.torch import save_file

from isarlab import InputError, load_model
from isarlab.io.files import write_atomically
from isarlab.io.weights import SHIPPED_WEIGHTS_DIRECTORY, Weights, read_weights
from isarlab.models.adn import Adn


def test_weights_file_rebuilds_the_model(tmp_path):
    model = Adn(stages=2, level=0.3)
    torch.nn.init.normal_(model.heights)
    Weights("adn", {"stages": 2, "level": 0.3}, model.state_dict(), {}).write_file(tmp_path / "w")
    loaded = load_model(tmp_path / "w")
    assert loaded.level == 0.3
    assert torch.equal(loaded.heights, model.heights)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "os.system"}, "choose admm"),
        ({"format_version": 99}, "newer"),
        ({"settings": {"color": 1}}, "color"),
        ({}, "do not fit"),
    ],
)
def test_invalid_header_is_rejected(change, message):
    header = {"format_version": 1, "model": "adn", "settings": {}, "provenance": {}} | change
    save_file({"other": torch.ones(1)}, "w", {"isarlab": json.dumps(header)})
    with pytest.raises(InputError, match=message):
        load_model("w")


def test_pickle_is_rejected():
    torch.save(Adn(), "w.pt")
    with pytest.raises(InputError, match="not an isarlab weights file"):
        load_model("w.pt")


@pytest.mark.parametrize("name", ["adn", "adndeq", "adndeq_paper", "priornet"])
def test_shipped_weights_come_from_simulation(name):
    assert read_weights(name).provenance["data"]["name"] in ("aircraft", "mixed")
    assert (SHIPPED_WEIGHTS_DIRECTORY / f"{name}.safetensors").stat().st_size < 1e6


def test_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "result"
    path.write_text("good")

    def write_half():
        with write_atomically(path) as scratch:
            scratch.write_text("ha")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["good"]
