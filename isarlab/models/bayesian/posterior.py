"""The Gaussian posterior of an image, given a prior variance for each pixel.

Each pixel is seen as r = x + interference of variance τ. τ is one number for a group of pixels
that alias onto each other, and the prior variance v enters as the gain g = v / (v + τ).
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from isarlab.physics.aliasing import POWER_EPSILON, AliasGroups
from isarlab.physics.aperture import Aperture
from isarlab.signal.power import compute_power
from isarlab.solvers.conjugate_gradients import (
    LinearSystem,
    add_product,
    get_output_buffer,
    run_conjugate_gradients,
)

# Below this share of the ratio, a few conjugate-gradient steps no longer reach the solution.
_LEAST_PENALTY = 0.1


@dataclass(frozen=True)
class Posterior:
    """
    Attributes:
        image: the posterior mean.
        misfit: A⁺(y − A·image).
        extrinsic: r, what the echo says of each pixel once the others are accounted for.
        interference: τ, the variance of r's error, by group.
        noise: the noise power per sample that the misfit implies, by group.
        freedom: the mean gain by group, which is the share of pixels being fitted.
    """

    image: Tensor
    misfit: Tensor
    extrinsic: Tensor
    interference: Tensor
    noise: Tensor
    freedom: Tensor

    @classmethod
    def blank(cls, data: Tensor, groups: AliasGroups) -> "Posterior":
        return cls._around(torch.zeros_like(data), data, groups.ratio, 0 * groups.ratio, groups)

    @classmethod
    def solve(
        cls,
        data: Tensor,
        aperture: Aperture,
        groups: AliasGroups,
        gain: Tensor,
        guess: Tensor,
        mean: Tensor | None,
        steps: int,
    ) -> "Posterior":
        """Minimise ‖A x − y‖² + ρ Σ (1 − g) / g · |x − mean|² from x = mean + g (guess − mean).

        `data` is A⁺y. ρ is the noise power over τ, which the mean gain fixes. The steps are
        preconditioned conjugate gradients, which converge for any mask, and never divide by g.
        """
        freedom = groups.compute_mean(gain)
        rho = ((groups.ratio - freedom) / (1 - freedom + POWER_EPSILON)).maximum(
            _LEAST_PENALTY * groups.ratio
        )
        weights = gain.to(data.dtype)
        if mean is None:
            offset, image = None, guess * weights
        else:
            offset = guess - mean
            image = torch.addcmul(mean, offset, weights)
        projected = aperture.project(image)
        data_residual = torch.sub(data, projected, out=get_output_buffer(projected))
        unfitted = torch.sub(guess, image, out=get_output_buffer(offset))
        residual = torch.addcmul(data_residual, unfitted, -rho, out=get_output_buffer(unfitted))

        scale = gain / torch.addcmul(rho, groups.ratio - rho, gain)
        preconditioner = scale.to(data.dtype) if torch.is_grad_enabled() else weights.copy_(scale)
        system = _MeanSystem(aperture, groups.ratio.to(data.dtype), preconditioner, data_residual)
        image, residual = run_conjugate_gradients(system, image, residual, steps)
        buffer = get_output_buffer(residual)
        return cls._around(image, system.data_residual, rho, freedom, groups, buffer)

    @classmethod
    def _around(
        cls,
        image: Tensor,
        misfit: Tensor,
        rho: Tensor,
        freedom: Tensor,
        groups: AliasGroups,
        out: Tensor | None = None,
    ) -> "Posterior":
        noise = (
            groups.compute_mean(compute_power(misfit)) / (rho * (1 - freedom).clamp_min(0.05))
            + POWER_EPSILON
        )
        return cls(
            image,
            misfit,
            torch.addcmul(image, misfit, 1 / rho, out=out),
            noise / rho,
            noise,
            freedom,
        )


@dataclass
class _MeanSystem(LinearSystem):
    """A = P + D, for the aperture's projector P and the diagonal penalty D = ρ (1 − g) / g.

    The preconditioner is M = ratio + D, so D z = r − ratio · z. D p follows from that by p's own
    recurrence, and D, which is infinite at g = 0, is never formed.

    Attributes:
        preconditioner: the diagonal of M⁻¹.
        data_residual: A⁺y − P x, which is updated with x and so needs no final projection.
        Pp, Dp, Ap: the products with the current direction. Their memory is reused by later steps.
    """

    aperture: Aperture
    ratio: Tensor
    preconditioner: Tensor
    data_residual: Tensor
    Pp: Tensor | None = None
    Dp: Tensor | None = None
    Ap: Tensor | None = None

    epsilon = POWER_EPSILON**2

    def apply_matrix(self, p: Tensor) -> Tensor:
        assert self.Dp is not None
        self.Pp = self.aperture.project(p)
        self.Ap = torch.add(self.Pp, self.Dp, out=get_output_buffer(self.Ap))
        return self.Ap

    def apply_preconditioner(self, r: Tensor) -> Tensor:
        return torch.mul(r, self.preconditioner, out=get_output_buffer(self.Pp))

    def compute_inner_product(self, u: Tensor, v: Tensor) -> Tensor:
        u, v = torch.view_as_real(u), torch.view_as_real(v)
        if self.aperture.separates_range_cells:
            # Each row is a separate system, with its own step lengths.
            return (u * v).flatten(2).sum(dim=2, keepdim=True)
        pairs = zip(u.flatten(1), v.flatten(1), strict=True)
        return torch.stack([torch.dot(*pair) for pair in pairs]).view(-1, 1, 1)

    def on_direction_update(self, r: Tensor, z: Tensor, beta: Tensor | None) -> None:
        if self.Dp is None or beta is None:
            self.Dp = torch.addcmul(r, z, -self.ratio)
        else:
            self.Dp = torch.addcmul(r, self.Dp, beta, out=get_output_buffer(self.Dp))
            self.Dp = add_product(self.Dp, z, -self.ratio)

    def on_solution_update(self, alpha: Tensor) -> None:
        assert self.Pp is not None
        self.data_residual = add_product(self.data_residual, self.Pp, -alpha)
