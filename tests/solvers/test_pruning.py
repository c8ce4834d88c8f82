import torch

from isarlab.solvers.pruning import prune_terms


def test_each_fit_is_pruned_to_the_true_terms_and_refitted():
    is_true = torch.tensor([[1, 0, 1, 0], [1, 1, 1, 1], [0, 0, 0, 0]]).bool()
    design = torch.randn(3, 30, 4, dtype=torch.complex128)
    values = design @ is_true.cdouble()[..., None] + 0.01 * torch.randn_like(design[..., :1])
    coefficients, is_kept = prune_terms(
        (design.pinverse() @ values)[..., 0],
        (design.mH @ design).inverse(),
        torch.ones_like(is_true),
        torch.tensor(0.01),
    )
    assert torch.equal(is_kept, is_true)
    expected = (design * is_true[:, None]).pinverse() @ values
    torch.testing.assert_close(coefficients, expected[..., 0])


def test_redundant_terms_are_removed_weakest_first_despite_their_gain():
    def find_redundant(variances, is_active):
        return is_active & (is_active.sum() > 2)

    coefficients, covariance = torch.tensor([[30, 10, 20j]]), torch.eye(3).cfloat()[None]
    is_active = torch.ones(1, 3, dtype=torch.bool)
    _, is_kept = prune_terms(coefficients, covariance, is_active, torch.tensor(1), find_redundant)
    assert is_kept.tolist() == [[True, False, True]]
    assert is_active.all()
