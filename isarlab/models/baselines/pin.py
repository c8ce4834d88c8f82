"""PIN, from its published description: parallel unrolled ISTA networks that need no labels."""

import torch
from torch import Tensor, nn

from isarlab.errors import require_integer, require_number
from isarlab.models.estimate import Estimate
from isarlab.models.parts.channels import ChannelAdapter, make_convolution
from isarlab.models.parts.normalized import NormalizedModel
from isarlab.models.registry import register_model
from isarlab.physics.operator import Operator
from isarlab.signal.power import compute_power


class IstaStage(nn.Module):
    """A gradient step, a soft threshold of the pixels, and one in a learned transform."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.analysis = nn.Sequential(
            make_convolution(2, width), nn.ReLU(), make_convolution(width, width)
        )
        self.synthesis = nn.Sequential(
            make_convolution(width, width), nn.ReLU(), make_convolution(width, 2, 0.02)
        )
        self.on_channels = ChannelAdapter()
        self.log_step = nn.Parameter(torch.zeros(()))
        self.log_thresholds = nn.Parameter(torch.tensor([0.3, -1.0]))

    def forward(self, image: Tensor, data: Tensor, operator: Operator) -> Tensor:
        step = self.log_step.exp() * operator.compute_coverage(data) ** -0.5
        image = torch.addcmul(image, data - operator.project(image), step)
        gain = (
            1 - self.log_thresholds[0].exp() * 0.5 * (compute_power(image) + 1e-12).rsqrt()
        ).relu()
        return torch.addcmul(self.on_channels(self._shrink_in_transform, image), image, gain)

    def _shrink_in_transform(self, planes: Tensor) -> Tensor:
        features, threshold = self.analysis(planes), self.log_thresholds[1].exp()
        return self.synthesis(features.sgn() * (features.abs() - threshold).relu())


@register_model("pin")
class Pin(NormalizedModel):
    """In training each branch sees its own `subset` of the samples; in inference, all of them.

    `agreement` weighs the branches' difference against their residual on the whole echo.
    """

    recipe = "branches"

    def __init__(
        self,
        branches: int = 2,
        stages: int = 6,
        width: int = 16,
        subset: float = 0.7,
        agreement: float = 0.1,
        oversample: int = 1,
    ) -> None:
        super().__init__(oversample)
        require_integer("branches", branches, minimum=2)
        require_integer("stages", stages)
        require_integer("width", width)
        require_number("subset", subset, maximum=0.95, exclude_minimum=True)
        require_number("agreement", agreement)
        self.subset = subset
        self.agreement = agreement
        self.branches = nn.ModuleList(
            nn.ModuleList(IstaStage(width) for _ in range(stages)) for _ in range(branches)
        )

    def run_branch(self, index: int, data: Tensor, operator: Operator) -> Tensor:
        """Return the image that branch `index` makes of `data` = A⁺y, in its shape and units."""
        image = torch.zeros_like(data)
        for stage in self.branches[index].children():
            image = stage(image, data, operator)
        return image

    def infer(self, data: Tensor, operator: Operator) -> Estimate:
        images = [self.run_branch(index, data, operator) for index in range(len(self.branches))]
        return Estimate(torch.stack(images).mean(dim=0))
