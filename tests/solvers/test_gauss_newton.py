import torch

from isarlab.solvers.gauss_newton import compute_gauss_newton_step


def test_the_step_solves_the_augmented_real_problem_and_is_clamped():
    jacobian = torch.randn(3, 10, 2, dtype=torch.complex128)
    residual, ridge = torch.randn(3, 10, dtype=torch.complex128), torch.tensor(4.0).double()
    design = torch.cat([jacobian.real, jacobian.imag, 2 * torch.eye(2).expand(3, 2, 2)], dim=1)
    values = torch.cat([residual.real, residual.imag, torch.zeros(3, 2)], dim=1)
    expected = torch.linalg.lstsq(design, values).solution
    assert 0.05 < expected.abs().max() < 10
    for max_step in (10, 0.05):
        step = compute_gauss_newton_step(jacobian, residual, ridge, max_step)
        torch.testing.assert_close(step, expected.clamp(-max_step, max_step))
