import itertools

import numpy as np
import pytest
import torch

from isarlab import Aperture, InputError
from isarlab.physics.sampling import PATTERNS, draw_mask, has_frequency_gaps

CASES = [
    case
    for case in itertools.product(PATTERNS, [(6, 8), (7, 5)], ["range", "frequency"], [1, 2, 3])
    if case[2] == "frequency" or not has_frequency_gaps(case[0])
]


def draw_complex(*shape):
    return torch.randn(shape, dtype=torch.complex128)


@pytest.fixture(params=CASES, ids=str)
def aperture(request):
    pattern, shape, domain, oversample = request.param
    rng = np.random.default_rng(0)
    masks = torch.from_numpy(np.stack([draw_mask(pattern, shape, 0.5, rng) for _ in range(2)]))
    return Aperture(masks, shape, domain, oversample, torch.randn(2, shape[1]).double())


def make_dense_matrix(aperture, item):
    """Return the matrix of the operator from its equation, without any FFT."""

    def make_dft_matrix(sample_count, cell_count, sign):
        cycles = (
            np.outer(np.arange(sample_count), np.arange(cell_count) - cell_count // 2) / cell_count
        )
        return np.exp(sign * 2j * np.pi * cycles) / np.sqrt(sample_count)

    (rows, pulses), (cells, dopplers) = aperture.shape, aperture.image_shape
    along_range = make_dft_matrix(rows, cells, -1)
    if aperture.domain == "range":
        along_range = make_dft_matrix(rows, rows, -1).conj().T @ along_range
    along_doppler = np.exp(1j * aperture.phase[item].numpy())[:, None] * make_dft_matrix(
        pulses, dopplers, 1
    )
    received = np.broadcast_to(aperture.mask[item].numpy(), aperture.shape).ravel()
    return torch.from_numpy(received[:, None] * np.kron(along_range, along_doppler))


def test_forward_equals_the_dense_matrix(aperture):
    image = draw_complex(2, *aperture.image_shape)
    for item, echo in enumerate(aperture.forward(image)):
        torch.testing.assert_close(
            echo.flatten(), make_dense_matrix(aperture, item) @ image[item].flatten()
        )


def test_adjoint_identity(aperture):
    image, echo = draw_complex(2, *aperture.image_shape), draw_complex(2, *aperture.shape)
    torch.testing.assert_close(
        (aperture.forward(image).conj() * echo).sum(), (image.conj() * aperture.adjoint(echo)).sum()
    )


def test_data_step_solves_the_normal_equations(aperture):
    image, echo, rho = draw_complex(2, *aperture.image_shape), draw_complex(2, *aperture.shape), 0.3
    for penalty in (rho, torch.tensor(rho).double()):
        stepped = aperture.data_step(image, aperture.least_norm(echo), penalty)
        for item in range(2):
            matrix = make_dense_matrix(aperture, item) / aperture.oversample
            system = matrix.mH @ matrix + rho * torch.eye(matrix.shape[1], dtype=torch.float64)
            right_hand_side = matrix.mH @ echo[item].flatten() / aperture.oversample
            expected = torch.linalg.solve(system, right_hand_side + rho * image[item].flatten())
            torch.testing.assert_close(stepped[item].flatten(), expected, atol=1e-6, rtol=0)


def test_an_aperture_is_not_changed_through_the_callers_mask():
    mask = torch.tensor([[[True, False, True]]])
    aperture = Aperture(mask, (2, 3))
    mask[:] = False
    assert aperture.mask.sum() == 2


def test_gaps_in_range_profiles_are_rejected():
    with pytest.raises(InputError, match="frequency"):
        Aperture(torch.tensor([[[True], [False]]]), (2, 3), "range")


def test_the_data_stepper_passes_gradients_and_broadcasts_as_the_data_step_does():
    aperture = Aperture(torch.rand(2, 1, 6) < 0.5, (3, 6))
    data = aperture.least_norm(torch.randn(2, 3, 6, dtype=torch.complex128))
    image = torch.randn(1, 3, 6, dtype=torch.complex128, requires_grad=True)
    step = aperture.data_stepper(data, 0.3)
    torch.testing.assert_close(step(image), aperture.data_step(image.expand(2, 3, 6), data, 0.3))
    assert torch.autograd.gradcheck(step, image)
