"""PriorNet's last stage where pulses are few: one exact posterior mean on the fine grid."""

import torch
from torch import Tensor, nn

from isarlab.models.bayesian.exact_posterior import Rows, least_noise
from isarlab.models.bayesian.fine import blurred
from isarlab.models.bayesian.posterior import Posterior
from isarlab.models.bayesian.prior import PriorCnn
from isarlab.physics.aperture import Aperture
from isarlab.signal.fourier import convert_from_fine_grid, convert_to_fine_grid
from isarlab.signal.power import compute_power

# Untrained, the prior's shares of the image's power, its pooled power and the interference.
_STARTING_WEIGHTS = (1.0, 1.0, 0.02)


class Finish(nn.Module):
    """The plain grid's prior knows a scatterer's neighbours in range, and the fine grid its place
    between two Doppler cells. The CNN sets the fine prior, and weighs the two images."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cnn = PriorCnn(width)

    def forward(
        self,
        data: Tensor,
        aperture: Aperture,
        belief: Posterior,
        noise: Tensor,
        context: list[Tensor],
        memory: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """The image, and three maps that scale the parts of its variance."""
        tau = belief.interference
        fitted, seen = compute_power(
            convert_to_fine_grid(torch.stack([belief.image, belief.extrinsic]))
        )
        levels = (torch.stack([fitted, seen]) * (2 / tau)).log1p() / 2
        maps = [*(level[..., half::2] for level in levels for half in (0, 1)), *context]
        heads, _ = self.cnn.compute_heads(maps, memory, 0)
        weights = (2 * heads[:6]).clamp(-10, 6).exp().unflatten(0, (3, 2)).movedim(1, -1)
        parts = zip(
            weights.flatten(-2), _STARTING_WEIGHTS, (fitted, blurred(fitted, 1), tau), strict=True
        )
        prior = torch.stack([weight * (start * part) for weight, start, part in parts]).sum(dim=0)
        noise, masks = least_noise(noise, prior), aperture.received_pulses.expand(len(data), -1)
        items = zip(data, masks, prior + noise, strict=True)
        correlation = torch.stack(
            [Rows(mask, total).compute_correlation(its_data) for its_data, mask, total in items]
        )
        fine = convert_from_fine_grid(prior * correlation, data.shape[2])
        image = belief.image + (fine - belief.image) * (0.5 + heads[6])
        # Part of what is left over is the scene's own clutter, which no prior can place.
        clutter = torch.sigmoid(2 * heads[7] - 2)
        return torch.addcmul(image, data - aperture.project(image), clutter), heads[8:11]
