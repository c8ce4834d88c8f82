"""The base class of a linear measurement y = A x, with the operations that the models call."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Self

import torch
from torch import Tensor

from isarlab.signal.phasors import make_phasor
from isarlab.signal.power import compute_power
from isarlab.solvers.conjugate_gradients import solve_linear_system

# Iterations of the power method for ‖A‖².
_POWER_ITERATION_COUNT = 40
# Factor on its result. It converges from below, and a gradient step needs an upper bound.
_GAIN_MARGIN = 1.01
# Under this penalty, conjugate gradients would spend their iterations on amplifying noise.
_MIN_RHO = 0.01


class Operator(ABC):
    """An immutable linear measurement. A subclass defines `image_shape`, `forward` and `adjoint`.

    Images are complex (batch, *image_shape), and echoes complex (batch, ...). The other methods
    work for any A, and may be overridden where there is a closed form.
    """

    image_shape: tuple[int, int]
    oversample: int = 1

    @abstractmethod
    def forward(self, image: Tensor) -> Tensor:
        """Return A x, the echo of `image`."""

    @abstractmethod
    def adjoint(self, echo: Tensor) -> Tensor:
        """Return the image Aᴴ y."""

    def apply_mask(self, echo: Tensor) -> Tensor:
        """Return `echo` with zeros at the samples that were not measured."""
        return echo

    def compute_gain(self, like: Tensor) -> Tensor | float:
        """Return ‖A‖², as a float or (batch or 1, 1, 1). `like` gives the dtype and the device."""
        return self._estimate_gain_and_coverage(like)[0]

    def compute_coverage(self, like: Tensor) -> Tensor:
        """Return the mean fraction of a scatterer's value that `project` leaves in its own pixel,
        (batch or 1, 1, 1). `like` gives the dtype and the device."""
        return self._estimate_gain_and_coverage(like)[1]

    def least_norm(self, echo: Tensor) -> Tensor:
        """Return the image Aᴴ y / ‖A‖². It is A⁺y if A's rows are orthogonal and of equal norm."""
        return self.adjoint(echo) / self.compute_gain(echo)

    def project(self, image: Tensor) -> Tensor:
        """Return P x = Aᴴ A x / ‖A‖², the measured component of `image`."""
        return self.least_norm(self.forward(image))

    def data_step(self, image: Tensor, least_norm: Tensor, rho: Tensor | float) -> Tensor:
        """Return argmin ‖A x − y‖² / ‖A‖² + ρ ‖x − w‖² = w + (P + ρ)⁻¹ (`least_norm` − P w).

        `image` is w, and `least_norm` is `self.least_norm(y)`. For ρ < 0.01 the step is solved at
        0.01 and then rescaled, which is exact if P is a projection.
        """
        penalty = torch.as_tensor(rho, dtype=image.real.dtype, device=image.device)
        penalty = penalty.clamp_min(_MIN_RHO)
        step = solve_linear_system(
            lambda x: self.project(x) + penalty * x, least_norm - self.project(image)
        )
        return image + step * (1 + penalty) / (1 + rho)

    def data_stepper(self, least_norm: Tensor, rho: float) -> Callable[[Tensor], Tensor]:
        """Return `data_step` as a function of w alone."""
        return partial(self.data_step, least_norm=least_norm, rho=rho)

    def estimate_noise_floor(self, powers: Tensor) -> Tensor:
        """Estimate the noise power, (batch, 1, 1), from the (batch, *image_shape) `powers` of a
        zero-filled image."""
        return powers.detach().mean(dim=2, keepdim=True).quantile(0.25, dim=1, keepdim=True)

    def to(self, device: torch.device | str) -> Self:
        """Return a copy with its tensor attributes on `device`."""
        result = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                vars(result)[name] = value.to(device)
        return result

    @torch.no_grad()
    def _estimate_gain_and_coverage(self, like: Tensor) -> tuple[Tensor, ...]:
        cache, key = vars(self).setdefault("_gain_cache", {}), (like.dtype, like.device)
        if key not in cache:
            generator = torch.Generator().manual_seed(0)
            cycles = torch.rand(1, *self.image_shape, generator=generator)
            image = make_phasor(math.tau * cycles).to(like)
            # For a probe of random phases, ‖A x‖² / ‖x‖² is the mean of AᴴA's diagonal.
            diagonal = compute_power(self.forward(image)).flatten(1).sum(dim=1) / image.numel()
            for _ in range(_POWER_ITERATION_COUNT):
                image = self.adjoint(self.forward(image))
                rms = compute_power(image).mean(dim=(1, 2), keepdim=True).sqrt().clamp_min(1e-30)
                image = image / rms
            gain = _GAIN_MARGIN * rms
            # Created outside inference mode, so that training can use them later.
            with torch.inference_mode(False):
                cache[key] = gain.clone(), diagonal.view(-1, 1, 1) / gain
        return cache[key]
