import math

import pytest
import torch


@pytest.fixture
def point_spectrum():
    """A focused (48 frequencies, 64 pulses) echo of 12 off-grid scatterers, at 30 dB SNR."""
    generator = torch.Generator().manual_seed(0)
    range_cells, doppler_cells = 20 * torch.rand(2, 12, 1, 1, generator=generator) - 10
    amplitudes = torch.linspace(1, 0.3, 12)[:, None, None]
    cycles = doppler_cells * torch.arange(64) / 64 - range_cells * torch.arange(48)[:, None] / 48
    cycles += torch.rand(12, 1, 1, generator=generator)
    echo = (amplitudes * torch.exp(1j * math.tau * cycles)).sum(dim=0)
    noise = torch.randn(echo.shape, dtype=echo.dtype, generator=generator)
    return echo / echo.abs().square().mean().sqrt() + 10 ** (-30 / 20) * noise


@pytest.fixture(scope="session")
def measure_phase_error():
    def measure_rms(estimate, truth, received):
        """The RMS error in radians on the received pulses, up to a constant and a slope."""
        errors = torch.exp(1j * (estimate - truth).double()) * received
        coherence = torch.fft.fft(errors, 64 * len(errors)).abs().max() / received.sum()
        return math.sqrt(-2 * math.log(min(float(coherence), 1)))

    return measure_rms
