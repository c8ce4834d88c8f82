from dataclasses import dataclass

import pytest
import torch

from isarlab.solvers.conjugate_gradients import (
    LinearSystem,
    run_conjugate_gradients,
    solve_linear_system,
)


@dataclass
class JacobiSystem(LinearSystem):
    matrix: torch.Tensor

    def apply_matrix(self, p):
        return self.matrix @ p

    def apply_preconditioner(self, r):
        return r / self.matrix.diagonal(0, 1, 2)[..., None]


def draw_system(size):
    """Two Hermitian positive definite matrices and their right-hand sides."""
    factor = torch.randn(2, size, 2 * size, dtype=torch.complex128)
    return factor @ factor.mH, torch.randn(2, size, 1, dtype=torch.complex128)


@pytest.mark.parametrize("has_gradients", [False, True])
def test_each_iterate_is_the_best_solution_in_the_krylov_space(has_gradients):
    matrix, b = draw_system(8)
    system = JacobiSystem(matrix)
    vectors = [system.apply_preconditioner(b)]
    for step_count in range(1, 5):
        basis = torch.cat(vectors, dim=2)
        expected = basis @ torch.linalg.solve(basis.mH @ matrix @ basis, basis.mH @ b)
        with torch.set_grad_enabled(has_gradients):
            x, r = run_conjugate_gradients(system, torch.zeros_like(b), b.clone(), step_count)
        torch.testing.assert_close(x, expected)
        torch.testing.assert_close(r, b - matrix @ x)
        vectors.append(system.apply_preconditioner(matrix @ vectors[-1]))


def test_a_fixed_number_of_steps_reads_no_value_on_the_host():
    matrix, b = (values.to("meta") for values in draw_system(4))
    x, _ = run_conjugate_gradients(JacobiSystem(matrix), torch.zeros_like(b), b, 3)
    assert x.shape == b.shape


def test_items_converge_at_their_own_scales_and_the_input_is_preserved():
    matrix, b = draw_system(12)
    b[0] *= 1e-20
    original = b.clone()
    x = solve_linear_system(lambda p: matrix @ p, b)
    torch.testing.assert_close(x, torch.linalg.solve(matrix, b), rtol=1e-9, atol=0)
    assert torch.equal(b, original)


def test_an_item_of_zeros_has_the_solution_zero():
    matrix, b = draw_system(5)
    b[0] = 0
    x = solve_linear_system(lambda p: matrix @ p, b)
    torch.testing.assert_close(x, torch.linalg.solve(matrix, b))


def test_the_gradient_of_a_solve_equals_finite_differences():
    matrix, b = draw_system(3)

    def solve_shifted(shift, b):
        return solve_linear_system(lambda p: matrix @ p + shift * p, b)

    shift = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(solve_shifted, (shift, b.requires_grad_()))
