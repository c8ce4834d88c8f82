import math

import torch

from isarlab.motion.autofocus.entropy import estimate_phase_by_entropy
from isarlab.motion.focus_metric import compute_sharpness
from isarlab.signal.fourier import compress_doppler, compress_range
from isarlab.signal.phasors import remove_phase

RECEIVED = torch.ones(64, dtype=torch.bool)


def test_each_early_iteration_lowers_the_entropy(point_spectrum):
    profiles = compress_range(point_spectrum) * torch.exp(1j * torch.randn(64))
    phases = [estimate_phase_by_entropy(profiles, RECEIVED, count) for count in range(3)]
    images = compress_doppler(remove_phase(profiles, torch.stack(phases)))
    assert (compute_sharpness(images).diff() > 0).all()


def test_a_random_phase_is_recovered(point_spectrum, measure_phase_error):
    phase = math.tau * torch.rand(64)
    profiles = compress_range(point_spectrum) * torch.exp(1j * phase)
    assert measure_phase_error(estimate_phase_by_entropy(profiles, RECEIVED), phase, RECEIVED) < 0.2


def test_missing_pulses_keep_a_phase_of_zero(point_spectrum):
    received = torch.rand(64) < 0.5
    estimate = estimate_phase_by_entropy(compress_range(point_spectrum) * received, received, 5)
    assert not estimate[~received].any()
