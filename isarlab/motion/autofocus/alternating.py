"""The 2D-ADN paper's Algorithm 1: an imaging model alternated with the closed-form phase step."""

import torch
from torch import Tensor

from isarlab.models.classical.l1 import apply_soft_threshold
from isarlab.models.estimate import Imager
from isarlab.models.parts.scaling import compute_rms
from isarlab.physics.aperture import Aperture
from isarlab.signal.phasors import remove_phase
from isarlab.signal.power import compute_power

# Alternations with a single soft threshold in place of the model, which give the initial phase.
_COARSE_ITERATION_COUNT = 60
# log10 of that threshold over the image's peak, in the first and the last of them: from a half
# to a tenth.
_COARSE_THRESHOLD_EXPONENTS = (-0.3, -1)
# Alternations with the model.
_MAX_ITERATION_COUNT = 7
# Relative squared change of the focused echo under which an item has converged.
_TOLERANCE = 1e-4


def fit_phase_to_image(image: Tensor, echo: Tensor, aperture: Aperture) -> Tensor:
    """Return the least-squares phase ∠ (A x)ᴴ y of each pulse, in radians, (batch, pulses).

    x is the (batch, range, Doppler) `image`, y the (batch, range, pulses) `echo`, A the `aperture`.
    """
    return (aperture.forward(image).conj() * echo).sum(dim=1).angle()


def estimate_phase_by_alternation(model: Imager, echo: Tensor, aperture: Aperture) -> Tensor:
    """Alternate `model` with `fit_phase_to_image`, until each item's focused echo converges.

    `echo` is zero-filled, (batch, range, pulses). Returns its phase error in radians, (batch,
    pulses).
    """
    phase = _estimate_coarse_phase(echo, aperture)
    is_active = torch.ones_like(phase[:, :1], dtype=torch.bool)
    for _ in range(_MAX_ITERATION_COUNT):
        focused = remove_phase(echo, phase)
        next_phase = fit_phase_to_image(model(focused, aperture).image, echo, aperture)
        change = compute_rms(remove_phase(echo, next_phase) - focused) / compute_rms(echo)
        is_active &= change[:, 0].square() >= _TOLERANCE
        if not is_active.any():
            break
        phase = torch.where(is_active, next_phase, phase)
    return phase


def _estimate_coarse_phase(echo: Tensor, aperture: Aperture) -> Tensor:
    """Run the alternation with a decreasing soft threshold in place of the model.

    A good model fits a defocused echo too closely to change the phase, so it needs this start.
    """
    phase = torch.zeros_like(echo[:, 0].real)
    image = torch.zeros_like(aperture.adjoint(echo))
    for fraction in torch.logspace(*_COARSE_THRESHOLD_EXPONENTS, _COARSE_ITERATION_COUNT).tolist():
        image = aperture.data_step(image, aperture.least_norm(remove_phase(echo, phase)), rho=0.0)
        peak = compute_power(image).amax(dim=(1, 2), keepdim=True).sqrt()
        image = apply_soft_threshold(image, fraction * peak)
        phase = fit_phase_to_image(image, echo, aperture)
    return phase
