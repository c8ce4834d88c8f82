import torch

from isarlab.signal.chirp import compute_chirp_spectrum, sample_chirp


def test_the_spectrum_is_the_fourier_integral_of_the_samples():
    step_s, bandwidth_hz, width_s = 1e-10, 5e7, 1e-6
    times_s = (torch.arange(-6000, 6000).double() + 0.5) * step_s
    frequencies_hz = torch.linspace(-4e7, 4e7, 9, dtype=torch.float64)
    kernel = torch.exp(-2j * torch.pi * frequencies_hz[:, None] * times_s)
    expected = (kernel * sample_chirp(times_s, bandwidth_hz, width_s)).sum(dim=1) * step_s
    actual = compute_chirp_spectrum(frequencies_hz, bandwidth_hz, width_s)
    torch.testing.assert_close(actual, expected, atol=1e-4 * width_s, rtol=0)
