"""One run: train if the model has parameters to learn, then validate, test and write results."""

import logging
import math
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import pytorch_lightning as pl

from isarlab.analysis.image_quality import average_scores
from isarlab.errors import USER_ERRORS, InputError, TrainingError, translate_memory_errors
from isarlab.experiments.config.error_messages import add_key_advice
from isarlab.experiments.config.overrides import OverrideKeys
from isarlab.experiments.config.plugins import import_plugins
from isarlab.experiments.config.trainer_arguments import TESTING_ARGUMENTS, translate_trainer_errors
from isarlab.experiments.experiment import Experiment, build_experiment
from isarlab.experiments.job import Job
from isarlab.experiments.job_names import require_valid_name
from isarlab.experiments.runs.cost import count_parameters, measure_cost
from isarlab.experiments.runs.fit import fit_model
from isarlab.experiments.runs.provenance import describe_origin
from isarlab.experiments.runs.resume import (
    ResumeAction,
    StoredRun,
    choose_resume_action,
    lock_directory,
    read_stored_run,
    restore_stored_settings,
)
from isarlab.experiments.runs.stage_errors import write_stage_errors
from isarlab.experiments.tracking.wandb_runs import RunProperties
from isarlab.fast.allocator import retain_freed_memory
from isarlab.fast.contention import yield_cores_under_contention
from isarlab.fast.precision import disable_tf32
from isarlab.io.files import write_atomically
from isarlab.io.migrations import drop_ignored_trainer_arguments
from isarlab.io.runs import (
    RunDirectory,
    flatten_config,
    get_cost_metrics,
    get_run_label,
    make_directory_name,
)
from isarlab.io.weights import Weights, read_weights
from isarlab.reporting.image_panels import draw_comparison_figure
from isarlab.reporting.tables import format_metrics_table
from isarlab.training.equilibrium import PHASES, AdnDeqModule
from isarlab.training.trainer import make_trainer, suppress_lightning_messages

_logger = logging.getLogger(__name__)
_OBJECTIVE_METRIC = "complex_error_db"
# Bytes before the digest in the directory name of an extra test, which is nested in its run's.
_MAX_TEST_NAME_LENGTH = 48


def execute_job(composed: dict[str, Any], job: Job) -> float:
    """Do what remains of the job and of its extra tests, under the config that Hydra `composed`.

    Returns the validation `complex_error_db`, or NaN in a DDP process other than the first.
    """
    directory = job.directory
    directory.path.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            require_valid_name(composed.get("name"))
            list_plugin_files = stack.enter_context(import_plugins(composed.get("plugins", [])))
            stack.enter_context(suppress_lightning_messages())
            config, restored_keys = composed, list[str]()
            if stored := read_stored_run(directory):
                # In a sweep, these arguments are part of the name of the run's directory.
                config = composed = drop_ignored_trainer_arguments(composed)
                if not job.is_extra_test:
                    config, restored_keys = restore_stored_settings(composed, stored, job)
            experiment = build_experiment(config, job)
        except Exception as error:
            if type(error) is InputError:
                error.args = (add_key_advice(str(error), composed),)
            _record_failed_start(directory, composed, error)
            raise
        origin = describe_origin(experiment, job, list_plugin_files())
        if experiment.hardware.is_first_process:
            stack.enter_context(lock_directory(directory))
        # Another process may have changed the directory before the lock was acquired.
        stored = read_stored_run(directory)
        action = choose_resume_action(
            job, stored, experiment.config, origin, experiment.needs_training
        )
        if restored_keys and action is ResumeAction.RESTART:
            experiment = build_experiment(composed, job)
            origin = describe_origin(experiment, job, list_plugin_files())
        elif restored_keys:
            origin["restored"] = restored_keys
        if not experiment.hardware.is_first_process:
            _join_training(experiment, directory, origin, action)
            return math.nan

        if "restored" in origin:
            _logger.info("%s: using the run's stored %s", job.name, ", ".join(restored_keys))
        if action is ResumeAction.SKIP:
            _logger.info("%s: %s in %s", job.name, _describe_skip(stored, origin), directory.path)
            _update_name(job, experiment.config.get("name"))
            if "test.cost_samples" in job.override_keys.explicit:
                _update_cost(experiment, job)
        else:
            if action is ResumeAction.RESTART:
                archive = directory.archive_contents()
                _logger.info("%s: the stale run is now in %s", job.name, archive)
            _run_experiment(experiment, job, origin)
        _run_extra_tests(experiment, job, has_new_results=action is not ResumeAction.SKIP)
        return float(directory.read_status()["validation"][_OBJECTIVE_METRIC])


