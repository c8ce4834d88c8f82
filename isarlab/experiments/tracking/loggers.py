"""The `logger` section. A run always logs to a CSV file, and also to the selected logger."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from isarlab.errors import construct_from_settings, require_choice, require_keys
from isarlab.experiments.config.components import ComponentFactory
from isarlab.experiments.job import Job
from isarlab.experiments.tracking.wandb_runs import (
    PhaseNamingLogger,
    RunProperties,
    WandbSettings,
    apply_agent_destination,
    close_on_exit,
    isolate_run,
    log_results,
)
from isarlab.io.runs import RunDirectory


class TrackedRun:
    """The logging of one run. `loggers` are those for the Trainer."""

    def __init__(
        self, directory: RunDirectory, config: dict[str, Any], selected_logger: Logger | None
    ) -> None:
        self.directory, self.config, self.selected_logger = directory, config, selected_logger
        # A resumed run gets the next version, so its earlier curves are kept.
        self.loggers: list[Logger] = [
            CSVLogger(directory.path, name="curves"),
            *filter(None, [selected_logger]),
        ]

    def send_results(self, validation: dict[str, float], cost: dict[str, float], step: int) -> None:
        """Send the `validation` means, the stored test means and `cost` to the selected logger.

        W&B also gets the figure and the weights.
        """
        if self.selected_logger is None:
            return
        scores = {f"val/{name}": value for name, value in validation.items()}
        scores |= {f"test/{name}": value for name, value in self.directory.read_metrics().items()}
        if not isinstance(self.selected_logger, WandbLogger):
            self.selected_logger.log_hyperparams(self.config)
            self.selected_logger.log_metrics(scores | cost, step)
            self.selected_logger.finalize("success")
        elif not self.selected_logger.experiment.disabled:
            log_results(
                self.selected_logger.experiment, self.directory, self.config, scores, cost, step
            )


class Tracking:
    """The `logger` section: `csv`, `wandb`, or any Lightning logger by its `_target_`."""

    def __init__(self, section: dict[str, Any]) -> None:
        self.section, self.wandb_settings = section, None
        if "_target_" in section:
            ComponentFactory(section, "logger")
            return
        require_choice("logger.name", section.get("name"), ("csv", "wandb"))
        if section["name"] == "wandb":
            self.wandb_settings = construct_from_settings(
                WandbSettings, "logger", apply_agent_destination(section)
            )
        else:
            require_keys("logger", section, ["name"])

    @contextmanager
    def start_run(
        self, job: Job, config: dict[str, Any], properties: RunProperties
    ) -> Iterator[TrackedRun]:
        """Open the job's loggers. An exception in the block ends a W&B run as failed."""
        if self.wandb_settings is not None:
            with isolate_run(job):
                run = self.wandb_settings.start_run(job, config, properties)
                with close_on_exit(run):
                    wandb_logger = PhaseNamingLogger(run, properties.phase_names)
                    yield TrackedRun(job.directory, config, wandb_logger)
            return
        logger = None
        if "_target_" in self.section:
            logger = ComponentFactory(self.section, "logger", save_dir=str(job.directory.path))()
        if isinstance(logger, WandbLogger):
            # Left open, its run would also take the scores of the next job or extra test.
            with isolate_run(job), close_on_exit(logger.experiment):
                yield TrackedRun(job.directory, config, logger)
        else:
            yield TrackedRun(job.directory, config, logger)
