"""Routing of the package's log messages to a run's `train.log` and to the console."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import pytorch_lightning as pl

from isarlab.io.runs import RunDirectory

# The format of Hydra's own handler, which appends other loggers' messages to the same file.
_FILE_FORMAT = "[%(asctime)s][%(name)s][%(levelname)s] - %(message)s"
_package_logger = logging.getLogger("isarlab")


@contextmanager
def route_log_messages(directory: RunDirectory) -> Iterator[None]:
    """Within the block, append each of isarlab's messages to `train.log` in `directory`.

    Warnings and errors also go to stderr, unless they have `extra={"to_console": False}`. Of the
    other messages, those of `isarlab.experiments` also go to stdout; the progress bar shows the
    rest.
    """
    file_handler = _LogFileHandler(
        directory.path / "train.log", encoding="utf-8", delay=True, errors="backslashreplace"
    )
    file_handler.setFormatter(logging.Formatter(_FILE_FORMAT))
    stdout_handler = logging.StreamHandler(sys.stdout)
    stdout_handler.addFilter(logging.Filter("isarlab.experiments"))
    stdout_handler.addFilter(lambda record: record.levelno < logging.WARNING)
    stderr_handler = logging.StreamHandler(sys.stderr)
    stderr_handler.setLevel(logging.WARNING)
    stderr_handler.addFilter(lambda record: getattr(record, "to_console", True))
    handlers = (file_handler, stdout_handler, stderr_handler)

    previous_level, previous_propagate = _package_logger.level, _package_logger.propagate
    _package_logger.setLevel(min(_package_logger.getEffectiveLevel(), logging.INFO))
    _package_logger.propagate = False
    for handler in handlers:
        _package_logger.addHandler(handler)
    try:
        yield
    finally:
        for handler in handlers:
            _package_logger.removeHandler(handler)
        _package_logger.setLevel(previous_level)
        _package_logger.propagate = previous_propagate
        with suppress(OSError):
            file_handler.close()


class RouteSubprocessMessages(pl.Callback):
    """Routes the messages of DDP's first spawned process, which inherits no handlers."""

    def __init__(self, directory: RunDirectory) -> None:
        self.directory = directory
        self._exit_stack = ExitStack()

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if trainer.is_global_zero and not _package_logger.handlers:
            self._exit_stack.enter_context(route_log_messages(self.directory))

    def teardown(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        self._exit_stack.close()


class _LogFileHandler(logging.FileHandler):
    """Ignores a failed write: on a full disk, the run reports one error for its own files."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)
