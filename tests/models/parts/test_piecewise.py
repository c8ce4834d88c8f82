import numpy as np
import pytest
import torch

from isarlab.fast.layers import FastPiecewiseLinear
from isarlab.models.parts.piecewise import PiecewiseLinear


@pytest.mark.parametrize(
    "piecewise_linear", [PiecewiseLinear(), FastPiecewiseLinear(PiecewiseLinear())]
)
def test_the_values_equal_numpys_interpolation_and_the_gradients_are_exact(piecewise_linear):
    heights = torch.randn(11, dtype=torch.float64, requires_grad=True)
    image = torch.randn(2, 3, 4, dtype=torch.complex128, requires_grad=True)
    values = image.real.detach().numpy()
    expected = (
        np.interp(values, np.linspace(-1, 1, 11), heights.detach()) + values - values.clip(-1, 1)
    )
    np.testing.assert_allclose(piecewise_linear(image, heights).real.detach(), expected)
    assert torch.autograd.gradcheck(piecewise_linear, (image, heights))
