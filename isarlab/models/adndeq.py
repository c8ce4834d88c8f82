"""ADnDEQ: the ADMM stage with a DnCNN as its denoiser, run to equilibrium.

Song et al., "A Sparse Aperture ISAR Imaging Based on a Single-Layer Network Framework", Remote
Sensing 18(2), 2026, doi 10.3390/rs18020335. Nothing guarantees a fixed point, so check
`Estimate.converged` on echoes outside the training distribution.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from isarlab.errors import require_choice, require_flag, require_number
from isarlab.models.classical.fista import Fista
from isarlab.models.denoisers import build_denoiser
from isarlab.models.estimate import Estimate
from isarlab.models.parts.dncnn import DnCNN
from isarlab.models.parts.normalized import NormalizedModel
from isarlab.models.parts.stage import Denoiser, run_admm_stage
from isarlab.models.registry import register_model
from isarlab.physics.aperture import is_aperture, transpose_aperture
from isarlab.physics.operator import Operator
from isarlab.signal.fourier import conjugate_transpose
from isarlab.signal.power import compute_power
from isarlab.solvers.anderson import Anderson
from isarlab.solvers.broyden import Broyden
from isarlab.solvers.fixed_point import Solution, Solver
from isarlab.solvers.implicit import attach_implicit_gradient
from isarlab.solvers.random_state import FixedRandomness

# FISTA steps of the warm start on the image's own grid. λ has reached its final value by then.
_WARM_START_STEPS = 60
# Aliasing power, in the denoiser's units, above which `warm_start="bright"` applies. The denoiser
# would treat such aliasing as a target, and need hundreds of steps to find a faint point under it.
_BRIGHT_ALIASING_POWER = 100


@dataclass(frozen=True)
class EquilibriumMap:
    """f(q; y) of (15), on q = (z, u), complex (batch, 2, range, Doppler). `data` is A⁺y."""

    data: Tensor
    operator: Operator
    denoise: Denoiser
    rho: Tensor
    eta: Tensor

    def __call__(self, q: Tensor) -> Tensor:
        z, u = q.unbind(dim=1)
        _, z, u = run_admm_stage(z, u, self.data, self.operator, self.rho, self.eta, self.denoise)
        return torch.stack([z, u], dim=1)

    def make_initial_state(self, initial_image: Tensor | None = None) -> Tensor:
        """Return the paper's initial q = (A⁺y, 0). Given `initial_image`, shaped like `data`,
        return it with the multiplier that it would have at equilibrium."""
        if initial_image is None:
            return torch.stack([self.data, torch.zeros_like(self.data)], dim=1)
        multiplier = (self.data - self.operator.project(initial_image)) / self.rho
        return torch.stack([initial_image, multiplier], dim=1)

    def solve(self, solver: Solver, initial_image: Tensor | None = None) -> Solution:
        """Solve q* = f(q*), (16), from `make_initial_state(initial_image)`.

        As in the paper's Algorithm 2, the stopping test is on the relative change of z.
        """
        initial_state = self.make_initial_state(initial_image)
        return solver.solve(self, initial_state, monitored_count=self.data[0].numel())


@register_model("adndeq")
class AdnDeq(NormalizedModel):
    """Returns z at the fixed point. With gradients on, they are the exact implicit ones.

    Args:
        denoiser: "dncnn" with `width` and `depth`, "prior" with `width`, or a registered name
            with `denoiser_settings`. Its random draws, such as dropout's, are fixed for a solve.
        rho, eta: the initial values of ρ and η.
        ratio_exponent: the stage's penalty is ρ times the sampling ratio to this power. The data
            term weakens with the ratio, and one ρ for all would dominate it at low ratios.
        noise_exponent: moves the network's unit from the echo's RMS (0) to its noise level (1).
        clean_share: if the noise has under this fraction of the power, the unit falls with it.
        coverage_exponent: the unit is the RMS of A⁺y divided by the sampling ratio to this power.
            0.5 gives the RMS of the received samples, which suits `ratio_exponent=0`.
        solver: "anderson", "broyden" or "plain", with `memory`, `tolerance` and `max_steps`.
        momentum: of the step that replaces one where Anderson stalls; None disables that step.
        warm_start: begin at the ℓ₁ image: about half the steps, once the network is trained.
            "bright" does so only if a range cell is far brighter than the network's unit.
    """

    recipe = "equilibrium"

    def __init__(
        self,
        denoiser: str = "dncnn",
        width: int = 64,
        depth: int = 5,
        denoiser_settings: dict[str, Any] | None = None,
        rho: float = 0.8,
        eta: float = 1.4,
        ratio_exponent: float = 0.5,
        noise_exponent: float = 0.25,
        solver: str = "anderson",
        memory: int = 5,
        tolerance: float = 0.01,
        max_steps: int = 50,
        momentum: float | None = 0.3,
        warm_start: bool | str = False,
        oversample: int = 1,
        clean_share: float = 0,
        coverage_exponent: float = 1,
    ) -> None:
        super().__init__(oversample, noise_exponent, clean_share, coverage_exponent)
        require_number("rho", rho, exclude_minimum=True)
        require_number("eta", eta, exclude_minimum=True)
        require_number("ratio_exponent", ratio_exponent, maximum=1)
        require_choice("solver", solver, ("anderson", "broyden", "plain"))
        if warm_start != "bright":
            require_flag("warm_start", warm_start)
        self.warm_start = warm_start
        self.ratio_exponent = ratio_exponent
        self.solver = {
            "anderson": Anderson(memory, tolerance, max_steps, momentum),
            "broyden": Broyden(memory, tolerance, max_steps),
            "plain": Solver(memory, tolerance, max_steps),
        }[solver]
        # A bright scatterer between two cells is sparse only on a finer grid.
        grid_factor = 1 if warm_start is True else 2
        steps = grid_factor * _WARM_START_STEPS
        self.warm_up = Fista(max_steps=steps, fineness=grid_factor) if warm_start else None
        self.denoiser = build_denoiser(denoiser, denoiser_settings, width=width, depth=depth)
        self.log_rho = nn.Parameter(torch.tensor(math.log(rho)))
        self.log_eta = nn.Parameter(torch.tensor(math.log(eta)))

    @property
    def is_deterministic(self) -> bool:
        """True for the built-in denoisers. Any other class or subclass may draw random numbers."""
        return type(self.denoiser).__module__.startswith(("isarlab.models.", "isarlab.fast."))

    def build_equilibrium_map(self, data: Tensor, operator: Operator) -> EquilibriumMap:
        """Return f for the current weights. `data` is A⁺y in the units of `normalize_echo`."""
        rho = self.log_rho.exp() * operator.compute_coverage(data) ** self.ratio_exponent
        denoise = self.denoiser if self.is_deterministic else FixedRandomness(self.denoiser)
        return EquilibriumMap(data, operator, denoise, rho, self.log_eta.exp())

    def compute_initial_image(self, data: Tensor, operator: Operator) -> Tensor | None:
        """Return the warm start for `data` = A⁺y, in its shape and units, or None for none."""
        if self.warm_up is None:
            return None
        if self.warm_start is True:
            return self.warm_up.infer(data, operator).image
        row_power = compute_power(data).mean(dim=2, keepdim=True)
        aliasing_power = row_power / operator.compute_coverage(data) ** 2
        is_bright = aliasing_power.amax(dim=1, keepdim=True) > _BRIGHT_ALIASING_POWER
        if not is_bright.any():
            return None
        return torch.where(is_bright, self.warm_up.infer(data, operator).image, data)

    def reconstruct(self, echo: Tensor, operator: Operator) -> Estimate:
        """The modulus denoiser works along the rows, so under gaps in frequency alone it gets the
        transposed problem, whose gaps are in time."""
        is_row_denoiser = isinstance(self.denoiser, DnCNN) and self.denoiser.reads == "modulus"
        if not (is_row_denoiser and is_aperture(operator) and operator.separates_doppler_cells):
            return super().reconstruct(echo, operator)
        transposed_aperture = transpose_aperture(operator)
        transposed_echo = transposed_aperture.forward(conjugate_transpose(operator.adjoint(echo)))
        estimate = super().reconstruct(transposed_echo, transposed_aperture)
        return replace(estimate, image=conjugate_transpose(estimate.image))

    def infer(self, data: Tensor, operator: Operator) -> Estimate:
        f = self.build_equilibrium_map(data, operator)
        solution = f.solve(self.solver, self.compute_initial_image(data, operator))  # (16)
        q = solution.value
        if torch.is_grad_enabled():
            q = attach_implicit_gradient(f, q, self.solver)  # (19) to (21)
        return Estimate(q[:, 0], solution.converged, solution.steps, solution.residual)
