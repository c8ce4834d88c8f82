"""Learning-rate schedules that are functions of the completed fraction of a run of any length."""

import math
from collections.abc import Callable
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from isarlab.errors import require_number


class RelativeSchedule(LRScheduler):
    """A schedule relative to `get_total_steps()`, which the LightningModule sets.

    The rate is constant while the total is infinite. A checkpoint holds only the step, so a resumed
    run may have another total.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self.get_total_steps: Callable[[], float] = lambda: math.inf
        super().__init__(optimizer)

    def compute_factor(self, step: int, total_steps: float) -> float:
        """Return the multiplier of the initial learning rate after `step` of `total_steps`."""
        return 1

    def get_lr(self) -> list[Any]:
        total_steps = self.get_total_steps()
        factor = self.compute_factor(self.last_epoch, total_steps) if total_steps < math.inf else 1
        return [factor * rate for rate in self.base_lrs]

    def state_dict(self) -> dict[str, Any]:
        return {"last_epoch": self.last_epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.last_epoch = state_dict["last_epoch"]


class StepDecay(RelativeSchedule):
    """Multiplies the rate by `decay` each time the fraction `decay_share` of the steps passes."""

    def __init__(self, optimizer: Optimizer, decay: float = 0.5, decay_share: float = 0.25) -> None:
        require_number("decay", decay, maximum=1, exclude_minimum=True)
        require_number("decay_share", decay_share, maximum=1, exclude_minimum=True)
        self.decay = decay
        self.decay_share = decay_share
        super().__init__(optimizer)

    def compute_factor(self, step: int, total_steps: float) -> float:
        return self.decay ** (step // max(1, round(self.decay_share * total_steps)))


class Cosine(RelativeSchedule):
    """Half a period of a cosine, from the initial rate down to `final` times that rate."""

    def __init__(self, optimizer: Optimizer, final: float = 0.01) -> None:
        require_number("final", final, maximum=1)
        self.final = final
        super().__init__(optimizer)

    def compute_factor(self, step: int, total_steps: float) -> float:
        return self.final + (1 - self.final) * (1 + math.cos(math.pi * step / total_steps)) / 2
