"""isarlab's operators as subclasses of deepinv's physics. Importing this module imports deepinv."""

from dataclasses import replace
from typing import Any

import torch
from deepinv.physics import DecomposablePhysics, LinearPhysics
from torch import Tensor, nn

from isarlab.errors import InputError
from isarlab.interop.channels import merge_channels, split_channels
from isarlab.physics.aperture import Aperture
from isarlab.physics.operator import Operator


class OperatorPhysics(LinearPhysics):  # type: ignore[misc]
    """y = A x on two real channels. The method names and arguments are deepinv's."""

    def __init__(self, operator: Operator, noise_model: nn.Module | None) -> None:
        super().__init__(img_size=(2, *operator.image_shape), noise_model=noise_model)
        self.operator = operator
        self._operators_by_device: dict[torch.device, Any] = {}

    def A(self, x: Tensor, **parameters: Any) -> Tensor:
        self.update_parameters(**parameters)
        return split_channels(self.move_operator(x.device).forward(merge_channels(x)))

    def A_adjoint(self, y: Tensor, **parameters: Any) -> Tensor:
        self.update_parameters(**parameters)
        return split_channels(self.move_operator(y.device).adjoint(merge_channels(y)))

    def noise(self, x: Tensor, **parameters: Any) -> Tensor:
        """Add the noise model's noise to the samples that are measured."""
        noisy = merge_channels(super().noise(x, **parameters))
        return split_channels(self.move_operator(x.device).apply_mask(noisy))

    def prox_l2(
        self, z: Tensor | float | None, y: Tensor, gamma: Tensor | float, **options: Any
    ) -> Tensor:
        """Return argmin γ ‖A x − y‖² + ‖x − z‖², which is `data_step` with ρ = 1 / (γ ‖A‖²).

        `gamma` is a number, or has one value for each sample.
        """
        operator = self.move_operator(y.device)
        if type(operator).data_step is Operator.data_step:
            # That is no closed form, and unlike deepinv's solver it is approximate for a large γ.
            return super().prox_l2(z, y, gamma, **options)
        echo = merge_channels(y)
        least_norm = operator.least_norm(echo)
        if isinstance(z, Tensor):
            image = merge_channels(z)
        else:
            image = torch.full_like(least_norm, complex(z or 0, z or 0))
        weight = torch.as_tensor(gamma, dtype=y.dtype, device=y.device).reshape(-1, 1, 1)
        rho = 1 / (weight * operator.compute_gain(echo))
        return split_channels(operator.data_step(image, least_norm, rho))

    def update_parameters(self, **parameters: Any) -> None:
        if parameters.get("mask") is not None:
            raise InputError(
                "mask cannot be updated, because an isarlab operator is immutable: call "
                "make_deepinv_physics with an operator that has the new mask"
            )

    def move_operator(self, device: torch.device) -> Any:
        """Return the operator on `device`. It is no buffer, so `Module.to` does not move it."""
        if device not in self._operators_by_device:
            self._operators_by_device[device] = self.operator.to(device)
        return self._operators_by_device[device]


class AperturePhysics(OperatorPhysics):
    """Adds the closed-form pseudo-inverse, and the `mask` that deepinv's splitting losses read.

    Attributes:
        mask: float, (batch or 1, 2, range, pulses); 1 where a sample was received.
    """

    def __init__(self, aperture: Aperture, noise_model: nn.Module | None) -> None:
        super().__init__(aperture, noise_model)
        mask = aperture.mask[:, None].expand(-1, 2, *aperture.shape)
        self.register_buffer("mask", mask.float(), persistent=False)

    def A_dagger(self, y: Tensor, **options: Any) -> Tensor:
        self.update_parameters(**options)
        return split_channels(self.move_operator(y.device).least_norm(merge_channels(y)))


class DecomposableAperturePhysics(AperturePhysics, DecomposablePhysics):  # type: ignore[misc]
    """A = U · diag(mask) · Vᴴ, where U = I and Vᴴ is the complete aperture. That is unitary only
    without oversampling. deepinv's DDRM needs this decomposition."""

    def V_adjoint(self, x: Tensor) -> Tensor:
        return split_channels(self._make_complete_aperture(x.device).forward(merge_channels(x)))

    def V(self, x: Tensor, **parameters: Any) -> Tensor:
        return split_channels(self._make_complete_aperture(x.device).adjoint(merge_channels(x)))

    def _make_complete_aperture(self, device: torch.device) -> Aperture:
        mask = torch.ones(1, 1, 1, dtype=torch.bool, device=device)
        return replace(self.move_operator(device), mask=mask)
