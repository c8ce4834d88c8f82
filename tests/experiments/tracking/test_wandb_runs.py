"""The real client, offline: these read back the log that `wandb sync` would upload."""

import json
import runpy
import shlex
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import wandb
import yaml
from wandb.proto.wandb_internal_pb2 import Record

from isarlab.experiments.tracking.wandb_runs import has_credentials

# The LevelDB log format, in which wandb stores its records.
BLOCK_BYTES = 32768
HEADER_BYTES = 7


def read_records(path):
    content, offset, fragments = path.read_bytes(), HEADER_BYTES, b""
    while offset < len(content):
        if (remaining := BLOCK_BYTES - offset % BLOCK_BYTES) < HEADER_BYTES:
            offset += remaining
        _, length, record_type = struct.unpack_from("<IHB", content, offset)
        fragments += content[offset + HEADER_BYTES : offset + HEADER_BYTES + length]
        offset += HEADER_BYTES + length
        if record_type in (1, 4):  # A whole record, or its last piece.
            yield Record.FromString(fragments)
            fragments = b""


def read_run(path):
    all_records = list(read_records(path))
    (run,) = [record.run for record in all_records if record.HasField("run")]
    return SimpleNamespace(
        name=run.display_name,
        id=run.run_id,
        group=run.run_group,
        tags=list(run.tags),
        job_type=run.job_type,
        project=run.project,
        sweep_id=run.sweep_id,
        resume=run.resume,
        files=path.parent / "files",
        config={item.key: json.loads(item.value_json) for item in run.config.update},
        history={
            item.key or ".".join(item.nested_key): json.loads(item.value_json)
            for record in all_records
            for item in record.history.item
        },
        artifacts=[record.artifact for record in all_records if record.artifact.type == "model"],
        staged_files=[
            Path(e.local_path) for r in all_records for e in r.artifact.manifest.contents
        ],
        exits=[record.exit.exit_code for record in all_records if record.HasField("exit")],
    )


