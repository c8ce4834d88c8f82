"""The Hydra entry point: from a command line to one run or a sweep of runs."""

import argparse
import logging
import secrets
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from isarlab.console import exit_on_user_error
from isarlab.errors import USER_ERRORS, InputError, translate_memory_errors
from isarlab.experiments.config.error_messages import describe_config_error
from isarlab.experiments.config.file_source import CONFIG_DIRECTORY, enable_file_source
from isarlab.experiments.config.help_text import format_help
from isarlab.experiments.config.overrides import (
    OverrideKeys,
    build_hydra_arguments,
    parse_config_directory,
    quote_value,
)
from isarlab.experiments.config.plugins import import_plugins
from isarlab.experiments.config.resolve_config import resolve_config
from isarlab.experiments.config.schema import register_defaults
from isarlab.experiments.job import Job
from isarlab.experiments.job_names import make_job_directory_name, make_job_name, make_run_label
from isarlab.experiments.launchers.environment import (
    override_environment,
    record_visible_gpus,
    restore_visible_gpus,
)
from isarlab.experiments.runs.execute import execute_job
from isarlab.experiments.runs.log_file import route_log_messages
from isarlab.io.runs import RunDirectory
from isarlab.reporting.report import write_report

_logger = logging.getLogger(__name__)
# How Optuna's in-memory and database storages report that there is no best trial.
_NO_BEST_TRIAL_MESSAGES = ("No trials are completed", "Record does not exist")


@exit_on_user_error()
def main() -> None:
    launch_command(sys.argv[1:])


def launch_command(arguments: list[str], defaults: tuple[str, ...] = ()) -> None:
    """Run a Hydra command line. The overrides `defaults` apply unless `arguments` set their key."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--cfg", "-c")
    parser.add_argument("--package", "-p", default="")
    parser.add_argument("--multirun", "-m", "--resolve", action="store_true")
    parser.add_argument("--help", "-h", action="store_true")
    options, other_arguments = parser.parse_known_args(arguments)
    if options.help:
        print(format_help(parse_config_directory(arguments)))
        return
    if options.cfg != "job":
        record_visible_gpus()
        _run_hydra(_run_job, build_hydra_arguments(arguments, defaults))
        return
    # Hydra's own `--cfg job` would print the config without a weights file's settings.
    selection: Any = compose_run_config(other_arguments, defaults)
    for key in filter(None, options.package.split(".")):
        selection = selection.get(key) if isinstance(selection, dict) else None
    print(yaml.safe_dump(selection, sort_keys=False, allow_unicode=True), end="")


def compose_run_config(arguments: list[str], defaults: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return the resolved config that `launch_command` would run in a new directory."""
    run_config = {}

    @exit_on_user_error()
    def capture_config(hydra_config: DictConfig) -> None:
        config = _convert_to_dict(hydra_config)
        with import_plugins(config.get("plugins", [])):
            override_keys = OverrideKeys.from_hydra(HydraConfig.get())
            run_config.update(resolve_config(config, override_keys).config)

    with tempfile.TemporaryDirectory() as directory:
        run_directory = f"hydra.run.dir={quote_value(directory)}"
        forced = ("hydra.mode=RUN", run_directory, "hydra/job_logging=none")
        _run_hydra(capture_config, build_hydra_arguments(arguments, defaults, forced))
    return run_config


def _run_hydra(task: Callable[[DictConfig], Any], arguments: list[str]) -> None:
    register_defaults()
    _register_resolvers()
    original_argv, sys.argv = sys.argv, [sys.argv[0], *arguments]
    try:
        with (
            # Otherwise Hydra prints its own report of an exception, and exits.
            override_environment({"HYDRA_FULL_ERROR": "1"}),
            enable_file_source(parse_config_directory(arguments)),
        ):
            hydra.main(str(CONFIG_DIRECTORY), "config", version_base="1.3")(task)()
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        raise InputError(describe_config_error(error, arguments)) from None
    except ValueError as error:
        if not str(error).startswith(_NO_BEST_TRIAL_MESSAGES):
            raise
        raise InputError("every trial of the search failed") from None
    finally:
        sys.argv = original_argv


def _register_resolvers() -> None:
    """A queued Slurm job composes the current `conf/` with the resolvers that were pickled at its
    submission, so their names must not change."""
    OmegaConf.register_new_resolver("job_folder", make_job_directory_name, replace=True)
    OmegaConf.register_new_resolver("run_label", make_run_label, replace=True)
    OmegaConf.register_new_resolver(
        "unique", lambda: secrets.token_hex(2), use_cache=True, replace=True
    )


def _run_job(config: DictConfig) -> float:
    """Hydra's task function. Returns the validation score, which a sweeper minimizes."""
    hydra_config = HydraConfig.get()
    restore_visible_gpus(hydra_config.launcher)
    job = _describe_job(config, hydra_config)
    is_sweep = job.sweep_name is not None
    with (
        # Hydra would print a line of its own before a single run's error.
        nullcontext() if is_sweep else exit_on_user_error(),
        route_log_messages(job.directory),
    ):
        try:
            with translate_memory_errors():
                return execute_job(_convert_to_dict(config), job)
        except Exception as error:
            reason = error if isinstance(error, USER_ERRORS) else traceback.format_exc()
            # A sweep continues with its other jobs, and at the end raises only the first failure.
            _logger.error("%s: failed: %s", job.name, reason, extra={"to_console": is_sweep})
            raise


def _describe_job(config: DictConfig, hydra_config: Any) -> Job:
    is_sweep = hydra_config.mode == RunMode.MULTIRUN
    return Job(
        directory=RunDirectory(Path(hydra_config.runtime.output_dir)),
        name=make_job_name(config, hydra_config),
        sweep_name=Path(hydra_config.sweep.dir).resolve().name if is_sweep else None,
        override_keys=OverrideKeys.from_hydra(hydra_config),
        overrides=tuple(hydra_config.overrides.task),
        is_primary=not is_sweep or hydra_config.job.num == 0,
    )


def _convert_to_dict(config: DictConfig) -> dict[str, Any]:
    container: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    return container


class WriteReport(Callback):
    """Writes the report when an experiment's sweep ends. Configs name it by this module's path."""

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        print(f"report: {write_report(Path(config.hydra.sweep.dir))[0]}")


# The pickles of Slurm jobs that releases up to 0.7.0 queued refer to these two names.
_job = _run_job
_job_folder = make_job_directory_name
