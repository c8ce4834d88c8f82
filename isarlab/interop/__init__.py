"""Adapters between isarlab and deepinv, which is imported only by `make_deepinv_physics`.

Complex tensors break most of deepinv, so its side of each adapter has Re and Im as two channels.
"""

from importlib.util import find_spec
from typing import Any

from torch import nn

from isarlab.errors import InputError
from isarlab.interop.channels import TwoChannelDenoiser, merge_channels, split_channels
from isarlab.physics.aperture import is_aperture
from isarlab.physics.operator import Operator

__all__ = ["make_deepinv_physics", "merge_channels", "split_channels", "wrap_deepinv_denoiser"]


def make_deepinv_physics(operator: Operator, noise_model: nn.Module | None = None) -> Any:
    """Return `operator` as a `deepinv.physics.LinearPhysics`.

    Its images are real (batch, 2, *operator.image_shape), and its measurements are
    `split_channels(echo)`. An `Aperture` without oversampling gives a `DecomposablePhysics`.

    Args:
        noise_model: deepinv's, for the methods that simulate measurements or read its `sigma`.
    """
    if not isinstance(operator, Operator):
        raise InputError(f"operator: expected an isarlab.Operator, got {type(operator).__name__}")
    if find_spec("deepinv") is None:
        raise ModuleNotFoundError(
            "make_deepinv_physics needs deepinv: install isarlab's `deepinv` extra", name="deepinv"
        )
    from isarlab.interop import deepinv_physics

    if not is_aperture(operator):
        return deepinv_physics.OperatorPhysics(operator, noise_model)
    if operator.oversample > 1:
        return deepinv_physics.AperturePhysics(operator, noise_model)
    return deepinv_physics.DecomposableAperturePhysics(operator, noise_model)


def wrap_deepinv_denoiser(
    denoiser: nn.Module, sigma: float = 0.7, scale: float = 1, is_local: bool = False
) -> nn.Module:
    """Return a module from one complex (batch, range, Doppler) image to another, as
    `register_denoiser` needs. Its parameters are those of `denoiser`.

    Args:
        denoiser: `denoiser(x, sigma)` on real (batch, 2, rows, columns).
        sigma: the noise's standard deviation in each channel, in the image's units. The default
            corresponds to ADnDEQ's complex interference of about 1.
        scale: the image and `sigma` are divided by this before the denoiser, and its output is
            multiplied by it. It suits a network that was trained on values within ±1.
        is_local: whether each output pixel depends only on nearby range cells, so that the
            denoiser can train on strips.
    """
    return TwoChannelDenoiser(denoiser, sigma, scale, is_local)
