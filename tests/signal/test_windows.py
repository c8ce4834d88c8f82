import pytest
import torch
from scipy.signal import get_window

from isarlab.signal.fourier import compress_range
from isarlab.signal.windows import compute_hann_powers, evaluate_hamming_window, make_window


@pytest.mark.parametrize("name", ["hann", "hamming", "taylor"])
@pytest.mark.parametrize("length", [1, 8, 33])
@pytest.mark.parametrize("symmetric", [False, True])
def test_a_window_equals_that_of_scipy(name, length, symmetric):
    expected = get_window(("taylor", 5, 35) if name == "taylor" else name, length, not symmetric)
    actual = make_window(name, length, symmetric=symmetric, dtype=torch.float64)
    torch.testing.assert_close(actual, torch.from_numpy(expected))


def test_hann_powers_equal_those_of_the_windowed_spectrum():
    spectrum, window = torch.randn(2, 16, 3, dtype=torch.complex64), make_window("hann", 16)
    windows = torch.stack([window.roll(8), window]) / window.square().mean().sqrt()
    expected = compress_range(spectrum * windows[:, None, :, None]).abs().square()
    torch.testing.assert_close(compute_hann_powers(compress_range(spectrum)), expected)


def test_the_continuous_hamming_window_equals_the_sampled_one_and_is_zero_outside():
    values = evaluate_hamming_window(torch.arange(-12, 13) / 16)
    torch.testing.assert_close(values[4:-4], make_window("hamming", 17, symmetric=True))
    assert not values[:4].any()
    assert not values[-4:].any()
