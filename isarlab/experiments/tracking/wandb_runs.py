"""Weights & Biases: one run for each job, which can be continued offline and synced later."""

import netrc
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pytorch_lightning.loggers import WandbLogger

from isarlab.errors import InputError, require_flag
from isarlab.experiments.job import Job
from isarlab.experiments.launchers.environment import override_environment
from isarlab.io.files import write_text
from isarlab.io.runs import RunDirectory, get_run_label

# With these, a sweep agent, W&B Launch or a user's script identifies the command's one run.
_RUN_ID_VARIABLES = (
    "WANDB_RUN_ID",
    "WANDB_RESUME",
    "WANDB_SWEEP_ID",
    "WANDB_SWEEP_PARAM_PATH",
    "WANDB_LAUNCH",
)
# W&B's limit on the characters of a tag.
_MAX_TAG_LENGTH = 64


@dataclass(frozen=True)
class RunProperties:
    """What W&B shows of a run besides its config.

    Attributes:
        job_type: "train", "evaluate" or "extra_test".
        phase_names: the training phases, indexed by the logged `train/phase`.
    """

    job_type: str
    parameter_count: int
    phase_names: Sequence[str] = ()


class PhaseNamingLogger(WandbLogger):
    """Logs `train/phase_name` beside `train/phase`, since a LightningModule logs only numbers."""

    def __init__(self, run: Any, phase_names: Sequence[str]) -> None:
        super().__init__(experiment=run)
        self.name_by_phase: dict[float | None, str] = dict(enumerate(phase_names))

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if name := self.name_by_phase.get(metrics.get("train/phase")):
            metrics = {**metrics, "train/phase_name": name}
        super().log_metrics(metrics, step)


@dataclass(frozen=True)
class WandbSettings:
    """The section of `logger=wandb`."""

    name: str
    project: str
    entity: str | None
    group: str | None
    offline: bool
    tags: Sequence[str] = ()
    job_type: str | None = None

    def __post_init__(self) -> None:
        require_flag("offline", self.offline)
        if not isinstance(self.tags, list | tuple) or not all(
            0 < len(str(tag)) <= _MAX_TAG_LENGTH for tag in self.tags
        ):
            raise InputError(
                f"tags={self.tags} is not allowed: use a list such as [ablation,final], with 1 to "
                f"{_MAX_TAG_LENGTH} characters in each tag"
            )

    def start_run(self, job: Job, config: dict[str, Any], properties: RunProperties) -> Any:
        """Start or resume the job's W&B run, and return it. It is offline without credentials."""
        # Offline, not even a crash report should leave the machine.
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        settings = wandb.Settings(quiet=True, console="off", save_code=False)
        user_settings = wandb.setup().settings
        if user_settings.mode == "online" and (self.offline or not has_credentials(user_settings)):
            settings.mode = "offline"
        group, id_file = self.group or job.sweep_name, job.directory.path / "wandb_id.txt"
        previous_id = id_file.read_text(encoding="utf-8").strip() if id_file.exists() else None
        names = config.get("name"), config["model"]["name"], config["data"].get("name")
        tags = [*filter(None, names), *self.tags, *(user_settings.run_tags or ())]
        run = wandb.init(
            project=str(self.project),
            entity=self.entity,
            group=None if group is None else str(group),
            name=job.name,
            tags=list(dict.fromkeys(str(tag)[:_MAX_TAG_LENGTH] for tag in tags)),
            job_type=str(self.job_type or user_settings.run_job_type or properties.job_type),
            id=previous_id or None,
            # Offline, this makes `wandb sync` append to the run and renumber the steps.
            resume="allow" if previous_id else None,
            config=config | {"parameters": properties.parameter_count},
            allow_val_change=True,
            dir=job.directory.path,
            settings=settings,
        )
        write_text(id_file, run.id)
        run.define_metric("*", step_metric="trainer/global_step")
        return run


def apply_agent_destination(section: dict[str, Any]) -> dict[str, Any]:
    """Return the `logger` section, with the project and entity of any W&B sweep agent.

    W&B applies them to the trial itself. This applies them to the trial's extra tests too.
    """
    if "WANDB_SWEEP_ID" not in os.environ:
        return section
    keys = ("project", "entity")
    return section | {key: os.environ.get(f"WANDB_{key.upper()}", section.get(key)) for key in keys}


@contextmanager
def isolate_run(job: Job) -> Iterator[None]:
    """Hide the environment's run from all but the primary job, which alone may log to it."""
    if job.is_primary or not any(name in os.environ for name in _RUN_ID_VARIABLES):
        yield
        return
    import wandb

    with override_environment(dict.fromkeys(_RUN_ID_VARIABLES)):
        # wandb reads the environment once per session.
        wandb.teardown()
        try:
            yield
        finally:
            wandb.teardown()


@contextmanager
def close_on_exit(run: Any) -> Iterator[None]:
    """Finish the W&B `run` after the block, as failed if the block raises."""
    exit_code = 1
    try:
        yield
        exit_code = 0
    finally:
        is_offline, files_directory = run.offline, Path(run.dir)
        run.finish(exit_code)
        if is_offline:
            # Each continuation has a directory of its own, named by its start time.
            segments = files_directory.parents[1].glob(f"offline-run-*-{run.id}*")
            command = shlex.join(["wandb", "sync", *sorted(map(str, segments))])
            print(f"W&B logged offline. To upload: wandb login && {command}")


def log_results(
    run: Any,
    directory: RunDirectory,
    config: dict[str, Any],
    scores: dict[str, float],
    cost: dict[str, float],
    step: int,
) -> None:
    """Log the `scores`, the model's `cost`, the `results` table, the figure and the weights."""
    import wandb

    row = {"name": get_run_label(config), "model": config["model"]["name"], "seed": config["seed"]}
    for key in ("ratio", "snr_db"):
        # A column has one type in all runs, so a range such as [0.1, 0.5] is left to the config.
        value = config["data"].get(key)
        row[key] = value if isinstance(value, int | float) else None
    row |= directory.read_metrics() | cost
    table = wandb.Table(columns=list(row), data=[list(row.values())])
    figure = wandb.Image(str(directory.figure))
    # wandb stages a copy of each artifact's files, a table's too, until they are uploaded. Beside
    # the log, they outlast a compute node's home directory and an extended run's new weights.
    with override_environment({"WANDB_DATA_DIR": str(Path(run.dir).parent)}):
        run.log({"trainer/global_step": step, **scores, **cost, "results": table, "images": figure})
        if directory.weights.exists():
            artifact = wandb.Artifact(f"weights-{run.id}", type="model", metadata=row)
            artifact.add_file(str(directory.weights))
            run.log_artifact(artifact)


def has_credentials(settings: Any) -> bool:
    """Whether wandb's `settings` or a netrc file hold a login for the configured server.

    `wandb.login()` would also tell, but it rewrites the user's settings file.
    """
    if settings.api_key or settings.identity_token_file:
        return True
    server = urlsplit(settings.base_url)
    for file in (os.environ.get("NETRC") or "~/.netrc", "~/_netrc"):
        with suppress(OSError, netrc.NetrcParseError):
            # `wandb login` stores a server's port as part of its name.
            return server.netloc in netrc.netrc(Path(file).expanduser()).hosts
    return False
