"""A setting that is either one number or an interval from which each use draws a value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from isarlab.errors import InputError, require_number

NumberOrInterval = float | Sequence[float]


@dataclass(frozen=True)
class Interval:
    """A closed interval. A draw consumes one random number, even if `low` equals `high`."""

    low: float
    high: float

    @classmethod
    def from_setting(
        cls,
        name: str,
        value: NumberOrInterval,
        minimum: float = 0,
        maximum: float = math.inf,
        *,
        exclude_minimum: bool = False,
    ) -> "Interval":
        """Parse a number or `[low, high]`. The limits are those of `require_number`, and an
        `InputError` calls the setting `name`."""
        bounds: list[Any] = list(value) if isinstance(value, list | tuple) else [value, value]
        for bound in bounds:
            require_number(name, bound, minimum, maximum, exclude_minimum=exclude_minimum)
        if len(bounds) != 2 or bounds[0] > bounds[1]:
            raise InputError(
                f"{name}={value} is not allowed: use a number, or [low,high] with low <= high"
            )
        return cls(*bounds)

    def draw_uniform(self, rng: np.random.Generator) -> float:
        """Return a uniformly distributed value."""
        return rng.uniform(self.low, self.high)

    def draw_log_uniform(self, rng: np.random.Generator) -> float:
        """Return a value whose logarithm is uniformly distributed. `low` must be positive."""
        return float(self.low * (self.high / self.low) ** rng.random())
