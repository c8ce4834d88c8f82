"""Neighbour-coupled sparse Bayesian learning."""

import torch
from torch import Tensor

from isarlab.errors import require_integer, require_number
from isarlab.models.bayesian.base import BayesianModel, unseen_variance
from isarlab.models.bayesian.fine import FineGrid
from isarlab.models.bayesian.posterior import Posterior
from isarlab.models.estimate import Estimate
from isarlab.models.registry import register_model
from isarlab.physics.aliasing import POWER_EPSILON
from isarlab.physics.aperture import Aperture
from isarlab.signal.power import compute_power

# Under structured gaps: the weights of a pixel's own update, the near and the wide one; and the
# share of the posterior's variance that gave 93% coverage on simulated validation scenes.
_GAP_WEIGHTS, _GAP_VARIANCE = (0.3, 0.5, 0.2), 0.7
_SOLVER_STEPS = 3
_INTERFERENCE_STEPS = 3


@register_model("sbl")
class Sbl(BayesianModel):
    """MacKay's update of each pixel's variance, pooled over neighbours: v = ⟨|x|²⟩ / ⟨g⟩.

    Args:
        reach: the share of the pooling that goes beyond 3×3 pixels, out to 7×7.
        caution: the multiple of the estimated noise power that the variances are learned under.
        clutter: the share of the echo's power taken to be a floor that belongs to the scene.
    """

    def __init__(
        self, rounds: int = 12, reach: float = 0.5, caution: float = 2.0, clutter: float = 0.02
    ) -> None:
        super().__init__()
        require_integer("rounds", rounds)
        require_number("reach", reach, maximum=1)
        require_number("caution", caution, exclude_minimum=True)
        require_number("clutter", clutter, maximum=1)
        self.rounds = rounds
        self.reach = reach
        self.caution = caution
        self.clutter = clutter

    def infer(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        groups = aperture.make_alias_groups()
        belief, noise = Posterior.blank(data, groups), floor
        variance, tau = self._pooled(compute_power(data)) / groups.ratio, belief.interference
        for _ in range(self.rounds):
            for _ in range(_INTERFERENCE_STEPS):
                fitted = groups.compute_mean(variance / (variance + tau)).clamp_max(0.99)
                leakage = (1 - groups.ratio) * tau * fitted / (1 - fitted)
                tau = (self.caution * noise + leakage) / groups.ratio
            gain = variance / (variance + tau)
            belief = Posterior.solve(
                data, aperture, groups, gain, belief.extrinsic, None, _SOLVER_STEPS
            )
            variance = self._pooled(compute_power(belief.image)) / (
                self._pooled(gain) + POWER_EPSILON**2
            )
            noise = torch.minimum(floor, groups.estimate_noise_floor(belief.noise))
        kept = (self.clutter / noise).clamp_max(1)
        image = torch.addcmul(belief.image, belief.misfit, kept)
        variance = gain * tau + kept * noise + unseen_variance(image, groups)
        return Estimate(image, noise_power=noise, std=variance.sqrt())

    def infer_in_gaps(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        """The same update with the exact posterior, on the fine grid."""
        grid = FineGrid(data, aperture, floor)
        weights = data.real.new_tensor(_GAP_WEIGHTS).view(3, 1, 1, 1)
        for _ in range(-(-2 * self.rounds // 3)):
            grid.update_posterior((weights * grid.proposals()).sum(dim=0))
        image = grid.compute_image() + grid.misfit() * (self.clutter / grid.noise).clamp_max(1)
        variance = _GAP_VARIANCE * grid.variance()
        return Estimate(image, noise_power=grid.noise_power(), std=variance.sqrt())

    def _pooled(self, values: Tensor) -> Tensor:
        near = _box(values)
        return torch.lerp(near, _box(_box(near)), self.reach)


def _box(values: Tensor) -> Tensor:
    """The mean over 3×3 pixels. Both axes of the image wrap."""
    for axis in (1, 2):
        values = values + values.roll(1, axis) + values.roll(-1, axis)
    return values / 9
