import torch

from isarlab.solvers.normal_equations import invert_normal_matrix, solve_normal_equations


def test_normal_equations_are_solved_at_any_scale():
    design = torch.randn(20, 4).double() * torch.tensor([1e-6, 1, 1e3, 1e9])
    expected = torch.tensor([1e6, 2, 3e-3, 4e-9]).double()
    normal = design.T @ design
    torch.testing.assert_close(solve_normal_equations(normal, normal @ expected), expected)
    torch.testing.assert_close(invert_normal_matrix(normal) @ (normal @ expected), expected)


def test_damping_and_ridge_equal_the_dense_solution():
    design = torch.randn(3, 10, 4, dtype=torch.complex128)
    normal, right_side, ridge = design.mH @ design, design[:, 0], torch.rand(3, 1).double()
    system = (normal + ridge[..., None] * torch.eye(4)) * (1 + 0.25 * torch.eye(4))
    actual = solve_normal_equations(normal, right_side, 0.25, ridge)
    torch.testing.assert_close(actual, torch.linalg.solve(system, right_side))


def test_an_indefinite_item_is_damped_without_affecting_the_others():
    normal = torch.tensor([[[1, 1.002], [1.002, 1]], [[2, 1], [1, 2]]]).double()
    solution = solve_normal_equations(normal, normal.sum(dim=2))
    torch.testing.assert_close(solution[0], torch.ones(2).double(), atol=0.02, rtol=0)
    torch.testing.assert_close(solution[1], torch.ones(2).double(), atol=1e-12, rtol=0)
