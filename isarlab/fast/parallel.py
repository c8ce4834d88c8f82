"""Running small, independent jobs on one core each, which beats parallelizing every operation."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray

# With more worker threads than this, they mostly wait for Python's interpreter lock.
_MAX_WORKER_COUNT = 3
# Jobs that `map_in_parallel` submits at once, which bounds the results held in memory.
_MAX_PENDING_JOBS = 8

SubmitJob = Callable[..., Callable[[], Any]]
"""`submit_job(function, *arguments)` returns a callable that waits for the job's result."""


@contextmanager
def open_worker_pool(device: str | None) -> Iterator[SubmitJob]:
    """Yield a `SubmitJob` function that runs its jobs on worker threads.

    A job that no worker has started when its result is requested runs in the requesting thread.
    All jobs do so with one core, or if `device` is not None or "cpu". While there are workers,
    torch's thread count is 1, so this is for commands and not for library calls.
    """
    thread_count = torch.get_num_threads()
    if thread_count == 1 or device not in (None, "cpu"):
        yield partial
        return
    worker_count = min(thread_count - 1, _MAX_WORKER_COUNT)
    pool = ThreadPoolExecutor(worker_count, "isarlab", torch.set_num_threads, (1,))

    def submit_job(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        future: Future[Any] = pool.submit(function, *arguments)
        return lambda: function(*arguments) if future.cancel() else future.result()

    torch.set_num_threads(1)
    try:
        yield submit_job
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(thread_count)


def map_in_parallel(
    function: Callable[[Any], Any], items: Sequence[Any] | NDArray[Any]
) -> Iterator[Any]:
    """Yield `function(item)` for each item in order, computed in `open_worker_pool`'s threads."""
    with open_worker_pool(None) as submit_job:
        for start in range(0, len(items), _MAX_PENDING_JOBS):
            jobs = [submit_job(function, item) for item in items[start : start + _MAX_PENDING_JOBS]]
            yield from wait_for_results(jobs)


def wait_for_results(jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """Return the results of jobs from a `SubmitJob` function, in the order of `jobs`."""
    # The last jobs are those that no worker has started, so the calling thread takes them first.
    return [get_result() for get_result in reversed(jobs)][::-1]
