import pytest
import torch

from isarlab.signal.convolution import convolve_circularly, correlate_circularly


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_an_impulse_rolls_and_scales_the_values(dtype):
    values, weight = torch.randn(2, 4, 5, dtype=dtype), torch.randn((), dtype=dtype)
    impulse = torch.zeros(4, 5, dtype=dtype)
    impulse[1, 2] = weight
    dims = (-2, -1)
    convolved = convolve_circularly(values, impulse, dims)
    torch.testing.assert_close(convolved, weight * values.roll((1, 2), dims))
    correlated = correlate_circularly(values, impulse, dims)
    torch.testing.assert_close(correlated, weight.conj() * values.roll((-1, -2), dims))


def test_the_correlation_peaks_at_the_shift():
    kernel = torch.randn(31)
    assert correlate_circularly(kernel.roll(7), kernel).argmax() == 7
