import math
from functools import partial

import pytest
import torch

from isarlab.training.schedules import Cosine, StepDecay


@pytest.mark.parametrize(
    ("make_schedule", "total_steps", "expected"),
    [
        (partial(StepDecay, decay_share=0.5), 4, [1, 1, 0.5, 0.5, 0.25]),
        (partial(Cosine, final=0.2), 4, [1, 0.8828, 0.6, 0.3172, 0.2]),
        (StepDecay, math.inf, [1] * 5),
        (Cosine, math.inf, [1] * 5),
    ],
)
def test_the_rate_is_relative_to_the_total_steps(make_schedule, total_steps, expected):
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=1)
    schedule = make_schedule(optimizer)
    schedule.get_total_steps = lambda: total_steps
    rates = []
    for _ in expected:
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step()
    assert rates == pytest.approx(expected, abs=1e-4)
