import numpy as np
import pytest
import torch
from torch.nn import functional

from isarlab.factory import accelerate_model
from isarlab.fast import winograd
from isarlab.fast.convolution import Convolution
from isarlab.fast.precision import disable_tf32
from isarlab.models.parts.dncnn import DnCNN

TOLERANCES = {torch.float32: 2e-5, torch.bfloat16: 0.015, torch.float64: 1e-12}


def compute_relative_error(values, expected):
    return float((values.detach().double() - expected.detach()).norm() / expected.detach().norm())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_winograd_equals_the_direct_sum_at_any_size(dtype):
    rng = np.random.default_rng(0)
    for columns in [*range(1, 19), 251]:
        count, rows, in_groups, out_groups = rng.integers(1, 7, 4)
        features = torch.randn(count, 4 * in_groups, rows, columns).to(dtype)
        kernel, bias = (
            torch.randn(4 * out_groups, 4 * in_groups, 3, 3),
            5 * torch.randn(4 * out_groups),
        )
        expected = functional.conv2d(features.double(), kernel.double(), bias.double(), padding=1)
        assert (
            compute_relative_error(winograd.Winograd(kernel, bias, dtype)(features), expected)
            < TOLERANCES[dtype]
        )


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("channels", [(1, 64), (64, 64), (64, 1), (1, 1), (6, 6)])
@pytest.mark.parametrize("shape", [(8, 12), (7, 10), (1, 5)])
@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("device", ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
@disable_tf32()
def test_the_output_and_the_gradients_equal_those_of_conv2d(
    dtype, channels, shape, rectified, device
):
    features = torch.randn(3, channels[0], *shape).to(device, dtype).requires_grad_()
    kernel = torch.randn(*channels[::-1], 3, 3).to(
        device, torch.promote_types(dtype, torch.float32)
    )
    bias = torch.randn_like(kernel[:, 0, 0, 0]).requires_grad_() if rectified else None
    inputs = [features, kernel.requires_grad_()] + ([bias] if rectified else [])
    double_inputs = [values.detach().double().requires_grad_() for values in inputs]

    output = Convolution(kernel, bias, dtype, rectified)(features)
    expected = functional.conv2d(*double_inputs, padding=1)
    assert (
        compute_relative_error(output, expected.relu() if rectified else expected)
        < TOLERANCES[dtype]
    )

    output_gradient = torch.randn_like(output)
    # Rounding may put a value on the other side of the ReLU's threshold.
    masked_gradient = (
        output_gradient.double() * (output > 0) if rectified else output_gradient.double()
    )
    gradients = (
        torch.autograd.grad(output, inputs, output_gradient),
        torch.autograd.grad(expected, double_inputs, masked_gradient),
    )
    for actual_gradient, expected_gradient in zip(*gradients, strict=True):
        assert compute_relative_error(actual_gradient, expected_gradient) < TOLERANCES[dtype]


def test_the_feature_gradient_does_not_compute_the_kernel_gradient(monkeypatch):
    features = torch.randn(1, 4, 8, 8, requires_grad=True)
    layer = Convolution(torch.randn(4, 4, 3, 3, requires_grad=True), None, torch.float32, True)
    output = layer(features).sum()
    monkeypatch.delattr(torch.nn.grad, "conv2d_weight")
    assert torch.autograd.grad(output, features)[0].any()


def test_a_layer_first_used_in_inference_mode_can_be_trained_later():
    features, kernel = torch.randn(1, 64, 3, 23), torch.randn(64, 64, 3, 3, requires_grad=True)
    with torch.inference_mode():
        Convolution(kernel, None, torch.float32, True)(features)
    Convolution(kernel, None, torch.float32, True)(features).sum().backward()
    assert kernel.grad.any()


def test_second_derivatives_equal_finite_differences():
    def run_network(features, first, bias, last):
        hidden = Convolution(first, bias, torch.float64, True)(features)
        return Convolution(last, None, torch.float64, False)(hidden).square()

    shapes = [(1, 1, 3, 5), (2, 1, 3, 3), (2,), (1, 2, 3, 3)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradgradcheck(run_network, inputs)


def test_autocast_does_not_change_the_denoisers_precision():
    network, image = (
        accelerate_model(DnCNN(), "float32"),
        torch.randn(1, 8, 8, dtype=torch.complex64),
    )
    denoise = network.make_function()
    with torch.autocast("cpu"):
        under_autocast = denoise(image)
    torch.testing.assert_close(under_autocast, denoise(image))
    under_autocast.abs().sum().backward()
    assert network.first.weight.grad.any()
