import math

import pytest
import torch

from isarlab.motion.quadratic_phase import (
    QuadraticPhase,
    estimate_reference_phase,
    fit_quadratic_phase,
)

TIMES = torch.linspace(-1, 1, 128)
RANGE_OFFSETS = torch.arange(-16.0, 16)


def simulate_profiles(warp=0.0, common_rad=0.0, per_cell_rad=0.0):
    """(32, 128) profiles that follow the model exactly, with one scatterer in each of 21 cells."""
    dopplers = 20 * torch.rand(32, 1) - 10
    rates = common_rad + per_cell_rad * RANGE_OFFSETS[:, None]
    phase = math.tau * (dopplers * (TIMES + warp * TIMES**2) + torch.rand(32, 1)) + rates * TIMES**2
    return torch.exp(1j * phase) * (RANGE_OFFSETS.abs() <= 10)[:, None]


@pytest.mark.parametrize(
    ("warp", "common_rad", "per_cell_rad", "tolerance_rad"),
    [(0, 0, 0, 0.18), (0, 9, 0, 0.18), (0, -3, 1.2, 0.18), (0.2, 4, -0.5, 0.4)],
)
def test_the_coefficients_are_recovered(warp, common_rad, per_cell_rad, tolerance_rad):
    """The tolerance applies at the aperture's ends, at the RMS range offset and Doppler of 6."""
    fit = fit_quadratic_phase(simulate_profiles(warp, common_rad, per_cell_rad))
    assert fit.warp == pytest.approx(warp, abs=tolerance_rad / (6 * math.tau))
    assert fit.common_rad == pytest.approx(common_rad, abs=tolerance_rad)
    assert fit.per_cell_rad == pytest.approx(per_cell_rad, abs=tolerance_rad / 6)
    torch.testing.assert_close(fit.range_offsets, RANGE_OFFSETS, atol=0.01, rtol=0)


def test_the_warp_can_be_fixed_at_zero():
    assert fit_quadratic_phase(simulate_profiles(warp=0.1), warp=False).warp == 0


def test_the_pulse_indices_give_equal_angle_steps():
    indices = QuadraticPhase(0.3, 0, 0, RANGE_OFFSETS).compute_pulse_indices(128)
    times = 2 * indices / 127 - 1
    torch.testing.assert_close(times + 0.3 * (times**2 - 1), TIMES)


def test_removal_cancels_the_phase_of_each_range_cell():
    profiles = torch.exp(1j * (2 + 0.5 * RANGE_OFFSETS[:, None]) * TIMES**2)
    focused = QuadraticPhase(0, 2, 0.5, RANGE_OFFSETS).remove_from(profiles)
    torch.testing.assert_close(focused, torch.ones_like(focused))


@pytest.mark.parametrize(("common_rad", "expected_rad"), [(0.2, 0), (2, 2 - 0.33)])
def test_the_reference_phase_is_the_common_term_less_the_tolerance(common_rad, expected_rad):
    phase = estimate_reference_phase(simulate_profiles(common_rad=common_rad, per_cell_rad=0.1))
    torch.testing.assert_close(phase, expected_rad * TIMES**2, atol=0.05, rtol=0)
