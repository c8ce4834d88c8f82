import math

import pytest
import torch

from isarlab.motion.cross_validation import CrossValidation
from isarlab.motion.focus_metric import FALSE_ALARM_RATE
from isarlab.signal.fourier import compress_range
from isarlab.signal.phasors import remove_phase

THRESHOLD = -math.log(FALSE_ALARM_RATE)


def compute_log_ratio(profiles, received, phase, shift=None):
    validation = CrossValidation(profiles * received, received)
    return validation.compute_log_ratio(remove_phase(profiles * received, phase), phase, shift)


@pytest.fixture(params=[1, 0.6])
def received(request):
    return torch.rand(64) < request.param


def test_the_true_correction_is_accepted(point_spectrum, received):
    phase = 0.5 * torch.randn(64)
    profiles = compress_range(point_spectrum) * torch.exp(1j * phase)
    assert compute_log_ratio(profiles, received, phase) > THRESHOLD


def test_a_false_correction_of_a_focused_echo_is_rejected(point_spectrum, received):
    assert compute_log_ratio(compress_range(point_spectrum), received, 0.5 * torch.randn(64)) < 0


def test_no_correction_costs_half_a_nat_for_each_held_out_parameter(point_spectrum):
    received, zeros = torch.ones(64, dtype=torch.bool), torch.zeros(64)
    profiles = compress_range(point_spectrum)
    # Each of two splits holds out 16 pulses.
    assert compute_log_ratio(profiles, received, zeros) == pytest.approx(-16)
    assert compute_log_ratio(profiles, received, zeros, shift=zeros) == pytest.approx(-32)


def test_a_phase_that_is_fitted_to_noise_is_rejected(received):
    noise = torch.randn(48, 64, dtype=torch.complex64)
    assert compute_log_ratio(noise, received, noise[0].angle()) < THRESHOLD
