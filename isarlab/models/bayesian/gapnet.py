"""PriorNet's network for structured gaps: it weighs MacKay's updates on the fine grid."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from isarlab.models.bayesian.fine import FineGrid
from isarlab.models.bayesian.prior import PriorCnn
from isarlab.models.estimate import Estimate
from isarlab.physics.aperture import Aperture
from isarlab.physics.gaps import compute_sidelobes
from isarlab.signal.power import compute_power

# Untrained, the weights of the three updates: alone, pooled near and pooled wide.
_STARTING_WEIGHTS = (0.3, 0.5, 0.2)
# With gaps on both axes, on simulated validation scenes: the exponent of the learned weights, and
# the factor on `std`.
_TRUST, _STD_WITHOUT_EXACT = 0.3, 0.75


class GapNet(nn.Module):
    """The CNN works on the plain grid, with the cells and the half-cells as separate maps."""

    def __init__(self, width: int, stages: int) -> None:
        super().__init__()
        self.cnn = PriorCnn(width, stages)
        self.stages = stages

    def forward(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        grid, memory, stages = FineGrid(data, aperture, floor), None, []
        ghosts = compute_sidelobes(aperture.mask.float().mean(dim=1))
        sampling = [
            aperture.ratio.log() / 2 + 0.5,
            ghosts[:, :3].sum(dim=1).sqrt().view(-1, 1, 1),
            functional.pad(ghosts[:, 3:-3], (0, 1)).amax(dim=1).sqrt().view(-1, 1, 1),
        ]
        # It is trained on exact posteriors, and is less believed where none can be had.
        trust = 1 if aperture.separates_range_cells else _TRUST
        for stage in range(self.stages):
            heads, memory = self.cnn.compute_heads([*_maps(grid), *sampling], memory, stage)
            # Two heads for each update: the cell's weight and the half-cell's.
            weights = (
                (2 * trust * heads[:6]).clamp(-10, 6).exp().unflatten(0, (3, 2)).movedim(1, -1)
            )
            weights = weights.flatten(-2) * weights.new_tensor(_STARTING_WEIGHTS).view(3, 1, 1, 1)
            grid.update_posterior((weights * grid.proposals()).sum(dim=0))
            if self.training and stage + 1 < self.stages:
                stages.append(grid.compute_image())
        # Part of what is left over is the scene's own clutter, which no prior can place.
        image = grid.compute_image() + grid.misfit() * torch.sigmoid(2 * heads[6] - 2)
        if self.training:
            stages.append(image)
        variance = grid.variance()
        parts = [
            variance,
            0.1 * variance.mean(dim=2, keepdim=True),
            0.01 * compute_power(image),
            0.1 * grid.noise,
        ]
        sources = torch.stack(torch.broadcast_tensors(*parts)).detach()
        std = (sources * (2 * heads[7:11]).clamp(-20, 20).exp()).sum(dim=0).sqrt()
        std = std if aperture.separates_range_cells else _STD_WITHOUT_EXACT * std
        return Estimate(image, noise_power=grid.noise_power(), std=std, stages=stages)


def _maps(grid: FineGrid) -> list[Tensor]:
    """Only ratios of powers, so that the network works in any units."""
    posterior, noise = grid.posterior, grid.noise
    total, correlation_power = (
        posterior.prior + posterior.interference,
        compute_power(posterior.correlation),
    )
    fine = [
        (correlation_power * total.square() / posterior.interference).log1p() / 2,
        (correlation_power * total).log1p(),
        (correlation_power * posterior.prior.square() / noise).log1p() / 3,
        (posterior.prior / noise).log1p() / 3,
        posterior.gain,
    ]
    return [
        *(values[..., half::2] for values in fine for half in (0, 1)),
        grid.groups.compute_mean(posterior.gain) / grid.aperture.ratio,
        0.3 * (grid.implied_noise() / noise).log().clamp(-3, 10),
        -0.3 * noise.log().clamp(-10, 3),
    ]
