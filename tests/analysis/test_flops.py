import pytest
import torch
from torch import nn

from isarlab.analysis.flops import UncountableError, count_flops

REAL = torch.eye(16).repeat(2, 1, 1)
COMPLEX = REAL.to(torch.complex64)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda: torch.fft.fft2(COMPLEX), 2 * 5 * 256 * 8),
        (lambda: torch.fft.rfft(REAL), 32 * 2.5 * 16 * 4),
        (lambda: REAL @ REAL, 2 * 2 * 16**3),
        (lambda: COMPLEX @ COMPLEX, 2 * 8 * 16**3),
        (lambda: COMPLEX * COMPLEX + COMPLEX, 512 * (6 + 2)),
        (lambda: torch.linalg.cholesky(COMPLEX), 2 * 4 * 16**3 / 3),
        (lambda: torch.linalg.solve_triangular(REAL, REAL, upper=True), 2 * 16**3),
        (lambda: torch.linalg.lstsq(REAL, REAL[..., :1]), 2 * (4 / 3 * 16**3 + 4 * 16**2)),
        (lambda: nn.functional.conv2d(REAL[None], torch.ones(4, 2, 3, 3)), 2 * 72 * 14**2),
        (lambda: torch.cat([REAL, REAL]).flip(1).roll(1).clone()[:, ::2].contiguous(), 0),
    ],
)
def test_counts_equal_the_textbook_formulas(function, expected, mode):
    with mode():
        assert count_flops(function) == pytest.approx(expected)


@torch.no_grad()
def test_a_transformer_layer_includes_its_attention():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    tokens = torch.ones(1, 256, 16)
    products = 2 * 256 * (4 * 16**2 + 2 * 16 * 32) + 4 * 256**2 * 16
    assert count_flops(layer, tokens) == pytest.approx(products, rel=0.02)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda: torch.linalg.svd(REAL), "no formula for .*svd"),
        (lambda: COMPLEX.numpy() @ COMPLEX.numpy(), "NumPy"),
        (lambda: REAL @ COMPLEX, "raised RuntimeError"),
    ],
)
def test_uncounted_work_withholds_the_count(function, reason):
    with pytest.raises(UncountableError, match=reason):
        count_flops(function)
