from copy import deepcopy

import pytest
import torch
from torch.nn import functional

from isarlab.factory import accelerate_model
from isarlab.models.parts.dncnn import DnCNN, compute_operator_norm
from isarlab.models.parts.planes import Modulus


def test_the_dncnn_equals_torch_layers_with_a_spectral_norm():
    network, image = DnCNN(width=6).eval(), torch.randn(2, 12, 17, dtype=torch.complex64)
    for norm in network.norms:
        norm.running_mean.normal_()

    def denoise_plane(plane):
        features = network.first(plane[:, None]).relu()
        for conv, norm in zip(network.inner, network.norms, strict=True):
            features = norm(
                conv(features) / torch.linalg.matrix_norm(conv.weight.flatten(1), 2)
            ).relu()
        return plane - network.last(features)[:, 0]

    torch.testing.assert_close(
        network(image), torch.complex(denoise_plane(image.real), denoise_plane(image.imag))
    )


def test_the_modulus_denoiser_is_phase_equivariant_and_can_be_the_identity():
    network, image = DnCNN(reads="modulus").eval(), torch.randn(2, 12, 17, dtype=torch.complex64)
    assert sum(p.numel() for p in network.parameters()) == 112_130 - 2
    phase_factor = torch.tensor(0.6 + 0.8j)
    torch.testing.assert_close(network(phase_factor * image), phase_factor * network(image))
    torch.testing.assert_close(Modulus(image).denoise_with(lambda level: level - 50), image)
    torch.testing.assert_close(
        accelerate_model(deepcopy(network), "float32")(image), network(image)
    )


@pytest.mark.parametrize("gap", [0.3, 1e-3, 1e-6, 0])
def test_the_spectral_norm_is_exact_however_close_the_singular_values(gap):
    network = DnCNN(width=16, depth=3)
    rows = torch.linalg.qr(torch.randn(144, 16)).Q.T * 0.02 * (1 - gap) ** torch.arange(16)[:, None]
    network.inner[0].weight.data = (torch.linalg.qr(torch.randn(16, 16)).Q @ rows).view(
        16, 16, 3, 3
    )
    ((kernel, _),) = network.compute_inner_layers()
    assert float(torch.linalg.matrix_norm(kernel.detach().flatten(1), 2)) == pytest.approx(
        1, abs=1e-5
    )


def test_the_operator_norm_equals_that_of_the_convolution_matrix():
    kernel, basis = torch.randn(3, 2, 3, 3), torch.eye(128).view(128, 2, 8, 8)
    matrix = functional.conv2d(functional.pad(basis, (1, 1, 1, 1), "circular"), kernel).flatten(1)
    torch.testing.assert_close(compute_operator_norm(kernel), torch.linalg.matrix_norm(matrix, 2))


def test_max_operator_norm_bounds_every_layer_and_allows_a_zero_kernel():
    network = DnCNN(width=6, starting_gain=0, max_operator_norm=0.5)
    norms = [compute_operator_norm(layer.kernel).item() for layer in network.make_layers()]
    assert norms == pytest.approx([0.5, 0.5, 0.5, 0.5, 0], abs=1e-5)
    network(torch.randn(1, 8, 8, dtype=torch.complex64)).abs().sum().backward()
    assert network.last.weight.grad.isfinite().all()
    assert network.last.weight.grad.any()


def test_batch_statistics_apply_only_in_training_and_leave_the_stored_ones_unchanged():
    network = accelerate_model(DnCNN(width=6, batch_statistics=True), "float32")
    stored_network, image = DnCNN(width=6).eval(), torch.randn(2, 12, 17, dtype=torch.complex64)
    stored_network.load_state_dict(network.state_dict())
    # Batch statistics make the CNN's output independent of its input's scale.
    torch.testing.assert_close(
        9 * image - network(9 * image), image - network(image), atol=1e-3, rtol=0
    )
    torch.testing.assert_close(network.eval()(image), stored_network(image))


@pytest.mark.parametrize("width", [16, 64])
def test_a_tied_initialization_shrinks_its_input(width):
    network = DnCNN(width, starting_gain=0.5, norm_weight=1, initialization="tied")
    image = torch.randn(1, 32, 32, dtype=torch.complex64)
    assert 0.5 < network(image).norm() / image.norm() < 0.95
