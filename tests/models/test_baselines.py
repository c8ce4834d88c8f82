import pytest
import torch

from isarlab.data.module import SceneDataModule


@pytest.mark.parametrize("model", ["unet", "admmnet", "dnadmmnet", "pin", "adsrnet"])
@pytest.mark.slow
def test_each_network_learns(model, train):
    overrides = [f"model={model}", "data.ratio=0.5", "data.size=[32,64]", "data.train_scenes=40"]
    _, untrained = train(*overrides, "training.steps=0", name="untrained")
    _, trained = train(*overrides, "training.steps=60")
    assert trained["complex_error_db"] < untrained["complex_error_db"] - 0.5


def test_pin_never_reads_a_label(train, monkeypatch):
    _, expected = train("model=pin", name="labelled")
    make_sample = SceneDataModule.make_sample

    def make_unlabeled_sample(self, split, index):
        batch = make_sample(self, split, index)
        if split == "train":
            for part in (batch, batch.strip):
                object.__setattr__(part, "label", part.label * torch.nan)
        return batch

    monkeypatch.setattr(SceneDataModule, "make_sample", make_unlabeled_sample)
    assert train("model=pin")[1]["psnr"] == expected["psnr"]
