"""ADMM-Net: unrolled ADMM with learned filters around a piecewise-linear function."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from isarlab.errors import require_integer
from isarlab.models.estimate import Estimate
from isarlab.models.parts.normalized import NormalizedModel
from isarlab.models.parts.piecewise import PiecewiseLinear
from isarlab.models.parts.planes import merge_planes, split_planes
from isarlab.models.parts.stage import run_admm_stage
from isarlab.models.registry import register_model
from isarlab.physics.operator import Operator

# The position of the outermost knots, in units of the interference.
_KNOT_RANGE = 12.0


@register_model("admmnet")
class AdmmNet(NormalizedModel):
    """denoise(v) = Σₗ Gₗ ∗ S(Dₗ ∗ v), with `filters` real 3×3 pairs on Re and on Im.

    It starts as a soft threshold of the pixels themselves, with the other filters near zero.
    """

    def __init__(
        self, stages: int = 8, filters: int = 8, knots: int = 25, oversample: int = 1
    ) -> None:
        super().__init__(oversample)
        require_integer("stages", stages)
        require_integer("filters", filters)
        require_integer("knots", knots, minimum=2)
        analysis, synthesis = torch.randn(2, stages, filters, 1, 3, 3)
        analysis, synthesis = 0.3 * analysis, 0.01 * synthesis
        analysis[:, 0] = synthesis[:, 0] = functional.pad(torch.ones(1, 1), (1, 1, 1, 1))
        self.analysis = nn.Parameter(analysis)
        self.synthesis = nn.Parameter(synthesis.transpose(1, 2).contiguous())
        shrinkage = functional.softshrink(torch.linspace(-1, 1, knots), 1 / _KNOT_RANGE)
        self.heights = nn.Parameter(shrinkage.repeat(stages, 1))
        self.shrink = PiecewiseLinear()
        self.log_rho = nn.Parameter(torch.full((stages,), -1.0))
        self.eta = nn.Parameter(torch.ones(stages))

    def infer(self, data: Tensor, operator: Operator) -> Estimate:
        z, u, stages = torch.zeros_like(data), torch.zeros_like(data), []
        for n, log_rho in enumerate(self.log_rho):
            rho = log_rho.exp() * operator.compute_coverage(data)
            denoise = partial(self.denoise_image, n)
            _, z, u = run_admm_stage(z, u, data, operator, rho, self.eta[n], denoise)
            if self.training:
                stages.append(z)
        return Estimate(z, stages=stages)

    def denoise_image(self, stage: int, image: Tensor) -> Tensor:
        """Apply the denoiser of stage number `stage` to a complex (batch, range, Doppler) image."""
        planes = split_planes(image)
        features = functional.conv2d(planes, self.analysis[stage] / _KNOT_RANGE, padding=1)
        features = self.shrink(features, self.heights[stage])
        planes = functional.conv2d(features, self.synthesis[stage] * _KNOT_RANGE, padding=1)
        return merge_planes(planes.to(image.real.dtype))
