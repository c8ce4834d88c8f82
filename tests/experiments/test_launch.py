import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from isarlab.experiments.config.file_source import CONFIG_DIRECTORY
from isarlab.io.runs import find_runs


def list_statuses(directory):
    return sorted(run.read_status()["status"] for run in find_runs(Path(directory)))


def test_sweep_continues_after_failures_and_skips_finished_jobs(launch, tiny):
    common = ["-m", "model=rd,adn", "hydra.sweep.dir=sweep", *tiny]
    with pytest.raises(SystemExit, match="ratio=7"):
        launch(*common, "data.ratio=7,0.5")
    assert list_statuses("sweep") == ["failed"] * 2 + ["finished"] * 2
    written = {path: path.stat().st_mtime_ns for path in Path("sweep").glob("*/metrics.json")}
    launch(*common, "data.ratio=0.25,0.5")
    assert list_statuses("sweep") == ["failed"] * 2 + ["finished"] * 4
    assert written == {path: path.stat().st_mtime_ns for path in written}


@pytest.mark.parametrize(
    "launcher",
    [
        ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
        ["hydra/launcher=submitit_local"],
    ],
    ids=lambda arguments: arguments[0],
)
@pytest.mark.slow
def test_parallel_launchers_keep_the_successful_jobs(launcher, project, tiny):
    sweep = ["-m", *launcher, "model=adn", "data.ratio=7,0.5", *tiny]
    process = subprocess.run(
        [sys.executable, project / "train.py", *sweep], capture_output=True, text=True, check=False
    )
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1].startswith("error: data.ratio=7")
    (directory,) = Path("outputs").iterdir()
    assert list_statuses(directory) == ["failed", "finished"]


def test_slurm_config_selects_submitit(launch, capsys):
    launch("hydra/launcher=slurm", "--cfg", "hydra", "--package", "hydra.launcher")
    launcher = yaml.safe_load(capsys.readouterr().out)
    assert launcher["_target_"].endswith("SlurmLauncher")
    assert launcher["gpus_per_node"] == 1


def test_optuna_minimizes_the_validation_score(launch, tiny):
    sweeper = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "hydra.sweeper.n_jobs=1"]
    launch(
        "-m",
        *sweeper,
        "model=fista",
        "model.threshold=interval(0.01,0.9)",
        "hydra.sweep.dir=s",
        *tiny,
    )
    scores = [run.read_status()["validation"]["complex_error_db"] for run in find_runs(Path("s"))]
    assert len(set(scores)) == 3
    assert yaml.safe_load(Path("s/optimization_results.yaml").read_text())["best_value"] == min(
        scores
    )


def test_search_is_stored_and_continues_after_failed_trials(launch, tiny):
    search = ["-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=6", "hydra.sweeper.n_jobs=1"]
    search += ["hydra.sweeper.sampler.seed=0", "hydra.sweeper.storage=sqlite:///search.db", *tiny]
    launch(*search, "model=fista", "model.threshold=interval(0.01,2)", "hydra.sweep.dir=s")
    assert len(list_statuses("s")) == 6 and {*list_statuses("s")} == {"failed", "finished"}
    assert Path("search.db").stat().st_size
    with pytest.raises(SystemExit, match="every trial"):
        launch(*search, "model=fista", "model.threshold=interval(3,4)")


def test_models_lists_every_built_in_model(cli):
    text = cli("models")
    listed = re.findall(r"^\w+", text, re.MULTILINE)
    configured = [path.stem for path in (CONFIG_DIRECTORY / "model").glob("*.yaml")]
    assert sorted(listed) == sorted([*configured, "adndeq_paper"])
    assert "priornet (default)" in text
    assert text.count("Trained on simulated") == 4


@pytest.mark.parametrize("name", ["_job", "_job_folder", "WriteReport"])
def test_names_in_queued_slurm_jobs_can_be_unpickled(name):
    assert callable(pickle.loads(f"cisarlab.experiments.launch\n{name}\n.".encode()))


def test_help_lists_the_main_keys_and_no_internal_group(cli):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/gate.yaml").write_text("name: gate")
    text = cli("train", "--help", "-cd", "mine")
    assert all(word in text for word in ("optimizer.lr", "training.batch_size", " gate,"))
    assert not re.search("python/|variant|common", text)
