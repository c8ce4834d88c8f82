"""Stopping a long job's threads from busy waiting while other programs compete for the cores.

GNU OpenMP's wait policy cannot be changed after startup. But it hardly spins while it has more
threads than the machine has cores, so an extra, idle team of threads has the same effect. Fewer
working threads would help too, but would change the order of summation, and so the results.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

# Linux's nanoseconds that the main thread has run, followed by those that it has waited for a core.
_SCHEDSTAT_PATH = Path("/proc/self/schedstat")
# Seconds over which the waiting time is measured.
_POLL_INTERVAL_S = 0.25
# The fraction of that interval spent waiting, above which the cores count as contended.
_MAX_WAIT_FRACTION = 0.15
# Seconds for which the idle team is kept before the next measurement.
_IDLE_TEAM_DURATION_S = 20
# Elements of an operation that starts a team. torch parallelizes only those of more than 2**15.
_PARALLEL_ELEMENT_COUNT = 2**17


@contextmanager
def yield_cores_under_contention() -> Iterator[None]:
    """Monitor the main thread's wait for a core, and suppress OpenMP's spinning while it is long.

    This affects the whole process, so it is for a command's entry point. It does nothing with one
    thread, or on systems other than Linux.
    """
    if not _SCHEDSTAT_PATH.exists() or torch.get_num_threads() == 1:
        yield
        return
    stop_event = threading.Event()
    monitor = threading.Thread(target=_monitor_contention, args=[stop_event], daemon=True)
    monitor.start()
    try:
        yield
    finally:
        stop_event.set()
        # A thread that is inside torch when Python exits would abort the process.
        monitor.join()


def _read_wait_time_s() -> float:
    return int(_SCHEDSTAT_PATH.read_text().split()[1]) / 1e9


def _monitor_contention(stop_event: threading.Event) -> None:
    while not stop_event.is_set():
        previous_wait_s = _read_wait_time_s()
        if stop_event.wait(_POLL_INTERVAL_S):
            return
        if _read_wait_time_s() - previous_wait_s > _MAX_WAIT_FRACTION * _POLL_INTERVAL_S:
            owner = threading.Thread(target=_run_idle_team, args=[stop_event], daemon=True)
            owner.start()
            owner.join()


def _run_idle_team(stop_event: threading.Event) -> None:
    """Start an OpenMP team, which lives as long as the thread that first used it."""
    torch.ones(_PARALLEL_ELEMENT_COUNT).add_(1)
    stop_event.wait(_IDLE_TEAM_DURATION_S)
