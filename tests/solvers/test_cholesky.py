import pytest
import torch

from isarlab.solvers.cholesky import factor_cholesky, invert_lower_triangular


@pytest.mark.parametrize("size", [5, 33, 101])
def test_block_factorization_equals_lapack(size):
    factor = torch.randn(3, size, 2 * size, dtype=torch.complex128)
    lower = factor_cholesky(factor @ factor.mH)
    torch.testing.assert_close(lower, torch.linalg.cholesky(factor @ factor.mH))
    torch.testing.assert_close(invert_lower_triangular(lower), torch.linalg.inv(lower))
