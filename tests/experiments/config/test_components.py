from pathlib import Path

import pytest

from isarlab.io.runs import RunDirectory

SMALL_MODEL = ["model=admmnet", "model.stages=1"]


@pytest.mark.parametrize(
    ("scheduler", "rates"),
    [("step", [1, 0.5, 0.25, 0.125]), ("constant", [1] * 4), ("cosine", [1, 0.855, 0.505, 0.155])],
)
def test_config_groups_select_scheduler_and_optimizer(scheduler, rates, train):
    directory, _ = train(
        *SMALL_MODEL, f"scheduler={scheduler}", "optimizer=adamw", "optimizer.lr=0.02"
    )
    logged = list(RunDirectory(directory).read_curve("train/lr").values())
    assert logged == pytest.approx([0.02 * rate for rate in rates], rel=1e-3)


def test_user_components_are_instantiated_by_target(train):
    files = {
        "optimizer/sgd.yaml": "_target_: torch.optim.SGD\nmomentum: 0.9",
        "scheduler/plateau.yaml": "_target_: torch.optim.lr_scheduler.ReduceLROnPlateau\n"
        "patience: 0\nthreshold: 99\nthreshold_mode: abs",
        "callbacks/note.yaml": "_target_: parts.Note\ntext: seen",
        "logger/plain.yaml": "_target_: pytorch_lightning.loggers.CSVLogger\nname: mine",
    }
    for name, text in files.items():
        Path("mine", name).parent.mkdir(parents=True)
        Path("mine", name).write_text(text)
    Path("parts.py").write_text("""
import pytorch_lightning as pl
class Note(pl.Callback):
    def __init__(self, text): self.text = text
    def on_train_end(self, trainer, _):
        open(self.text, "w").write(type(trainer.optimizers[0]).__name__)
""")
    choices = [name[:-5].replace("/", "=") for name in files]
    directory, _ = train("-cd", "mine", *SMALL_MODEL, *choices, "training.validate_every=1")
    assert Path("seen").read_text() == "SGD"
    assert list(RunDirectory(directory).read_curve("train/lr").values()) == pytest.approx(
        [0.01, 0.01, 1e-3, 1e-4]
    )
    assert "test/psnr" in (directory / "mine/version_0/metrics.csv").read_text()
