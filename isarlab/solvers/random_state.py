"""The global random generators of torch, NumPy and Python: seeding them and replaying draws."""

# ruff: noqa: NPY002 (users' code may draw from NumPy's global generator)
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class RandomState:
    """A snapshot of the generators that code on `device` draws from.

    Two snapshots are equal if nothing was drawn between them.
    """

    device: torch.device
    torch_state: bytes = field(repr=False)
    cuda_state: bytes | None = field(repr=False)
    numpy_state: tuple[Any, ...] = field(repr=False)
    python_state: tuple[Any, ...] = field(repr=False)

    @classmethod
    def capture(cls, device: torch.device) -> "RandomState":
        """Read the CPU generators, and the CUDA generator of `device` if it is a GPU."""
        cuda_state = torch.cuda.get_rng_state(device) if device.type == "cuda" else None
        algorithm, key, *position = np.random.get_state()
        return cls(
            device,
            torch.get_rng_state().numpy().tobytes(),
            None if cuda_state is None else cuda_state.numpy().tobytes(),
            (algorithm, np.asarray(key).tolist(), *position),
            random.getstate(),
        )

    def restore(self) -> None:
        """Set the generators to this snapshot."""
        torch.set_rng_state(_convert_to_tensor(self.torch_state))
        if self.cuda_state is not None:
            torch.cuda.set_rng_state(_convert_to_tensor(self.cuda_state), self.device)
        np.random.set_state(self.numpy_state)
        random.setstate(self.python_state)


def _convert_to_tensor(state: bytes) -> Tensor:
    return torch.frombuffer(bytearray(state), dtype=torch.uint8)


@contextmanager
def preserve_random_state(device: torch.device) -> Iterator[None]:
    """Restore the generators on exit, so that the caller's sequence of draws is unaffected."""
    state = RandomState.capture(device)
    try:
        yield
    finally:
        state.restore()


def seed_generators(device: torch.device, *key: int) -> None:
    """Seed the generators from `key`. Different keys give independent sequences."""
    sequence = np.random.SeedSequence([part % 2**64 for part in key])
    torch_seed, numpy_seed, python_seed = sequence.generate_state(3).tolist()
    torch.default_generator.manual_seed(torch_seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(torch_seed)
    np.random.seed(numpy_seed)
    random.seed(python_seed)


class FixedRandomness:
    """`function`, with every call repeating the random draws of the first.

    A fixed-point iteration needs one deterministic map, so dropout must keep one mask for a whole
    solve. Only the first call advances the generators.
    """

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self.function = function
        self._initial_state: RandomState | None = None

    def __call__(self, value: Tensor) -> Tensor:
        if self._initial_state is None:
            self._initial_state = RandomState.capture(value.device)
            return self.function(value)
        with preserve_random_state(value.device):
            self._initial_state.restore()
            return self.function(value)
