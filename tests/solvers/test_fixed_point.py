import pytest
import torch

from isarlab.solvers.anderson import Anderson
from isarlab.solvers.broyden import Broyden
from isarlab.solvers.fixed_point import Solver


def create_linear_problem(radii):
    basis = torch.linalg.qr(torch.randn(20, 20).double()).Q
    spectrum = torch.linspace(0, 1, 20).double()
    matrices = torch.stack([basis * (radius * spectrum) @ basis.T for radius in radii])
    offset = torch.randn(len(radii), 20).double()

    def apply_map(state):
        return (matrices @ state[..., None])[..., 0] + offset

    return apply_map, offset, torch.linalg.solve(torch.eye(20) - matrices, offset)


def test_anderson_takes_fewer_steps_than_plain_iteration():
    apply_map, start, expected = create_linear_problem([0.95])
    accelerated, plain = (Anderson(memory, 1e-8, 1000).solve(apply_map, start) for memory in (5, 1))
    torch.testing.assert_close(accelerated.value, expected, atol=1e-5, rtol=0)
    assert accelerated.converged and plain.converged
    assert accelerated.steps < plain.steps / 3


def test_items_stop_independently_and_report_convergence():
    apply_map, start, expected = create_linear_problem([0.1, 0.6, 0.999])
    solution = Anderson(5, 1e-6, 25).solve(apply_map, start)
    assert solution.converged.tolist() == [True, True, False]
    assert solution.steps[0] < solution.steps[1] < solution.steps[2] == 25
    torch.testing.assert_close(solution.value[:2], expected[:2], atol=1e-4, rtol=0)


@pytest.mark.parametrize("invalid_value", [torch.nan, torch.inf, 1e200])
def test_a_nonfinite_item_changes_no_other(invalid_value):
    apply_map, start, _ = create_linear_problem([0.8, 0.8])

    def apply_faulty_map(state):
        return torch.where(torch.arange(2)[:, None] == 0, invalid_value, apply_map(state))

    reference, solution = (
        Anderson(5, 1e-6, 50).solve(f, start) for f in (apply_map, apply_faulty_map)
    )
    assert solution.converged.tolist() == [False, True]
    assert solution.value.isfinite().all()
    torch.testing.assert_close(solution.value[1], reference.value[1])


def test_further_steps_preserve_an_exact_fixed_point():
    solution = Anderson(5, 0, 12).solve(lambda state: state * 0 + 1, torch.zeros(2, 3))
    assert (solution.value == 1).all()
    assert (solution.steps == 12).all()


def test_momentum_reaches_the_stable_fixed_point_of_a_growing_mode():
    def apply_logistic_map(state):
        return state + 0.1 * state * (1 - state)

    start = torch.full((1, 1), 0.05).double()
    unguarded, plain, guarded = (
        Anderson(memory, 1e-4, 200, momentum).solve(apply_logistic_map, start)
        for memory, momentum in ((5, None), (1, None), (5, 0.3))
    )
    assert abs(float(unguarded.value)) < 0.1, "without momentum it finds the unstable point"
    assert float(guarded.value) == pytest.approx(1, abs=0.01)
    assert guarded.steps < plain.steps / 2


def test_a_diverging_solve_returns_the_iterate_of_smallest_change():
    solution = Anderson(1, 0.01, 40).solve(lambda q: 1.5 * q + 1, torch.ones(1, 1))
    assert not solution.converged
    assert float(solution.value) == 2.5


def test_broyden_equals_the_dense_method_and_takes_fewer_steps_than_plain_iteration():
    apply_map, start, expected = create_linear_problem([0.95])
    state, inverse = start[0], torch.eye(20).double()
    change = apply_map(start)[0] - state
    for _ in range(6):
        delta = inverse @ change
        state, previous_change = state + delta, change
        change = apply_map(state[None])[0] - state
        predicted_delta = inverse @ (previous_change - change)
        inverse = inverse + torch.outer(delta - predicted_delta, delta @ inverse) / (
            delta @ predicted_delta
        )
    iterates = []
    Broyden(10, 0, 7).solve(lambda q: iterates.append(q) or apply_map(q), start)
    torch.testing.assert_close(iterates[-1][0], state)
    accelerated, plain = (
        solver_class(5, 1e-8, 1000).solve(apply_map, start) for solver_class in (Broyden, Solver)
    )
    torch.testing.assert_close(accelerated.value, expected, atol=1e-5, rtol=0)
    assert accelerated.steps < plain.steps / 2
