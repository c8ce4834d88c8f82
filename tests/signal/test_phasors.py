import math

import pytest
import torch

from isarlab.signal import phasors


def test_a_phasor_takes_radians():
    actual = phasors.make_phasor(torch.tensor([0, math.pi / 2, -math.pi]))
    torch.testing.assert_close(actual, torch.tensor([1, 1j, -1]))


def test_a_large_phase_in_cycles_keeps_the_fractional_part():
    cycles = torch.tensor([1e9 + 0.25, -1e9 - 0.5], dtype=torch.float64)
    expected = torch.tensor([math.pi / 2, -math.pi])
    torch.testing.assert_close(phasors.convert_cycles_to_radians(cycles), expected)


def test_wrapping_removes_whole_cycles():
    actual = phasors.wrap_phase(torch.tensor([1 + math.tau, -3 - 2 * math.tau]))
    torch.testing.assert_close(actual, torch.tensor([1.0, -3.0]))


@pytest.mark.parametrize("count", [1, 2, 17, 256])
@pytest.mark.parametrize("axis", [-1, -2])
def test_tones_equal_the_complex_exponential(count, axis):
    frequencies = torch.randn(3, 4, dtype=torch.float64)
    expected = torch.exp(1j * math.tau * frequencies[..., None] * torch.arange(count))
    actual = phasors.make_tones(frequencies, count, axis)
    torch.testing.assert_close(actual, expected.movedim(-1, axis))


def test_phase_removal_applies_to_every_row_of_an_item():
    phase = torch.randn(2, 5)
    echo = torch.exp(1j * phase)[:, None].expand(2, 3, 5)
    torch.testing.assert_close(phasors.remove_phase(echo, phase), torch.ones_like(echo))


def test_a_linear_phase_is_fitted_across_gaps():
    phase = 0.7 + math.tau * torch.tensor([[5.25], [-11.5]]) * torch.arange(32) / 32
    ramp = phasors.fit_phase_ramp(torch.exp(1j * phase) * (torch.rand(32) < 0.6), oversample=4)
    assert phasors.wrap_phase(ramp - phase).abs().max() < 1e-4


def test_a_quadratic_trend_is_fitted_to_the_received_pulses_only():
    times, received = torch.linspace(-1, 1, 40), torch.arange(40) % 3 > 0
    parabola = torch.where(received, 2 - times + 3 * times**2, 100)[None]
    assert phasors.remove_quadratic_trend(parabola, received).abs().max() < 1e-5
    # The Legendre polynomial of degree 3 is nearly orthogonal to every parabola.
    cubic = (2.5 * times**3 - 1.5 * times) * received
    residual = phasors.remove_quadratic_trend(parabola + cubic, received)
    assert (residual - cubic).abs().max() < 0.05
