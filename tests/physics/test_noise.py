import numpy as np
import pytest
import torch

from isarlab.physics.noise import add_noise, add_phase_errors, compute_noise_power


def test_noise_has_the_stated_snr():
    echo = torch.full((256, 256), 3 + 0j)
    noise = add_noise(echo, compute_noise_power(echo, 10), np.random.default_rng(0)) - echo
    assert float(noise.abs().square().mean()) == pytest.approx(0.9, rel=0.02)


def test_phase_errors_are_constant_per_pulse_and_within_the_half_width():
    phase = add_phase_errors(torch.ones(3, 500) + 0j, 0.5, np.random.default_rng(0)).angle()
    assert (phase == phase[0]).all()
    assert 0.49 < phase.abs().max() <= 0.5
