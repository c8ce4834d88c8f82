import torch

from isarlab.physics.gaps import GapStructure
from isarlab.scatterers.grating_lobes import resolve_grating_lobes
from isarlab.scatterers.model import DOPPLER

# Bursts with a period of 16 of the 64 pulses have grating lobes every 4 Doppler cells.
IS_RECEIVED = torch.arange(64) % 16 < 4
GAPS = GapStructure.from_mask(IS_RECEIVED[None])
NOISE_POWER = 0.01


def test_grating_lobes_are_replaced_by_their_centers(make_centers, simulate_fit):
    truth = make_centers([[2.0, -10.5], [2.0, 3.2], [-6.0, 1.0]], [0.8j, 1, 1])
    lobes = make_centers([[2.0, -14.5], [2.0, -6.5], [2.0, -0.8], [2.0, 7.2], [-6.0, 1.0]])
    fit = simulate_fit(truth, NOISE_POWER, IS_RECEIVED).replace_centers(lobes).refit_amplitudes(0)
    centers = resolve_grating_lobes(fit, GAPS, NOISE_POWER).centers
    actual, expected = (c.parameters[c.parameters[:, DOPPLER].argsort()] for c in (centers, truth))
    torch.testing.assert_close(actual, expected, atol=0.03, rtol=0)


def test_true_centers_are_left_unchanged(make_centers, simulate_fit):
    truth = make_centers([[2.0, -10.5], [2.0, 3.2], [2.3, 12.0]], [0.8j, 1, 0.5])
    fit = simulate_fit(truth, NOISE_POWER, IS_RECEIVED)
    assert resolve_grating_lobes(fit, GAPS, NOISE_POWER) is fit
