import math

import pytest
import torch

from isarlab import Aperture, Batch, Estimate
from isarlab.training.alignment import (
    ALIGNED,
    MAGNITUDE_ALIGNED,
    PLAIN,
    align_estimate,
    align_image,
)


def shift_doppler(image, pixels):
    pulses = torch.fft.ifft(torch.fft.ifftshift(image, dim=-1))
    ramp = torch.exp(1j * math.tau * pixels * torch.arange(image.shape[-1]) / image.shape[-1])
    return torch.fft.fftshift(torch.fft.fft(pulses * ramp), dim=-1)


@pytest.mark.parametrize("pixels", [0, 3, -4.25])
def test_alignment_removes_a_constant_phase_and_a_fractional_shift(pixels):
    label = torch.randn(2, 6, 21, dtype=torch.complex64)
    image = 1j * shift_doppler(label, pixels)
    torch.testing.assert_close(align_image(image, label, ALIGNED), label, atol=1e-4, rtol=0)
    assert align_image(image, label, PLAIN) is image


def test_magnitude_alignment_finds_each_images_integer_shift():
    label = torch.randn(2, 6, 21, dtype=torch.complex64)
    image = torch.stack([label[0].roll(5, 1), label[1].roll(-2, 1)]).abs() + 0j
    torch.testing.assert_close(align_image(image, label, MAGNITUDE_ALIGNED).abs(), label.abs())


def test_an_integer_shift_rolls_the_error_bars():
    label, std = torch.randn(1, 6, 21, dtype=torch.complex64), 0.1 + torch.rand(1, 6, 21)
    aperture = Aperture(torch.ones(1, 1, 1, dtype=torch.bool), (6, 21))
    estimate = Estimate(label.roll(4, 2), std=std.roll(4, 2))
    aligned, _ = align_estimate(estimate, Batch(aperture.forward(label), aperture, label))
    torch.testing.assert_close(aligned.std, std)
