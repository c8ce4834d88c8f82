"""PriorNet: a learned prior for each pixel, alternated with its Gaussian posterior."""

from dataclasses import replace

import torch
from torch import Tensor

from isarlab.errors import require_flag, require_integer, require_number
from isarlab.models.bayesian.base import BayesianModel, turned_estimate, unseen_variance
from isarlab.models.bayesian.finish import Finish
from isarlab.models.bayesian.gapnet import GapNet
from isarlab.models.bayesian.points import with_free_points
from isarlab.models.bayesian.posterior import Posterior
from isarlab.models.bayesian.prior import PriorCnn
from isarlab.models.estimate import Estimate
from isarlab.models.registry import register_model
from isarlab.physics.aliasing import AliasGroups
from isarlab.physics.aperture import Aperture, transpose_aperture
from isarlab.physics.gaps import GapStructure
from isarlab.signal.fourier import conjugate_transpose
from isarlab.signal.power import compute_power

# With fewer pixels than a training strip, even a random mask leaves ghosts that do not average
# out. The mean of both networks then has less error and truer error bars than either.
_SMALL = 4096


@register_model("priornet")
class PriorNet(BayesianModel):
    """One recurrent CNN serves all `stages`, each finished by `solver_steps` towards the mean.

    Args:
        gap_stages: of a second network, which takes over under structured gaps and has the exact
            posterior. With 0 there is none, and no free points are fitted.
        finish: where pulses are few, a third network takes the last stage, on a finer grid.
        always_exact: let the second network take every mask, as it does in its training.
        std_scale: a factor on `std`, with which fine-tuning keeps it calibrated.
    """

    recipe = "bayesian"

    def __init__(
        self,
        stages: int = 6,
        solver_steps: int = 3,
        width: int = 32,
        gap_stages: int = 6,
        finish: bool = True,
        always_exact: bool = False,
        std_scale: float = 1.0,
    ) -> None:
        super().__init__()
        require_integer("solver_steps", solver_steps)
        self.cnn = PriorCnn(width, stages)
        require_integer("gap_stages", gap_stages, minimum=0)
        require_flag("always_exact", always_exact)
        self.gap_net = GapNet(width, gap_stages) if gap_stages else None
        require_flag("finish", finish)
        self.finish = Finish(width) if finish else None
        require_number("std_scale", std_scale, exclude_minimum=True)
        self.always_exact, self.std_scale = always_exact, std_scale
        self.stages = stages
        self.solver_steps = solver_steps

    def classify_gaps(self, aperture: Aperture) -> list[GapStructure]:
        def treated(gaps: GapStructure) -> GapStructure:
            structured = self.gap_net is not None and (gaps.structured or self.always_exact)
            few_pulses = self.finish is not None and gaps.few_pulses and not structured
            return replace(gaps, structured=structured, few_pulses=few_pulses)

        return [treated(each) for each in super().classify_gaps(aperture)]

    def estimate_image(
        self, data: Tensor, aperture: Aperture, floor: Tensor, gaps: GapStructure
    ) -> Estimate:
        if gaps.few_pulses:
            estimate = self.infer_and_finish(data, aperture, floor)
        else:
            estimate = super().estimate_image(data, aperture, floor, gaps)
        small = data[0].numel() < _SMALL and not (gaps.structured or self.training)
        if small and self.gap_net is not None and not aperture.mask.all():
            second = super().estimate_image(data, aperture, floor, replace(gaps, structured=True))
            estimate = _mean_of(estimate, second)
        assert estimate.std is not None
        estimate = replace(estimate, std=self.std_scale * estimate.std)
        if self.gap_net is None or self.training or max(gaps.copies) > 1:
            return estimate
        if aperture.separates_doppler_cells:
            given = (
                turned_estimate(estimate),
                conjugate_transpose(data),
                transpose_aperture(aperture),
            )
            return turned_estimate(with_free_points(*given, gaps.structured))
        if aperture.separates_range_cells:
            return with_free_points(estimate, data, aperture, gaps.structured)
        return estimate

    def infer_in_gaps(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        assert self.gap_net is not None
        return self.gap_net(data, aperture, floor)

    def infer(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        return self._staged(data, aperture, floor, None)

    def infer_and_finish(self, data: Tensor, aperture: Aperture, floor: Tensor) -> Estimate:
        return self._staged(data, aperture, floor, self.finish)

    def _staged(
        self, data: Tensor, aperture: Aperture, floor: Tensor, finish: Finish | None
    ) -> Estimate:
        groups = aperture.make_alias_groups()
        belief, noise = Posterior.blank(data, groups), floor
        gain, memory, stages = belief.freedom, None, []
        sampling = [groups.ratio.log() / 2 + 0.5, *_describe_mask(aperture, groups)]

        def context() -> list[Tensor]:
            return [
                (compute_power(belief.image) / belief.interference).log1p() / 2,
                gain,
                belief.freedom / groups.ratio,
                0.3 * (belief.noise / noise).log().clamp(-3, 10),
                -0.3 * noise.log().clamp(-10, 3),
                0.2 * belief.interference.log().clamp(-12, 12),
                *sampling,
            ]

        for stage in range(self.stages if finish is None else self.stages - 1):
            prior = self.cnn(belief.extrinsic, belief.interference, context(), memory, stage)
            gain, memory = prior.gain, prior.memory
            belief = Posterior.solve(
                data, aperture, groups, gain, belief.extrinsic, prior.mean, self.solver_steps
            )
            noise = torch.minimum(floor, groups.estimate_noise_floor(belief.noise))
            if self.training and stage + 1 < self.stages:
                stages.append(belief.image)
        if finish is None:
            # Part of what is left over is the scene's own clutter, which no prior can place.
            clutter, scales = torch.sigmoid(2 * prior.extras[0] - 2), prior.extras[1:]
            image = torch.addcmul(belief.image, belief.misfit, clutter)
        else:
            image, scales = finish(data, aperture, belief, noise, context(), memory)
        # With very little noise, the error follows the image and not the misfit.
        parts = (
            (gain + 0.05) * belief.interference,
            0.01 * compute_power(image),
            unseen_variance(image, groups),
        )
        sources = torch.stack(torch.broadcast_tensors(*parts)).detach()
        variance = (sources * (2 * scales).clamp(-20, 20).exp()).sum(dim=0)
        if self.training:
            stages.append(image)
        return Estimate(image, noise_power=noise, std=variance.sqrt(), stages=stages)


def _mean_of(first: Estimate, second: Estimate) -> Estimate:
    assert first.std is not None and second.std is not None
    variance = (first.std.square() + second.std.square()) / 2 + compute_power(
        first.image - second.image
    ) / 4
    return replace(first, image=(first.image + second.image) / 2, std=variance.sqrt())


def _describe_mask(aperture: Aperture, groups: AliasGroups) -> list[Tensor]:
    """Which axes alias, and how strongly a pixel leaks into its neighbour, as under long gaps."""
    leaks = []
    for axis, length in zip((1, 2), aperture.shape, strict=True):
        kept = aperture.mask.float().mean(dim=3 - axis).expand(-1, length)
        spread = torch.fft.fft(kept).abs()
        leaks.append(spread[:, 1:4].square().sum(dim=1).sqrt() / spread[:, 0])
    flags = [groups.mixes_rows.float(), (~groups.mixes_columns).float()]
    return [*flags, torch.maximum(*leaks).view(-1, 1, 1)]
