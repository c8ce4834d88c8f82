"""Circular convolution and correlation by FFT."""

import torch
from torch import Tensor


def convolve_circularly(values: Tensor, kernel: Tensor, dims: tuple[int, ...] = (-1,)) -> Tensor:
    """Return result[k] = Σₙ values[n] · kernel[k − n], with indices that wrap along `dims`.

    The inputs have equal lengths along `dims`, and broadcast along the other axes. The result is
    real if both are real.
    """
    return _multiply_spectra(values, kernel, dims, conjugate=False)


def correlate_circularly(values: Tensor, kernel: Tensor, dims: tuple[int, ...] = (-1,)) -> Tensor:
    """Return result[k] = Σₙ values[n] · conj(kernel[n − k]), with indices that wrap along `dims`.

    It peaks at the k by which `kernel` must be rolled to match `values`. Shapes and dtypes are as
    for `convolve_circularly`.
    """
    return _multiply_spectra(values, kernel, dims, conjugate=True)


def _multiply_spectra(
    values: Tensor, kernel: Tensor, dims: tuple[int, ...], *, conjugate: bool
) -> Tensor:
    if values.is_complex() or kernel.is_complex():
        transform, inverse = torch.fft.fftn, torch.fft.ifftn
    else:
        transform, inverse = torch.fft.rfftn, torch.fft.irfftn
    response = transform(kernel, dim=dims)
    product = transform(values, dim=dims) * (response.conj() if conjugate else response)
    return inverse(product, [values.shape[dim] for dim in dims], dims)