def _record_failed_start(directory: RunDirectory, config: dict[str, Any], error: Exception) -> None:
    """Mark an unused directory as failed, so that a sweep's report lists the job."""
    with suppress(*USER_ERRORS), lock_directory(directory):
        if directory.is_unused():
            directory.write_config(config)
            directory.write_status("failed", error=_describe_error(error))


def _join_training(
    experiment: Experiment, directory: RunDirectory, origin: dict[str, Any], action: ResumeAction
) -> None:
    """The part of a DDP process that srun or torchrun started, other than the first."""
    if action is ResumeAction.RESTART:
        raise InputError("stale=redo needs one process: run it once without srun or torchrun")
    if experiment.needs_training and action is ResumeAction.RUN:
        fit_model(experiment, directory, [], origin)


def _describe_skip(stored: StoredRun | None, origin: dict[str, Any]) -> str:
    stored_origin = stored.origin if stored else None
    if stored_origin and stored_origin["digests"] == origin["digests"]:
        return "already finished"
    version = f"isarlab {stored_origin['version']}" if stored_origin else "an earlier isarlab"
    return f"kept as {version} left it, from code or files that may since have changed,"


def _update_name(job: Job, name: Any) -> None:
    """Give a finished run the command's `name`. Its directory and its results stay as they are."""
    directory = job.directory
    config = directory.read_config()
    if config.get("name") != name:
        previous_label, config["name"] = get_run_label(config), name
        directory.write_config(config)
        write_comparison_figure(directory, directory.read_example(), config)
        _logger.info("%s: renamed from %s", job.name, previous_label)


def _update_cost(experiment: Experiment, job: Job) -> None:
    """Measure a finished run's cost, unless it has one for `test.cost_samples` samples."""
    directory, sample_count = job.directory, experiment.config["test"]["cost_samples"]
    status = directory.read_status()
    if sample_count in (0, status.get("cost", {}).get("requested_samples")):
        return
    if experiment.needs_training:
        experiment.module.model.load_state_dict(read_weights(str(directory.weights)).tensors)
    with disable_tf32(experiment.config["model"].get("precision") == "float32"):
        status["cost"] = measure_cost(experiment, _make_testing_trainer(experiment, directory))
    directory.write_status(**status)


def _run_extra_tests(experiment: Experiment, job: Job, has_new_results: bool) -> None:
    tests_path = job.directory.path / "tests"
    for labels, config in experiment.extra_tests.items():
        name = make_directory_name(list(labels), tests_path, _MAX_TEST_NAME_LENGTH)
        # As explicit and swept keys, the model's settings override the weights' without an error.
        keys = frozenset(key for key, _ in flatten_config(config) if key.startswith("model."))
        explicit_keys = keys | (job.override_keys.explicit & {"test.cost_samples"})
        test_job = replace(
            job,
            directory=RunDirectory(tests_path / name),
            name=f"{job.name}: {' '.join(labels)}",
            override_keys=OverrideKeys(explicit=explicit_keys, swept=keys),
            is_primary=False,
            is_extra_test=True,
            parent_weights=job.directory.weights if experiment.needs_training else None,
        )
        execute_job(config | {"stale": "redo"} if has_new_results else config, test_job)


