"""Power and energy of complex tensors."""

import torch
from torch import Tensor

from isarlab.signal.blocks import apply_in_blocks


@apply_in_blocks(-2)
def compute_power(values: Tensor) -> Tensor:
    """Return |values|² of a complex tensor, elementwise. This is faster than the complex `abs`."""
    squares = torch.view_as_real(values.resolve_conj()).square()
    return squares[..., 0] + squares[..., 1]


def compute_energy(values: Tensor) -> Tensor:
    """Return Σ |values|² of a complex tensor along its last axis, which is removed."""
    components = torch.view_as_real(values.resolve_conj())
    return torch.linalg.vector_norm(components, dim=(-2, -1)).square()


def compute_contrast(images: Tensor) -> Tensor:
    """Return the mean squared power over the squared mean power of each complex (…, rows, columns)
    image, as (…). It is 1 for a constant modulus, about 2 for noise, and NaN for zeros."""
    powers = compute_power(images).flatten(-2)
    return powers.div_(powers.mean(dim=-1, keepdim=True)).square_().mean(dim=-1)