@pytest.fixture
def without_credentials(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    # Should the client ever try to go online, it finds a closed port on this machine.
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    monkeypatch.delenv("WANDB_MODE")


@pytest.fixture
def _new_wandb_session():
    """wandb reads the environment once per session."""
    wandb.teardown()
    yield
    wandb.teardown()


@pytest.mark.usefixtures("without_credentials")
@pytest.mark.slow
def test_sweep_logs_each_job_as_a_run(project, tiny):
    Path("crashing.py").write_text(
        "import isarlab, torch\n"
        "@isarlab.register_model('crashing')\n"
        "class Crashing(torch.nn.Module):\n"
        "    def forward(self, echo, aperture): raise MemoryError('too big')\n"
    )
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/crashing.yaml").write_text("name: crashing")
    sweep = ["-m", "-cd", "mine", "model=crashing,adndeq", "plugins=[crashing.py]", "logger=wandb"]
    process = subprocess.run(
        [
            sys.executable,
            project / "train.py",
            *sweep,
            *tiny,
            "training.validate_every=4",
            "logger.tags=[final]",
            "test.cost_samples=1",
            "hydra.sweep.dir=trial",
        ],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=200,
        check=False,
    )
    assert process.returncode == 1
    assert process.stdout.count("wandb sync") == 2, process.stderr
    logs = sorted(Path("trial").glob("*/wandb/offline-run-*/*.wandb"))
    finished, crashed = map(read_run, logs)
    assert finished.id != crashed.id
    assert (finished.group, crashed.group) == ("trial", "trial")
    assert (finished.exits, crashed.exits) == ([0], [1])
    assert (finished.name, crashed.name) == ("adndeq", "crashing")
    assert (finished.job_type, crashed.job_type) == ("train", "evaluate")
    assert finished.tags == ["adndeq", "aircraft", "final"]
    assert finished.config["parameters"] == finished.history["parameters"] == 112130
    assert finished.history["train/phase_name"] == "implicit"
    assert finished.config["model"]["oversample"] == 1, "interpolations should be resolved"

    directory = logs[0].parents[2]
    metrics = json.loads((directory / "metrics.json").read_text())
    assert finished.history["test/psnr"] == pytest.approx(metrics["psnr"])
    assert (finished.files / finished.history["images.path"]).read_bytes().startswith(b"\x89PNG")
    assert "val/images.filenames" in finished.history
    table = json.loads((finished.files / finished.history["results.path"]).read_text())
    assert table["data"][0][table["columns"].index("psnr")] == pytest.approx(metrics["psnr"])
    row = dict(zip(table["columns"], table["data"][0], strict=True))
    assert (row["ratio"], row["snr_db"]) == (finished.config["data"]["ratio"], 20)
    assert row["flops"] > 0
    (artifact,) = finished.artifacts
    (entry,) = artifact.manifest.contents
    assert Path(entry.local_path).read_bytes() == (directory / "weights.safetensors").read_bytes()

    layout = runpy.run_path(str(project / "scripts/wandb_dashboard.py"))
    charted_keys = {key for keys in [*layout["CURVES"].values(), layout["SCORES"]] for key in keys}
    assert charted_keys <= finished.history.keys()
    assert len(layout["build_dashboard"]("team", "isarlab").sections) == 5


@pytest.mark.usefixtures("without_credentials")
def test_stored_login_counts_as_credentials(tmp_path):
    settings = SimpleNamespace(
        api_key=None, identity_token_file=None, base_url="http://127.0.0.1:9"
    )
    assert not has_credentials(settings)
    (tmp_path / "netrc").write_text("machine 127.0.0.1:9 login user password not-a-key")
    assert has_credentials(settings)


@pytest.mark.usefixtures("_new_wandb_session")
def test_resumed_job_appends_to_the_same_run_and_keeps_each_artifact(train, capsys):
    weights = []
    for steps in (2, 4):
        directory, _ = train("model=adn", "logger=wandb", f"training.steps={steps}", name="my run")
        weights.append((directory / "weights.safetensors").read_bytes())
    command = capsys.readouterr().out.rpartition("wandb sync ")[2].splitlines()[0]
    segments = [Path(directory) for directory in shlex.split(command)]
    runs = [read_run(next(segment.glob("*.wandb"))) for segment in segments]
    assert {run.id for run in runs} == {(directory / "wandb_id.txt").read_text()}
    assert [run.resume for run in runs] == [False, True]
    for run, segment, expected in zip(runs, segments, weights, strict=True):
        assert all(path.is_relative_to(segment) for path in run.staged_files)
        table_file, weights_file = run.staged_files
        assert "psnr" in json.loads(table_file.read_text())["columns"]
        assert weights_file.read_bytes() == expected


@pytest.mark.usefixtures("_new_wandb_session")
@pytest.mark.parametrize(
    "command",
    [
        "logger=wandb +test.grid.data.ratio=[0.6] hydra.run.dir=runs/trial",
        pytest.param("-m logger=wandb seed=0,1 hydra.sweep.dir=runs", marks=pytest.mark.slow),
        pytest.param(
            "+logger._target_=pytorch_lightning.loggers.WandbLogger +logger.project=of_sweep "
            "+test.grid.data.ratio=[0.6] hydra.run.dir=runs/trial",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_only_the_first_run_logs_to_a_sweep_agents_trial(command, launch, tiny, monkeypatch):
    Path("trial.yaml").write_text("wandb_version: 1\nswept: {value: 1}\n")
    agent_environment = {
        "WANDB_RUN_ID": "trial1",
        "WANDB_SWEEP_ID": "sweep1",
        "WANDB_SWEEP_PARAM_PATH": str(Path("trial.yaml").resolve()),
        "WANDB_PROJECT": "of_sweep",
    }
    for name, value in agent_environment.items():
        monkeypatch.setenv(name, value)
    launch("model=rd", *tiny, *command.split())
    logs = sorted(
        Path("runs").rglob("offline-run-*/*.wandb"), key=lambda log: "trial1" not in log.name
    )
    trial, other = map(read_run, logs)
    assert (trial.id, trial.sweep_id, "swept" in trial.config) == ("trial1", "sweep1", True)
    assert (other.id == "trial1", other.sweep_id, "swept" in other.config) == (False, "", False)
    assert trial.project == other.project == "of_sweep"
    validation = json.loads((logs[0].parents[2] / "status.json").read_text())["validation"]
    assert trial.history["val/complex_error_db"] == pytest.approx(validation["complex_error_db"])


@pytest.mark.usefixtures("_new_wandb_session")
def test_disabled_wandb_leaves_no_files(train, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    directory, _ = train("model=adn", "logger=wandb", "training.steps=1")
    assert not list(directory.rglob("staging"))


def test_default_logger_never_loads_wandb(tiny):
    program = (
        "import sys; from isarlab.experiments.launch import main; main();"
        "sys.exit('wandb' in sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", program, "model=adn", *tiny], check=False)
    assert process.returncode == 0


def test_sweep_file_names_real_settings_and_a_logged_metric(project, train):
    sweep = yaml.safe_load((project / "scripts/wandb_sweep.yaml").read_text())
    trial = [f"{key}={r.get('min') or r['values'][0]}" for key, r in sweep["parameters"].items()]
    directory, _ = train("model=adndeq", "training.steps=1", "training.validate_every=1", *trial)
    (curve,) = directory.glob("curves/*/metrics.csv")
    assert sweep["metric"]["name"] in curve.read_text()
