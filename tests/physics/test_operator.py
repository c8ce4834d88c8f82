"""An operator with only `forward` and `adjoint`, against its dense matrix."""

import pytest
import torch

from isarlab import Aperture, InputError, Operator, load_model
from isarlab.data.build import build_data
from isarlab.signal.fourier import compress_doppler, expand_doppler


def make_staggered_matrix(times, cells):
    doppler = (torch.arange(cells) - cells // 2) / cells
    return torch.exp(2j * torch.pi * times[:, None].double() * doppler) / cells**0.5


class Dense(Operator):
    def __init__(self, matrix, rows):
        self.matrix, self.image_shape = matrix, (rows, matrix.shape[1])

    def forward(self, image):
        return image @ self.matrix.T.to(image)

    def adjoint(self, echo):
        return echo @ self.matrix.conj().to(echo)


class Staggered(Aperture):
    """An aperture with timing jitter on each pulse."""

    def make_matrix(self, like):
        jitter = 0.4 * torch.sin(torch.arange(self.shape[1]) ** 2.0)
        return make_staggered_matrix(torch.arange(self.shape[1]) + jitter, self.shape[1]).to(like)

    def forward(self, image):
        return self.apply_mask(image @ self.make_matrix(image).T)

    def adjoint(self, echo):
        return self.apply_mask(echo) @ self.make_matrix(echo).conj()


def test_the_defaults_equal_the_dense_matrix_and_are_differentiable():
    matrix = 3 * torch.randn(7, 12, dtype=torch.complex128)
    operator, (w, truth) = Dense(matrix, 40), torch.randn(2, 2, 40, 12, dtype=torch.complex128)
    gain, gram = operator.compute_gain(w).squeeze(), matrix.mH @ matrix
    assert 1 <= gain / torch.linalg.matrix_norm(gram, 2) < 1.011
    assert operator.compute_coverage(w).item() == pytest.approx(
        float(gram.diag().real.mean() / gain), rel=0.2
    )
    data = operator.least_norm(operator.forward(truth))
    expected = torch.linalg.solve(gram / gain + 0.05 * torch.eye(12), (data + 0.05 * w).mT).mT
    torch.testing.assert_close(operator.data_step(w, data, 0.05), expected)

    small, rho = Dense(matrix, 1), torch.tensor(0.3, dtype=torch.float64)
    inputs = [values.clone().requires_grad_() for values in (w[:, :1], data[:, :1], rho)]
    assert torch.autograd.gradcheck(small.data_step, inputs, fast_mode=True)


@torch.no_grad()
@pytest.mark.parametrize("name", ["fista", "admm", "adn", "adndeq"])
def test_a_general_operator_images_about_as_the_same_aperture_does(name, aircraft, error_db):
    profiles, mask, truth = (torch.as_tensor(values) for values in aircraft)
    model = load_model(name, **({"fineness": 1} if name == "admm" else {}))
    closed_form = model((profiles * mask)[None], Aperture(mask[None, None], (64, 96))).image
    general = model(
        5 * profiles[None, :, mask], Dense(5 * make_staggered_matrix(mask.nonzero()[:, 0], 96), 64)
    )
    assert error_db(general.image[0], truth) < error_db(closed_form[0], truth) + 0.3


@torch.no_grad()
@pytest.mark.parametrize(
    ("name", "limit_db"), [("fista", -30), ("admm", -30), ("adn", -10), ("adndeq", -10)]
)
def test_a_subclassed_aperture_is_never_bypassed(name, limit_db, error_db):
    label = build_data("points", size=(32, 64)).make_sample("test", 0).label
    operator = Staggered(torch.rand(1, 1, 64) < 0.5, (32, 64))
    assert (
        error_db(
            compress_doppler(operator.forward(label)), operator.adjoint(operator.forward(label))
        )
        > -10
    )
    assert error_db(load_model(name)(operator.forward(label), operator).image, label) < limit_db


@pytest.mark.parametrize("name", ["priornet", "sbl", "omp"])
def test_a_model_that_needs_an_aperture_rejects_other_operators(name):
    echo = expand_doppler(torch.randn(1, 8, 16, dtype=torch.complex64))
    for operator in (Staggered(torch.ones(1, 1, 16) > 0, (8, 16)), Dense(torch.eye(16), 8)):
        with pytest.raises(InputError, match=r"needs an unmodified isarlab\.Aperture"):
            load_model(name)(echo, operator)
