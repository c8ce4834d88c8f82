import numpy as np
import pytest
import torch

from isarlab import load_model, reconstruct
from isarlab.data.build import build_data


@pytest.mark.parametrize("pattern", ["azimuth", "both"])
def test_omp_equals_the_textbook_algorithm_on_a_dense_matrix(pattern):
    data = build_data("points", size=12, density=0.1, pattern=pattern, ratio=0.7, snr_db=15)
    batch = data.make_sample("test", 0)
    echo, aperture = batch.echo.cdouble(), batch.operator
    matrix = aperture.forward(torch.eye(144, dtype=torch.complex128).view(-1, 12, 12)).flatten(1).T
    image = load_model("omp", caution=0, max_steps=3)(echo, aperture).image.flatten()
    groups = np.arange(144).reshape(12 if pattern == "azimuth" else 1, -1)
    support, residual = [], echo.flatten()
    for _ in range(3):
        correlation = (matrix.mH @ residual).abs()
        support += [group[correlation[group].argmax()] for group in groups]
        values = torch.linalg.pinv(matrix[:, support]) @ echo.flatten()
        residual = echo.flatten() - matrix[:, support] @ values
    torch.testing.assert_close(image[support], values)
    assert image.count_nonzero() == len(support)


def test_omp_selects_no_more_noise_in_long_range_cells():
    noise = np.random.default_rng(0).normal(size=(16, 2 * 8192)).view(complex)
    assert np.count_nonzero(reconstruct(noise, domain="range", model="omp").image) < 8
