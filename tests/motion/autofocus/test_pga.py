import math

import pytest
import torch

from isarlab.motion.autofocus.pga import estimate_phase_by_pga
from isarlab.signal.fourier import compress_range


@pytest.mark.parametrize("ratio", [1, 0.6])
def test_one_scatterer_in_each_range_cell_gives_the_phase(ratio, measure_phase_error):
    received, phase = torch.rand(64) < ratio, math.tau * torch.rand(64)
    tones = torch.exp(1j * math.tau * torch.randint(64, (16, 1)) * torch.arange(64) / 64)
    estimate = estimate_phase_by_pga(tones * torch.exp(1j * phase) * received, received)
    assert measure_phase_error(estimate, phase, received) < 0.01
    assert not estimate[~received].any()


def test_a_smooth_phase_is_recovered_from_off_grid_scatterers(point_spectrum, measure_phase_error):
    received, phase = torch.ones(64, dtype=torch.bool), 12 * torch.linspace(-1, 1, 64) ** 2
    profiles = compress_range(point_spectrum) * torch.exp(1j * phase)
    assert measure_phase_error(estimate_phase_by_pga(profiles, received), phase, received) < 0.2
