"""DnADMM-Net: ADMM unrolled, with a DnCNN of its own in each stage.

Section 2.2 and (11) of Song et al., doi 10.3390/rs18020335.
"""

from typing import Any

import torch
from torch import Tensor, nn

from isarlab.errors import require_integer
from isarlab.models.denoisers import build_denoiser
from isarlab.models.estimate import Estimate
from isarlab.models.parts.normalized import NormalizedModel
from isarlab.models.parts.stage import run_admm_stage
from isarlab.models.registry import register_model
from isarlab.physics.operator import Operator


@register_model("dnadmmnet")
class DnAdmmNet(NormalizedModel):
    """ADnDEQ's stage, repeated `stages` times. Its training memory grows with `stages`.

    The denoiser is chosen as for ADnDEQ.
    """

    def __init__(
        self,
        stages: int = 5,
        denoiser: str = "dncnn",
        width: int = 32,
        depth: int = 5,
        denoiser_settings: dict[str, Any] | None = None,
        oversample: int = 1,
    ) -> None:
        super().__init__(oversample)
        require_integer("stages", stages)
        # Each must start near the identity, or their errors multiply with the depth.
        model_settings = {"width": width, "depth": depth, "starting_gain": 0.03}
        self.denoisers = nn.ModuleList(
            build_denoiser(denoiser, denoiser_settings, **model_settings) for _ in range(stages)
        )
        self.log_rho = nn.Parameter(torch.full((stages,), -1.0))
        self.eta = nn.Parameter(torch.ones(stages))

    def infer(self, data: Tensor, operator: Operator) -> Estimate:
        z, u, stages = data / operator.compute_coverage(data), torch.zeros_like(data), []
        for denoiser, log_rho, eta in zip(self.denoisers, self.log_rho, self.eta, strict=True):
            rho = log_rho.exp() * operator.compute_coverage(data)
            _, z, u = run_admm_stage(z, u, data, operator, rho, eta, denoiser)
            if self.training:
                stages.append(z)
        return Estimate(z, stages=stages)
