import math

import torch

from isarlab import Aperture, load_model
from isarlab.motion.autofocus.alternating import estimate_phase_by_alternation, fit_phase_to_image


def test_the_phase_step_is_exact_for_the_true_image():
    aperture = Aperture(torch.ones(1, 1, 1, dtype=torch.bool), (24, 24), "frequency")
    image, phase = torch.randn(1, 24, 24, dtype=torch.complex64), torch.rand(1, 24) * 6 - 3
    estimate = fit_phase_to_image(image, aperture.forward(image) * torch.exp(1j * phase), aperture)
    torch.testing.assert_close(estimate, phase, atol=1e-4, rtol=0)


def test_each_item_of_a_batch_gets_a_separate_phase(measure_phase_error):
    aperture = Aperture(torch.rand(2, 1, 48) < 0.7, (32, 48))
    image = torch.randn(2, 32, 48, dtype=torch.complex64) * (torch.rand(2, 32, 48) < 0.02)
    phases = math.tau * torch.rand(2, 48)
    echo = aperture.forward(image) * torch.exp(1j * phases[:, None])
    estimates = estimate_phase_by_alternation(load_model("fista"), echo, aperture)
    for estimate, phase, received in zip(estimates, phases, aperture.received_pulses, strict=True):
        assert measure_phase_error(estimate, phase, received) < 0.05
