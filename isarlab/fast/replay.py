"""CUDA graph replay, which removes the launch overhead that dominates small images on a GPU."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

Returned = TypeVar("Returned")
_SCALAR_TYPES = (type(None), bool, int, float, str, torch.dtype)
# Calls with one signature before it is recorded. Recording costs about two calls.
_CALLS_BEFORE_RECORDING = 2
# Bytes of input above which the GPU is saturated without a graph.
_MAX_INPUT_BYTES = 2**25
# The fraction of the GPU's memory that one stream's graphs may keep.
_MAX_MEMORY_FRACTION = 1 / 16
# A graph keeps its working memory, which for a CNN is about this many times its input.
_WORKING_BYTES_PER_BYTE = 50
# Signatures whose calls are counted, beyond which the counts are reset.
_MAX_SIGNATURE_COUNT = 1000


def call_with_replay(function: Callable[..., Returned], *arguments: Any) -> Returned:
    """Return `function(*arguments)`. On a GPU and without gradients, calls whose signature recurs
    are replayed from a CUDA graph.

    `function` must be a module-level function or an unbound method. It must depend only on its
    arguments, never synchronize with the device, and return every tensor that it changes.
    """
    if (
        not torch.cuda.is_initialized()
        or torch.is_grad_enabled()
        or torch.is_autocast_enabled("cuda")
    ):
        return function(*arguments)
    tensors: list[Tensor] = []
    try:
        signature = compute_signature(arguments, tensors)
    except TypeError:
        return function(*arguments)
    input_bytes = sum(t.nbytes for t in tensors)
    is_eligible = input_bytes <= _MAX_INPUT_BYTES and all(t.is_cuda for t in tensors)
    if not is_eligible or torch.cuda.is_current_stream_capturing():
        return function(*arguments)
    stream = torch.cuda.current_stream(tensors[0].device)
    if stream not in _THREAD_STATE.caches:
        _THREAD_STATE.caches[stream] = _GraphCache(stream.device)
    cache = _THREAD_STATE.caches[stream]
    key = function, torch.is_inference_mode_enabled(), signature
    if (graph := cache.graphs.get(key)) is None:
        if not cache.should_record(key, input_bytes):
            return function(*arguments)
        graph = cache.graphs[key] = cache.record_graph(function, arguments, tensors)
    return graph.replay_with(tensors)


def compute_signature(value: Any, tensors: list[Tensor]) -> Hashable:
    """Return all that a graph would fix about `value`, and append its tensors to `tensors`.

    Raises TypeError for anything whose behavior is unknown, such as a hook or a user's class.
    """
    if isinstance(value, Tensor):
        tensors.append(value)
        return type(value), value.shape, value.dtype, value.device, value.requires_grad
    if isinstance(value, _SCALAR_TYPES):
        return repr(value)
    if isinstance(value, tuple | list):
        return tuple(compute_signature(part, tensors) for part in value)
    if isinstance(value, set):
        return frozenset(value)
    parts = value if isinstance(value, dict) else _get_attributes(value)
    return type(value), *((name, compute_signature(part, tensors)) for name, part in parts.items())


def map_tensors(value: Any, transform: Callable[[Tensor], Tensor]) -> Any:
    """Return a copy of `value` with `transform` applied to each tensor, in the order of
    `compute_signature`. The cached properties of dataclasses are not copied."""
    if isinstance(value, Tensor):
        return transform(value)
    if isinstance(value, (*_SCALAR_TYPES, set)):
        return value
    if isinstance(value, tuple | list):
        return type(value)(map_tensors(part, transform) for part in value)
    if isinstance(value, dict):
        return type(value)((name, map_tensors(part, transform)) for name, part in value.items())
    copy = object.__new__(type(value))
    vars(copy).update(map_tensors(_get_attributes(value), transform))
    return copy


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return a detached copy of `tensor` on `device`. A parameter stays a parameter."""
    copy = tensor.detach().to(device, copy=True)
    return nn.Parameter(copy, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else copy


def _get_attributes(value: Any) -> dict[str, Any]:
    if type(value).__module__.startswith(("isarlab.", "torch.nn.")):
        if isinstance(value, nn.Module):
            return vars(value)
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
    raise TypeError(f"a graph cannot record a value of type {type(value).__qualname__}")


@dataclass(frozen=True)
class _Graph:
    """A recorded call, with the buffers that it reads and writes."""

    recording: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Any

    def replay_with(self, tensors: Iterable[Tensor]) -> Any:
        for buffer, tensor in zip(self.inputs, tensors, strict=True):
            buffer.copy_(tensor)
        self.recording.replay()
        return map_tensors(self.outputs, Tensor.clone)


class _GraphCache:
    """One stream's graphs. They run sequentially and their results are copied out, so they can
    share their working memory."""

    def __init__(self, device: torch.device) -> None:
        self.graphs: dict[Hashable, _Graph] = {}
        self.call_counts: Counter[Hashable] = Counter()
        self.device, self.pool = device, torch.cuda.graph_pool_handle()
        self.stream = torch.cuda.Stream(device)
        total_bytes = torch.cuda.get_device_properties(device).total_memory
        self.remaining_bytes = _MAX_MEMORY_FRACTION * total_bytes

    def should_record(self, key: Hashable, input_bytes: int) -> bool:
        """Count a call with the signature `key`, and return whether to record it."""
        if len(self.call_counts) > _MAX_SIGNATURE_COUNT:
            self.call_counts.clear()
        self.call_counts[key] += 1
        fits = input_bytes * _WORKING_BYTES_PER_BYTE < self.remaining_bytes
        return fits and self.call_counts[key] > _CALLS_BEFORE_RECORDING

    def record_graph(
        self, function: Callable[..., Any], arguments: Any, tensors: list[Tensor]
    ) -> _Graph:
        inputs = [copy_to_device(t, t.device) for t in tensors]

        def call_on_buffers() -> Any:
            buffers = iter(inputs)
            return function(*map_tensors(arguments, lambda _: next(buffers)))

        recording, caller_stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self.device)
        self.stream.wait_stream(caller_stream)
        with torch.cuda.stream(self.stream):
            # The FFT and matrix libraries initialize on first use, which cannot be recorded.
            call_on_buffers()
            reserved_bytes = torch.cuda.memory_reserved(self.device)
            recording.capture_begin(self.pool, capture_error_mode="thread_local")
            try:
                outputs = call_on_buffers()
            finally:
                recording.capture_end()
        caller_stream.wait_stream(self.stream)
        self.remaining_bytes -= torch.cuda.memory_reserved(self.device) - reserved_bytes
        self.remaining_bytes -= sum(t.nbytes for t in inputs)
        return _Graph(recording, inputs, outputs)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.caches: dict[torch.cuda.Stream, _GraphCache] = {}


_THREAD_STATE = _ThreadState()
