"""Imaging of a directory's recordings, in parallel processes where there are cores for it."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import NamedTuple

import torch
from tqdm import tqdm

from isarlab.commands.image.job import ImageJob
from isarlab.errors import USER_ERRORS, InputError, translate_memory_errors

# Of the files in progress. A file can take some fifty times its size in memory, and a larger one
# occupies the cores by itself.
_MAX_CONCURRENT_BYTES = 2**26
_MAX_WORKER_COUNT = 16
_worker_job: ImageJob  # set in each worker process


class _FileReport(NamedTuple):
    text: str
    succeeded: bool


def process_directory(job: ImageJob, outputs_by_input: dict[Path, list[Path]]) -> None:
    """Image every input and print its report, in order. An `InputError` at the end counts the
    files that failed."""
    failure_count, file_count = 0, len(outputs_by_input)
    for report in tqdm(_process_files(job, outputs_by_input), total=file_count, unit="file"):
        tqdm.write(report.text, file=sys.stdout if report.succeeded else sys.stderr)
        if not report.succeeded:
            failure_count += 1
    if failure_count:
        raise InputError(f"{failure_count} of {file_count} files could not be imaged")


def _process_files(
    job: ImageJob, outputs_by_input: dict[Path, list[Path]]
) -> Iterator[_FileReport]:
    max_bytes = max(path.stat().st_size for path in outputs_by_input)
    worker_count = min(
        torch.get_num_threads(),
        len(outputs_by_input),
        _MAX_CONCURRENT_BYTES // (max_bytes + 1),
        _MAX_WORKER_COUNT,
    )
    # Only forked workers start without delay, and CUDA does not survive a fork.
    if worker_count < 2 or sys.platform != "linux" or job.options.device not in (None, "cpu"):
        yield from (_process_file(job, *paths) for paths in outputs_by_input.items())
        return
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(worker_count, context, _initialize_worker, (job,))
    try:
        yield from pool.map(_process_in_worker, outputs_by_input, outputs_by_input.values())
    except BrokenProcessPool:
        raise MemoryError(
            "a worker was killed, perhaps for memory: set OMP_NUM_THREADS=1"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _initialize_worker(job: ImageJob) -> None:
    """A worker ignores Ctrl-C, and so finishes the files that it has been handed."""
    global _worker_job
    _worker_job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(1)
    threading.Thread(target=_stop_with_parent, daemon=True).start()


def _stop_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _process_in_worker(path: Path, outputs: list[Path]) -> _FileReport:
    return _process_file(_worker_job, path, outputs)


def _process_file(job: ImageJob, path: Path, outputs: list[Path]) -> _FileReport:
    try:
        with translate_memory_errors():
            return _FileReport("\n".join(job.process_file(path, outputs)), succeeded=True)
    except USER_ERRORS as error:
        prefix = "" if str(path) in str(error) else f"{path}: "
        return _FileReport(f"error: {prefix}{error}", succeeded=False)
    finally:
        # A figure holds its arrays in reference cycles, with too few objects to trigger collection.
        gc.collect()
