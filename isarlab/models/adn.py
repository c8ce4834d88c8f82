"""2D-ADN: ADMM unrolled, with its constants and its shrinkage learned stage by stage.

Li, Bai and Zhou, "High-Resolution ISAR Imaging and Autofocusing via 2D-ADMM-Net", Remote Sensing
13(12), 2021, doi 10.3390/rs13122326. It shrinks each pixel independently, so it suits isolated
points better than extended targets.
"""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from isarlab.errors import require_flag, require_integer, require_number
from isarlab.models.estimate import Estimate
from isarlab.models.parts.learned import LearnedModel
from isarlab.models.parts.piecewise import PiecewiseLinear
from isarlab.models.parts.scaling import compute_normalized_image, compute_rms
from isarlab.models.parts.stage import run_admm_stage
from isarlab.models.registry import register_model
from isarlab.physics.operator import Operator
from isarlab.signal.power import compute_power

# Initial ρ of the last data step where `rho` is negative. A large ρ makes that step short.
_FINAL_STEP_RHO = 10.0


@register_model("adn")
class Adn(LearnedModel):
    """`stages` ADMM stages from z = u = 0, then one more data step.

    Args:
        knots: the control points of each stage's shrinkage, N_c in (16).
        rho, eta, threshold: the initial values of ρ, η and the soft threshold. With ρ = ratio − 1
            and η = 0 the stages start as message passing, whose long steps suit low ratios. The
            last data step then starts short, because nothing removes the noise that it adds.
        level: the RMS that A⁺y is scaled to, because the knots are fixed.
        modulus: shrink each pixel's modulus, and not Re and Im separately as the paper does.
    """

    def __init__(
        self,
        stages: int = 7,
        knots: int = 101,
        rho: float = 0.2,
        eta: float = 1.0,
        threshold: float = 0.05,
        level: float = 0.025,
        oversample: int = 1,
        modulus: bool = False,
    ) -> None:
        super().__init__(oversample)
        require_flag("modulus", modulus)
        require_integer("stages", stages)
        require_integer("knots", knots, minimum=2)
        require_number("rho", rho, minimum=-1, exclude_minimum=True)
        require_number("eta", eta)
        require_number("threshold", threshold, maximum=1)
        require_number("level", level, exclude_minimum=True)
        self.level, self.modulus = level, modulus
        # Learned as log(1 + ρ), so that no line search can step across the pole at ρ = −1.
        last_rho = rho if rho >= 0 else _FINAL_STEP_RHO
        self.log1p_rho = nn.Parameter(
            torch.tensor([math.log1p(rho)] * stages + [math.log1p(last_rho)])
        )
        self.eta = nn.Parameter(torch.full((stages,), float(eta)))
        soft_threshold = functional.softshrink(torch.linspace(-1, 1, knots), threshold)
        self.heights = nn.Parameter(soft_threshold.repeat(stages, 1))
        self.shrink = PiecewiseLinear()

    def reconstruct(self, echo: Tensor, operator: Operator) -> Estimate:
        data, peak = compute_normalized_image(echo, operator)
        gain = self.level / compute_rms(data).clamp_min(1e-12)
        data, rho, stages = data * gain, self.log1p_rho.expm1(), []

        z = u = torch.zeros_like(data)
        for n, heights in enumerate(self.heights):
            shrink = partial(self._shrink_values, heights=heights)
            # (14), (16) and (18)
            x, z, u = run_admm_stage(z, u, data, operator, rho[n], self.eta[n], shrink)
            if self.training:
                stages.append(x)
        x = operator.data_step(z - u, data, rho[-1])  # (14) with n = N + 1
        if self.training:
            stages.append(x)
        return Estimate(x, stages=stages).scale_by(peak / gain)

    def _shrink_values(self, values: Tensor, heights: Tensor) -> Tensor:
        if not self.modulus:
            return self.shrink(values, heights)
        modulus = (compute_power(values) + 1e-12).sqrt()
        value_at_zero = self.shrink(modulus.new_zeros(1, 1), heights)
        return values * ((self.shrink(modulus, heights) - value_at_zero) / modulus)


@register_model("adn_untrained")
class UntrainedAdn(Adn):
    """2D-ADN as initialized, on about the paper's scale: a peak of 1 for its scenes."""

    def __init__(
        self, stages: int = 7, threshold: float = 0.05, level: float = 0.05, oversample: int = 1
    ) -> None:
        super().__init__(stages, threshold=threshold, level=level, oversample=oversample)
        self.requires_grad_(False)
