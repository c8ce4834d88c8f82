"""2D-SL0: smoothed ℓ₀."""

import torch
from torch import Tensor, nn

from isarlab.errors import require_integer, require_number
from isarlab.models.classical.fine_grid import MAX_FINENESS, solve_on_fine_grid
from isarlab.models.classical.l1 import MIN_THRESHOLD, estimate_threshold
from isarlab.models.estimate import Estimate
from isarlab.models.parts.scaling import compute_normalized_image
from isarlab.models.registry import register_model
from isarlab.physics.operator import Operator
from isarlab.signal.power import compute_power

# σ in the first round, as a fraction of the zero-filled peak.
_INITIAL_SIGMA = 0.5
# Beyond this argument exp(−x) is zero to rounding, and far slower to compute.
_MAX_EXPONENT = 20


@register_model("sl0")
class Sl0(nn.Module):
    """x ← x (1 − exp(−|x|² / 2σ²)), alternated with the projection onto A x = y, as σ falls.

    Echoes are noisy, so σ stops at `caution` times the residual's level, and the result is the
    image before the last projection. x lies on a Doppler grid `fineness` times finer than the
    image's. σ falls by the factor `decay` in each of `rounds` rounds of `inner_steps` steps.
    """

    def __init__(
        self,
        rounds: int = 24,
        inner_steps: int = 3,
        decay: float = 0.8,
        caution: float = 2.5,
        fineness: int = 2,
    ) -> None:
        super().__init__()
        require_integer("rounds", rounds)
        require_integer("inner_steps", inner_steps)
        require_number("decay", decay, maximum=1, exclude_minimum=True)
        require_number("caution", caution, exclude_minimum=True)
        require_integer("fineness", fineness, maximum=MAX_FINENESS)
        self.fineness = fineness
        self.rounds = rounds
        self.inner_steps = inner_steps
        self.decay = decay
        self.caution = caution

    @torch.no_grad()
    def forward(self, echo: Tensor, operator: Operator) -> Estimate:
        data, peak = compute_normalized_image(echo, operator)
        return solve_on_fine_grid(self.solve, data, operator, self.fineness).scale_by(peak)

    def solve(self, data: Tensor, operator: Operator) -> Estimate:
        """Return the estimate on the grid of `data`, which is A⁺y scaled to a peak of 1."""
        image, take_data_step = torch.zeros_like(data), operator.data_stepper(data, 0)
        for round_index in range(self.rounds):
            level = self.caution * estimate_threshold(take_data_step(image) - image)
            min_sigma = max(MIN_THRESHOLD, _INITIAL_SIGMA * self.decay**round_index)
            sigma = level.clamp(min_sigma, _INITIAL_SIGMA)
            for _ in range(self.inner_steps):
                image = take_data_step(image)
                exponent = (compute_power(image) / (2 * sigma.square())).clamp_max(_MAX_EXPONENT)
                image = image * (1 - (-exponent).exp())
        return Estimate(image)
