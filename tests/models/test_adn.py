import numpy as np
import pytest
import torch

from isarlab import Aperture, build_model
from isarlab.models.adn import Adn


def test_the_untrained_network_equals_admm_with_the_same_shrinkage():
    rng = np.random.default_rng(0)
    mask = rng.random(16) < 0.6
    matrix = np.exp(2j * np.pi * np.outer(np.arange(16), np.arange(16) - 8) / 16)[mask] / 4
    truth = rng.normal(size=(16, 9)) * (rng.random((16, 9)) < 0.1) + 0.01j * rng.normal(
        size=(16, 9)
    )
    measured = matrix @ truth
    # In the network's units: the brightest zero-filled pixel is real, and their RMS is 0.3.
    zero_filled = matrix.conj().T @ measured
    peak = zero_filled.flat[abs(zero_filled).argmax()]
    measured *= 0.3 / np.sqrt(np.mean(abs(zero_filled) ** 2)) * abs(peak) / peak

    def apply_soft_threshold(values):
        return np.sign(values) * np.maximum(abs(values) - 0.06, 0)

    z = u = np.zeros_like(truth)
    for _ in range(8):
        system = matrix.conj().T @ matrix + 0.2 * np.eye(16)
        x = np.linalg.solve(system, matrix.conj().T @ measured + 0.2 * (z - u))
        z = apply_soft_threshold((x + u).real) + 1j * apply_soft_threshold((x + u).imag)
        u = u + x - z

    echo = np.zeros((1, 9, 16), complex)
    echo[0][:, mask] = measured.T
    # The threshold lies on a knot, where the piecewise-linear function is the soft one exactly.
    model = Adn(threshold=0.06, level=0.3).double()
    image = model(torch.tensor(echo), Aperture(torch.tensor(mask)[None, None], (9, 16))).image
    assert abs(x).max() > 1, "the test must reach the segments beyond the outermost knots"
    np.testing.assert_allclose(image[0].detach(), x.T, atol=1e-5)


def test_the_parameter_count_matches_the_paper():
    model = Adn()
    assert sum(p.numel() for p in model.parameters()) == 7 * 101 + 8 + 7
    assert model.log1p_rho.expm1().tolist() == pytest.approx([0.2] * 8)


def test_the_initial_modulus_shrinkage_is_a_soft_threshold():
    image = torch.zeros(1, 8, 8, dtype=torch.complex64)
    image[0, 0, :3] = torch.tensor([0.6 + 0.8j, 0.3j, 0.06 - 0.08j])
    aperture, level = Aperture(torch.ones(1, 1, 8, dtype=torch.bool), (8, 8)), image.norm() / 8
    settings = {"stages": 1, "rho": 0, "eta": 0, "threshold": 0.2, "level": float(level)}
    model = build_model("adn", modulus=True, **settings)
    with torch.no_grad():
        model.log1p_rho[-1] = 20
        actual = model(aperture.forward(image), aperture).image
    torch.testing.assert_close(actual, image.sgn() * (image.abs() - 0.2).relu(), atol=1e-4, rtol=0)
