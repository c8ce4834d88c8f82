"""The `name` of a run, and the names of a sweep's directories."""

from pathlib import Path

import pytest

from isarlab.experiments.launch import compose_run_config
from isarlab.io.runs import find_runs, make_directory_name

NAME = r"Ours ${x}_1$ a/b, (K=5) <i>\${y} it's"


@pytest.mark.parametrize(
    ("value", "expected"),
    [(NAME, NAME), ("007", "007"), ("'A B'", "A B"), ("on ${data.name}", "on aircraft")],
)
def test_a_name_is_text(value, expected):
    assert compose_run_config(["model=rd", f"name={value}"])["name"] == expected


def test_renaming_keeps_a_sweeps_directories_and_results(launch, tiny, capsys, cli):
    overrides = ["model=rd", "data.ratio=0.25", *tiny[:-1]]
    # The directory as a release that cut the values named it.
    existing = Path("s", "model-rd_ratio-0.2" + make_directory_name(overrides, max_length=0))
    existing.mkdir(parents=True)
    sweep = ["-m", "model=rd", "data.ratio=0.25,0.125", *tiny, "hydra.sweep.dir=s"]
    launch(*sweep, "name=First try")
    assert f"First try data.ratio=0.25: running in {existing.resolve()}" in capsys.readouterr().out
    runs = find_runs(Path("s"))
    assert [run.path.name[:-9] for run in runs] == ["First-try_ratio-0.125", "model-rd_ratio-0.2"]
    written = [run.metrics.stat().st_mtime_ns for run in runs]

    launch(*sweep, f"name={NAME}")
    assert capsys.readouterr().out.count("already finished") == 2
    assert find_runs(Path("s")) == runs
    assert [run.metrics.stat().st_mtime_ns for run in runs] == written
    cli("evaluate", existing, "hydra.sweep.dir=s")
    assert [run.read_config()["name"] for run in find_runs(Path("s"))] == [NAME] * 3


@pytest.mark.slow
def test_a_swept_path_is_named_by_its_runs_directory(launch, tiny, train):
    for name in ("first", "second"):
        train("model=adn", "training.steps=1", "test.cost_samples=0", name=name)
    weights = "weights=first/weights.safetensors,second/weights.safetensors"
    launch("-m", "model=adn", weights, *tiny[:-2], "training.steps=0", "hydra.sweep.dir=s")
    runs = find_runs(Path("s"))
    assert [run.path.name[:-9] for run in runs] == [
        "model-adn_weights-first",
        "model-adn_weights-second",
    ]
