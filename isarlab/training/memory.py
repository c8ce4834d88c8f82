"""Measurement of the peak memory that tensors occupy during a block of code."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch.profiler import ProfilerActivity, profile


@dataclass
class PeakMemory:
    """The result of `measure_peak_memory`, in units of 2²⁰ bytes."""

    megabytes: float = 0


@contextmanager
def measure_peak_memory(device: torch.device) -> Iterator[PeakMemory]:
    """Measure the peak tensor memory on `device`, above the amount that is allocated on entry.

    The yielded object is filled in when the block ends. On a GPU this resets torch's peak
    statistics, and on a CPU it runs torch's profiler.
    """
    peak = PeakMemory()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        initial_bytes = torch.cuda.memory_allocated(device)
        yield peak
        peak.megabytes = (torch.cuda.max_memory_allocated(device) - initial_bytes) / 2**20
        return
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recorder:
        yield peak
    assert recorder.profiler is not None and recorder.profiler.kineto_results is not None
    events = [e for e in recorder.profiler.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    peak.megabytes = max(accumulate((event.nbytes() for event in events), initial=0)) / 2**20
