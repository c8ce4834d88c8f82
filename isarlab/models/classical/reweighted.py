"""Reweighted ℓ₁."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from isarlab.errors import require_integer, require_number
from isarlab.models.classical.fista import Fista
from isarlab.models.classical.l1 import MAX_THRESHOLD, MIN_THRESHOLD, L1Problem, estimate_threshold
from isarlab.models.estimate import Estimate
from isarlab.models.parts.scaling import compute_normalized_image
from isarlab.models.registry import register_model
from isarlab.physics.operator import Operator
from isarlab.signal.power import compute_power

# FISTA steps for each set of weights.
_STEPS_PER_ROUND = 25


@register_model("reweighted")
class ReweightedL1(nn.Module):
    """The ℓ₁ image, then `rounds` solves in which each pixel's λ is λ · ε / (|x| + ε).

    λ is `caution` times the threshold estimated from the ℓ₁ image's residual, and ε is `softness`
    times the smallest amplitude that exceeds λ in the zero-filled image.
    """

    def __init__(self, rounds: int = 3, caution: float = 1.3, softness: float = 2.0) -> None:
        super().__init__()
        require_integer("rounds", rounds)
        require_number("caution", caution, exclude_minimum=True)
        require_number("softness", softness, exclude_minimum=True)
        self.l1 = Fista()
        self.rounds = rounds
        self.caution = caution
        self.softness = softness

    @torch.no_grad()
    def forward(self, echo: Tensor, operator: Operator) -> Estimate:
        data, peak = compute_normalized_image(echo, operator)
        initial = self.l1.solve(data, operator)
        image = initial.image
        threshold = estimate_threshold(data - operator.project(image))
        threshold = self.caution * threshold.clamp(MIN_THRESHOLD, MAX_THRESHOLD)
        epsilon = self.softness * threshold / operator.compute_coverage(data)
        for _ in range(self.rounds):
            weighted_threshold = threshold * epsilon / (compute_power(image).sqrt() + epsilon)
            problem, state = L1Problem(data, operator, weighted_threshold), (image, image)
            for k in range(_STEPS_PER_ROUND):
                state = self.l1.step(state, k, problem)
            image = state[0]
        assert initial.steps is not None
        step_counts = initial.steps + self.rounds * _STEPS_PER_ROUND
        return replace(initial, image=image * peak, steps=step_counts)
