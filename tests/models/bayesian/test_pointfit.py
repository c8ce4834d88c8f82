"""Sub-cell point fits against images that are computed from the echo of known points."""

import math

import pytest
import torch

from isarlab.models.bayesian import pointfit
from isarlab.signal.fourier import compress_doppler, compress_range, interpolate_image

SHAPE, NOISE_STD = (24, 32), 1e-3
STD = torch.full(SHAPE, NOISE_STD)


def simulate_image(positions, values):
    """For (range, Doppler) positions in pixels. A point on a pixel has its value there."""
    offsets = torch.tensor(positions).double() - torch.tensor(SHAPE) // 2
    range_tones, doppler_tones = (
        torch.exp(sign * 1j * math.tau * offsets[:, axis, None] * torch.arange(size) / size)
        for axis, (sign, size) in enumerate(zip((-1, 1), SHAPE, strict=True))
    )
    echo = range_tones.T * torch.tensor(values) @ doppler_tones / math.prod(SHAPE) ** 0.5
    image = compress_doppler(compress_range(echo)).cfloat()
    return image + NOISE_STD * torch.randn_like(image)


@pytest.mark.parametrize(
    ("positions", "values"),
    [
        ([[10.3, 20.6]], [2j]),
        ([[0.2, 30.9]], [1]),
        ([[10.1, 20.2], [10.2, 20.9]], [1, -0.7j]),
        ([[10.1, 20.2], [10.8, 20.1]], [1, 0.8]),
    ],
    ids=["point", "point at the edge", "pair in Doppler", "pair in range"],
)
def test_points_are_found_with_their_positions_and_values(positions, values):
    actual_positions, actual_values = pointfit._find_points(simulate_image(positions, values), STD)
    order = actual_values.abs().argsort(descending=True)
    assert actual_values[order].tolist() == pytest.approx(values, abs=0.02)
    torch.testing.assert_close(
        actual_positions[order], torch.tensor(positions).double(), atol=0.01, rtol=0
    )


def test_a_point_is_drawn_as_one_pixel_of_the_fine_grid():
    image, std = pointfit.sharpen(simulate_image([[10.25, 20.5]], [2j])[None], STD[None], 4)
    assert image.shape == std.shape == (1, 96, 128)
    assert complex(image[0, 41, 82]) == pytest.approx(2j, abs=0.01)
    assert (image.abs() > 10 * NOISE_STD).count_nonzero() == 1


@pytest.mark.parametrize("speckle_std", [0, 1])
def test_noise_and_speckle_are_only_interpolated(speckle_std):
    image = (NOISE_STD + speckle_std) * torch.randn(1, *SHAPE, dtype=torch.complex64)
    torch.testing.assert_close(
        pointfit.sharpen(image, STD[None], 2)[0], interpolate_image(image, 2)
    )
