import math

import pytest
import torch

from isarlab.motion.frame_overlap import FrameOverlap
from isarlab.signal.phasors import wrap_phase


@pytest.fixture
def profiles():
    return torch.randn(1, 32, 64, dtype=torch.complex64)


@pytest.fixture
def overlap(profiles):
    return FrameOverlap(profiles[..., :40], torch.zeros(40), torch.ones(40, dtype=torch.bool))


@pytest.mark.parametrize(
    ("shift_cells", "expected"), [(1.5, -1.5), (31, 1), (7, -7 + 0.2 * (7 - 32 / 16))]
)
def test_the_range_offset_wraps_and_limits_the_drift(overlap, shift_cells, expected):
    shift, received = torch.full((64,), float(shift_cells)), torch.ones(64, dtype=torch.bool)
    assert float(overlap.estimate_range_offset(shift, received)) == pytest.approx(expected)


def test_the_phase_of_the_shared_pulses_is_recovered(overlap, profiles):
    phase = 6 * torch.rand(64) - 3
    estimate = overlap.estimate_removed_phase(profiles * torch.exp(1j * phase))
    torch.testing.assert_close(estimate, phase[:40])


def test_a_doppler_shift_is_extrapolated_to_all_pulses(overlap, profiles):
    ramp = 0.4 - math.tau * 2.25 * torch.arange(64) / 64
    estimate = overlap.estimate_doppler_ramp(profiles * torch.exp(1j * ramp))
    assert wrap_phase(estimate - ramp).abs().max() < 1e-3
