"""The training part of a run, which continues from its checkpoint if it has one."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins import ClusterEnvironment

from isarlab.errors import TrainingError
from isarlab.experiments.config.components import ComponentFactory
from isarlab.experiments.experiment import Experiment
from isarlab.experiments.launchers.environment import override_environment
from isarlab.experiments.launchers.signals import StopRequest, raise_signal_exit
from isarlab.experiments.runs.checkpointing import LastCheckpoint
from isarlab.experiments.runs.log_file import RouteSubprocessMessages
from isarlab.experiments.training_module import get_loss_name
from isarlab.io.checkpoints import get_model_tensors, read_checkpoint
from isarlab.io.files import remove_temporary_files
from isarlab.io.migrations import get_run_record
from isarlab.io.runs import RunDirectory
from isarlab.training.callbacks import (
    LogValidationImages,
    ManageDistributedProcesses,
    MeasureMemory,
    SeedBatches,
    StepProgressBar,
)
from isarlab.training.trainer import make_trainer

_logger = logging.getLogger(__name__)
# The logging interval gives a long run's curves about this many points.
_CURVE_POINT_COUNT = 500


def fit_model(
    experiment: Experiment, directory: RunDirectory, loggers: list[Logger], origin: dict[str, Any]
) -> dict[str, Any]:
    """Train, load the best or else the last weights into the model, and return the `training`
    entry of status.json.

    `origin` is stored in the checkpoint. A stop signal raises SystemExit once that is written.
    """
    module = experiment.training_module
    assert module is not None
    checkpoint_path, stop_request = directory.checkpoint, StopRequest()
    checkpoint_path.parent.mkdir(exist_ok=True)
    if experiment.hardware.is_first_process:
        remove_temporary_files(checkpoint_path)
    resume_path = checkpoint_path if checkpoint_path.exists() else None
    if resume_path:
        _logger.info("continuing from %s", resume_path)
    if not (resume_path and _has_finished(read_checkpoint(resume_path), experiment.config)):
        trainer = _build_trainer(experiment, directory, loggers, stop_request, origin)
        # Lightning sets MASTER_PORT, and a sweep's next job must not reuse that port.
        restore_port = override_environment({"MASTER_PORT": os.environ.get("MASTER_PORT")})
        with restore_port, stop_request.capture_signals():
            trainer.fit(module, experiment.data, ckpt_path=resume_path, weights_only=True)
        if not checkpoint_path.exists():
            raise TrainingError("the trainer's settings left no step to train")
    last = read_checkpoint(checkpoint_path)
    record = get_run_record(last)
    recorded_signal = None if last["training_finished"] else record.get("signal")
    if signal_number := stop_request.signal_number or recorded_signal:
        _logger.warning(
            "stopped, with a checkpoint in %s. To resume, repeat the command with the same "
            "hydra.run.dir or hydra.sweep.dir.",
            directory.path,
        )
        raise_signal_exit(signal_number, should_requeue=experiment.hardware.is_first_process)
    selected = _read_best_checkpoint(last, directory) or last
    experiment.module.model.load_state_dict(get_model_tensors(selected))
    return {key: value for key, value in record["training"].items() if key != "unknown_seconds"} | {
        "steps": last["global_step"],
        "kept_step": selected["global_step"],
        "loss_name": get_loss_name(module),
    }


def _has_finished(checkpoint: dict[str, Any], config: dict[str, Any]) -> bool:
    """Whether training reached `training.steps`, or stopped early, as L-BFGS does on converging."""
    step_count = config["training"]["steps"]
    has_reached_budget = step_count is not None and checkpoint["global_step"] >= step_count
    stopped_early = get_run_record(checkpoint).get("stopped_early")
    return bool(checkpoint.get("training_finished") and (has_reached_budget or stopped_early))


def _read_best_checkpoint(last: dict[str, Any], directory: RunDirectory) -> dict[str, Any] | None:
    """Return the checkpoint that a `ModelCheckpoint` with a monitor selected, if there is one."""
    for state in last.get("callbacks", {}).values():
        if state.get("monitor") and state.get("best_model_path"):
            path = Path(state["best_model_path"])
            if not path.exists():  # The run's directory has been moved.
                path = directory.checkpoint.with_name(path.name)
            return read_checkpoint(path)
    return None


def _build_trainer(
    experiment: Experiment,
    directory: RunDirectory,
    loggers: list[Logger],
    stop_request: StopRequest,
    origin: dict[str, Any],
) -> pl.Trainer:
    config, user_arguments = experiment.config, dict(experiment.trainer_arguments)
    step_count, interval_steps = config["training"]["steps"], config["training"]["validate_every"]
    user_callbacks = [*experiment.callbacks, *user_arguments.pop("callbacks", [])]
    user_loggers = user_arguments.pop("logger", [])
    user_plugins = user_arguments.pop("plugins", [])
    record = {"config": config, "origin": origin, "provenance": experiment.describe_training()}

    callbacks: list[pl.Callback] = [RouteSubprocessMessages(directory)]
    if config["training"]["measure_memory"]:
        callbacks.append(MeasureMemory())
    if "enable_progress_bar" not in user_arguments:
        callbacks.append(StepProgressBar())
    callbacks += [
        SeedBatches(config["seed"]),
        LogValidationImages(),
        *user_callbacks,
        LastCheckpoint(
            directory.checkpoint,
            interval_steps,
            stop_request,
            record,
            validates_last_step=bool(user_callbacks),
        ),
        ManageDistributedProcesses(),
    ]
    arguments: dict[str, Any] = {
        "max_steps": step_count or -1,
        "log_every_n_steps": max(1, (step_count or 0) // _CURVE_POINT_COUNT),
        "logger": False if user_loggers is False else [*loggers, *user_loggers] or False,
        "enable_checkpointing": any(isinstance(each, Checkpoint) for each in user_callbacks),
        "callbacks": callbacks,
    }
    if user_arguments.keys().isdisjoint(("check_val_every_n_epoch", "val_check_interval")):
        batches_per_step = user_arguments.get("accumulate_grad_batches", 1)
        arguments["val_check_interval"] = interval_steps * batches_per_step
    elif isinstance(user_arguments.get("val_check_interval"), float):
        arguments["check_val_every_n_epoch"] = 1
    arguments |= experiment.hardware.make_training_arguments()
    if any(isinstance(plugin, ClusterEnvironment) for plugin in user_plugins):
        arguments["plugins"] = user_plugins
    else:
        arguments["plugins"] = [*user_plugins, *arguments["plugins"]]
    target = partial(make_trainer, directory.checkpoint.parent, **arguments | user_arguments)
    return ComponentFactory({}, "trainer", target)()
