import csv
import json
from itertools import count
from types import SimpleNamespace

import pytest

from isarlab.training import processor_time


def test_the_schedule_is_relative_to_the_time_limit(train, monkeypatch):
    seconds = count(0, 6)
    monkeypatch.setattr(processor_time, "time", SimpleNamespace(process_time=lambda: next(seconds)))
    overrides = (
        "callbacks=processor_time",
        "callbacks.processor_time.minutes=1",
        "training.steps=500",
    )
    directory, _ = train("model=unet", "scheduler=cosine", *overrides)
    summary = json.loads((directory / "status.json").read_text())["training"]
    assert (summary["steps"], summary["processor_minutes"]) == (10, 1)
    with open(directory / "curves/version_0/metrics.csv", encoding="utf-8") as file:
        rates = [float(row["train/lr"]) for row in csv.DictReader(file) if row["train/lr"]]
    assert rates[5] == pytest.approx(rates[0] / 2, rel=0.03) and rates[-1] < rates[0] / 20


def test_lbfgs_is_rejected(train):
    with pytest.raises(SystemExit, match="first-order"):
        train("model=adn", "callbacks=processor_time")
