"""Interleaved timing of jobs and subprocesses, and the printing of the results."""

import os
import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from isarlab.training.memory import measure_peak_memory

Job = Callable[[], Any]
# Rounds in which each job runs once, unless they take longer than `_ROUNDS_TIMEOUT_S` in total.
_MIN_ROUND_COUNT = 5
_ROUNDS_TIMEOUT_S = 30
# A child's peak memory starts at its parent's, so a small intermediate process launches it.
_LAUNCHER_SOURCE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Measurement:
    """A job's median wall time, its return value, and the peak memory of its tensors and NumPy
    arrays above the amount at its start."""

    seconds: float
    megabytes: float
    output: Any


def measure_jobs(
    jobs: dict[str, Job], device: torch.device, min_duration_s: float = 2
) -> dict[str, Measurement]:
    """Warm up each job and measure its memory, then time the jobs as `time_jobs` does."""
    megabytes, outputs = {}, {}
    for name, job in jobs.items():
        job()
        tracemalloc.start()
        with measure_peak_memory(device) as tensor_peak:
            outputs[name] = job()
            array_megabytes = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        megabytes[name] = tensor_peak.megabytes + array_megabytes
    seconds = time_jobs(jobs, device, min_duration_s, warm_up=False)
    return {name: Measurement(seconds[name], megabytes[name], outputs[name]) for name in jobs}


def time_jobs(
    jobs: dict[str, Job],
    device: torch.device,
    min_duration_s: float,
    min_round_count: int = _MIN_ROUND_COUNT,
    warm_up: bool = True,
) -> dict[str, float]:
    """Run `jobs` round-robin for at least `min_duration_s` and `min_round_count` rounds, and return
    each one's median wall time in seconds."""
    if warm_up:
        for job in jobs.values():
            job()
    durations: dict[str, list[float]] = {name: [] for name in jobs}
    elapsed_s, round_count = 0.0, 0
    while elapsed_s < min_duration_s or (
        round_count < min_round_count and elapsed_s < _ROUNDS_TIMEOUT_S
    ):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            if device.type == "cuda":
                torch.cuda.synchronize()
            durations[name].append(time.perf_counter() - start)
        elapsed_s = sum(map(sum, durations.values()))
        round_count += 1
    return {name: statistics.median(values) for name, values in durations.items()}


def measure_process(*arguments: object) -> tuple[float, float]:
    """Run `python ARGUMENTS` on Linux, and show only its standard error.

    Returns:
        Its wall time in seconds, and the largest peak memory of it and its children in GB.
    """
    start, environment = time.perf_counter(), os.environ | {"TQDM_DISABLE": "1"}
    command = [sys.executable, "-S", "-c", _LAUNCHER_SOURCE, sys.executable, *map(str, arguments)]
    peak_kib = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True).stdout
    return time.perf_counter() - start, int(peak_kib) * 1024 / 1e9


def print_comparison(name: str, result: Measurement, baseline: Measurement, note: str = "") -> None:
    """Print one row: `result`'s time, and its speed and memory relative to `baseline`."""
    ratios = f"{baseline.seconds / result.seconds:6.2f}× as fast"
    # CuPy's allocations are not measured.
    if not any(type(job.output).__module__.startswith("cupy") for job in (result, baseline)):
        ratios += f" {result.megabytes / baseline.megabytes:6.2f}× the memory"
    print(f"  {name:22}{1e3 * result.seconds:9.1f} ms {ratios}  {note}")


def check_agreement(output: Any, reference: Any, limit_db: float) -> str:
    """Return a note with the relative error between two arrays. Exit unless it is below
    `limit_db`."""
    actual, expected = (torch.as_tensor(values).cpu() for values in (output, reference))
    error_db = float(20 * ((actual - expected).norm() / expected.norm()).clamp_min(1e-10).log10())
    if not error_db < limit_db:
        sys.exit(f"the outputs differ by {error_db:.1f} dB: expected less than {limit_db} dB")
    return f"differs by {error_db:.0f} dB"
