"""Training losses. Each is called as `loss(estimate, batch)`, and returns a real (batch,) tensor.

X̂ is `estimate.image` and X is `batch.label`. A relative error is normalized by the mean power of
`batch.scene`.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from isarlab.data.samples import Batch
from isarlab.models.estimate import Estimate
from isarlab.models.registry import LOSSES, register_loss
from isarlab.signal.power import compute_power

Loss = Callable[[Estimate, Batch], Tensor]
BUILT_IN_LOSSES = ("relative", "log", "deep_log", "picture", "mse")
# Added to the relative squared error before the logarithm: about −17 dB and −21 dB.
_LOG_FLOOR = 0.02
_DEEP_LOG_FLOOR = 0.008
# Weight of the magnitudes' squared error, relative to the complex one.
_MAGNITUDE_WEIGHT = 0.1
# Probability that the error lies in the confidence disc for which `std` is trained.
_CONFIDENCE_LEVEL = 0.9
# Power relative to the peak, −30 dB, above which a pixel's error bar counts fully.
SIGNIFICANT_POWER_RATIO = 1e-3
# Weight of every pixel's error bar. A significant pixel has 1 more.
_BACKGROUND_WEIGHT = 0.02


def resolve_loss(loss: str | Loss) -> Loss:
    """Return the loss that is registered under the name `loss`, or `loss` if it is callable."""
    return loss if callable(loss) else LOSSES[loss]


@register_loss("mse")
def compute_squared_error(estimate: Estimate, batch: Batch) -> Tensor:
    """Return the mean of |X̂ − X|², the ADnDEQ paper's loss."""
    return _compute_mean_power(estimate.image - batch.label)


@register_loss("relative")
def compute_relative_error(estimate: Estimate, batch: Batch) -> Tensor:
    """Return ‖X̂ − X‖ / ‖X‖, equation (20) of the 2D-ADN paper."""
    error = compute_squared_error(estimate, batch)
    return (error / _compute_mean_power(batch.scene) + 1e-30).sqrt()


@register_loss("log")
def compute_log_error(estimate: Estimate, batch: Batch, floor: float = _LOG_FLOOR) -> Tensor:
    """Return log(relative squared error + `floor`), which weights 1 dB equally in all conditions.

    Without the floor, empty strips would dominate, because their error can decrease without limit.
    """
    error = compute_squared_error(estimate, batch)
    return (error / _compute_mean_power(batch.scene) + floor).log()


@register_loss("deep_log")
def compute_deep_log_error(estimate: Estimate, batch: Batch) -> Tensor:
    """Return the `log` loss with a lower floor."""
    return compute_log_error(estimate, batch, floor=_DEEP_LOG_FLOOR)


@register_loss("picture")
def compute_magnitude_weighted_error(estimate: Estimate, batch: Batch) -> Tensor:
    """Return the `deep_log` loss, with a multiple of (|X̂| − |X|)² added to the squared error.

    The posterior mean of a pixel with an uncertain phase underestimates its magnitude, which is
    visible in a displayed image.
    """
    magnitude = (compute_power(estimate.image) + 1e-8).sqrt()
    magnitude_error = (magnitude - batch.label.abs()).square().mean(dim=(1, 2))
    error = compute_squared_error(estimate, batch) + _MAGNITUDE_WEIGHT * magnitude_error
    return (error / _compute_mean_power(batch.scene) + _DEEP_LOG_FLOOR).log()


def compute_error_bar_loss(estimate: Estimate, batch: Batch) -> Tensor:
    """Return a quantile loss that is minimal when 90% of the errors lie in the Gaussian 90% disc.

    Only `estimate.std` gets a gradient. A Gaussian likelihood is unsuitable, because the errors
    have heavy tails. Pixels whose expected power is within 30 dB of the peak have the most weight.
    """
    assert estimate.std is not None
    image, peak = estimate.image.detach(), compute_power(batch.scene).amax((1, 2), keepdim=True)
    expected_power = compute_power(image) + estimate.std.detach().square()
    weights = (expected_power > SIGNIFICANT_POWER_RATIO * peak) + _BACKGROUND_WEIGHT
    squared_radius = -math.log(1 - _CONFIDENCE_LEVEL) * estimate.std.square()
    log_ratio = ((compute_power(image - batch.label) + 1e-6) / (squared_radius + 1e-6)).log()
    losses = torch.maximum(_CONFIDENCE_LEVEL * log_ratio, (_CONFIDENCE_LEVEL - 1) * log_ratio)
    return (weights * losses).sum(dim=(1, 2)) / weights.sum(dim=(1, 2))


def compute_convergence_penalty(estimate: Estimate, batch: Batch) -> Tensor:
    """Return the RMS of X̂ − `estimate.stages[-2]`, divided by X̂'s RMS error with the `log` floor.

    The divisor gets no gradient.
    """
    error = compute_log_error(estimate, batch).detach().exp() * _compute_mean_power(batch.scene)
    return (_compute_mean_power(estimate.image - estimate.stages[-2]) / error + 1e-8).sqrt()


def _compute_mean_power(image: Tensor) -> Tensor:
    return compute_power(image).mean(dim=(1, 2))
