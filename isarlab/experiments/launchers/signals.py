"""Stop signals: training finishes its step and writes a checkpoint before the process exits."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

# submitit announces a timeout by SIGUSR2, and Slurm scripts usually request SIGUSR1.
_TIMEOUT_SIGNALS = [
    getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)
]
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, *_TIMEOUT_SIGNALS)


class StopRequest:
    """Records a stop signal in `signal_number`, which is 0 until one arrives.

    A second SIGINT raises KeyboardInterrupt at once.
    """

    def __init__(self) -> None:
        self.signal_number = 0

    def install_handlers(self) -> None:
        """Handle the stop signals from now on. Does nothing outside the main thread."""
        if threading.current_thread() is threading.main_thread():
            for signal_number in _STOP_SIGNALS:
                signal.signal(signal_number, self._handle_signal)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Handle the stop signals within the block, and then restore the previous handlers."""
        previous_handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
        self.install_handlers()
        try:
            yield
        finally:
            if threading.current_thread() is threading.main_thread():
                for signal_number, handler in previous_handlers.items():
                    signal.signal(signal_number, handler)

    def _handle_signal(self, signal_number: int, _: FrameType | None) -> None:
        if self.signal_number == signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        # A timeout signal takes precedence, because only it requeues the job.
        if signal_number in _TIMEOUT_SIGNALS or not self.signal_number:
            self.signal_number = signal_number
        # DDP's subprocesses do the training. Data workers are daemons, and must outlive the step.
        for child in multiprocessing.active_children():
            if child.pid is not None and not child.daemon:
                os.kill(child.pid, signal.SIGTERM)


def raise_signal_exit(signal_number: int, should_requeue: bool) -> NoReturn:
    """Exit with the status 128 + `signal_number`.

    After a timeout signal, the handler that is installed, such as submitit's, requeues the job.
    Without one, the process that `should_requeue` calls `scontrol`. Other processes exit with 0.
    """
    if signal_number in _TIMEOUT_SIGNALS:
        if callable(handler := signal.getsignal(signal_number)):
            handler(signal_number, None)
        elif should_requeue and (job_id := _get_slurm_job_id()) and shutil.which("scontrol"):
            subprocess.run(["scontrol", "requeue", job_id], check=False)
        if not should_requeue:
            # Slurm ends the whole job when one task fails, possibly before it is requeued.
            raise SystemExit(0)
    raise SystemExit(128 + signal_number)


def _get_slurm_job_id() -> str | None:
    """One task of an array has the array's own SLURM_JOB_ID, which would requeue every task."""
    if array_id := os.environ.get("SLURM_ARRAY_JOB_ID"):
        return f"{array_id}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")