def _run_experiment(experiment: Experiment, job: Job, origin: dict[str, Any]) -> None:
    directory, config = job.directory, experiment.config
    record = {"origin": origin, "overrides": job.overrides}
    directory.write_config(config)
    directory.write_status("running", **record)
    _logger.info("%s: running in %s", job.name, directory.path)
    for note in experiment.notes:
        _logger.info("%s: %s", job.name, note)
    retain_freed_memory()
    properties = _describe_run(experiment, job)
    try:
        with (
            translate_memory_errors(),
            translate_trainer_errors(),
            disable_tf32(config["model"].get("precision") == "float32"),
            yield_cores_under_contention(),
            experiment.tracking.start_run(job, config, properties) as tracked_run,
        ):
            training = {}
            if experiment.needs_training:
                training = fit_model(experiment, directory, tracked_run.loggers, origin)
            validation = _validate_and_test(experiment, directory, training)
            cost = measure_cost(experiment, _make_testing_trainer(experiment, directory))
            size_and_cost = {"parameters": properties.parameter_count, "cost": cost}
            tracked_run.send_results(
                validation, get_cost_metrics(size_and_cost), training.get("steps", 0)
            )
    except Exception as error:
        # On a full disk this fails too, and must not hide the first error.
        with suppress(OSError):
            directory.write_status("failed", error=_describe_error(error), **record)
        raise
    directory.write_status(
        "finished",
        scoring=experiment.module.scoring,
        validation=validation,
        training=training,
        **size_and_cost,
        **record,
    )
    table = format_metrics_table(validation, directory.read_metrics())
    _logger.info("\n%s, on %s\n%s", job.name, experiment.hardware.accelerator, table)
    _logger.info("picture: %s", directory.figure)
    if experiment.needs_training:
        _logger.info("weights: %s", directory.weights)


def _describe_run(experiment: Experiment, job: Job) -> RunProperties:
    job_type = "train" if experiment.needs_training else "evaluate"
    return RunProperties(
        job_type="extra_test" if job.is_extra_test else job_type,
        parameter_count=count_parameters(experiment.module.model),
        phase_names=PHASES if isinstance(experiment.training_module, AdnDeqModule) else (),
    )


def _validate_and_test(
    experiment: Experiment, directory: RunDirectory, training: dict[str, Any]
) -> dict[str, float]:
    """Write the weights and the test results, and return the mean validation scores."""
    config, module, data = experiment.config, experiment.module, experiment.data
    if config["weights"] is not None and not experiment.needs_training:
        _logger.info("testing the weights %s", config["weights"])
    trainer = _make_testing_trainer(
        experiment, directory, use_profiler=not experiment.needs_training
    )
    trainer.validate(module, data, verbose=False)
    validation = _compute_finite_means(module.scores)
    settings = dict(config["model"])
    name = settings.pop("name")
    if experiment.needs_training:
        cost = {key: training[key] for key in training if key in ("steps", "processor_minutes")}
        provenance = experiment.describe_training() | {"validation": validation} | cost
        Weights(name, settings, module.model.state_dict(), provenance).write_file(directory.weights)
    trainer.test(module, data, verbose=False)
    directory.write_results(_compute_finite_means(module.scores), module.scores, module.examples)
    write_comparison_figure(directory, module.examples[0], config)
    if config["test"].get("stages"):
        write_stage_errors(module, next(iter(data.test_dataloader())), directory)
    return validation


def _make_testing_trainer(
    experiment: Experiment, directory: RunDirectory, use_profiler: bool = False
) -> pl.Trainer:
    keys = (*TESTING_ARGUMENTS, "profiler") if use_profiler else TESTING_ARGUMENTS
    arguments = {key: value for key, value in experiment.trainer_arguments.items() if key in keys}
    if arguments.get("limit_val_batches") == 0:
        # That disables validation during training only: a run always has a validation score.
        del arguments["limit_val_batches"]
    arguments |= experiment.hardware.make_testing_arguments()
    return make_trainer(directory.checkpoint.parent, **arguments)


def write_comparison_figure(
    directory: RunDirectory, example: dict[str, Any], config: dict[str, Any]
) -> None:
    """Write images.png from a sample's `reference`, `zero_filled` and `estimate` arrays."""
    oversample = config["data"].get("oversample", 1)
    figure = draw_comparison_figure(example, get_run_label(config), oversample)
    with write_atomically(directory.figure) as temporary_path:
        figure.savefig(temporary_path, dpi=110)


def _compute_finite_means(scores: dict[str, list[float]]) -> dict[str, float]:
    means = average_scores(scores)
    if not math.isfinite(means[_OBJECTIVE_METRIC]):
        raise TrainingError("the model returned an image that is not finite")
    return means


def _describe_error(error: Exception) -> str:
    return str(error) if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {error}"
