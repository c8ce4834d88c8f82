import pytest
import torch

from isarlab.signal.peaks import compute_circular_centroid, interpolate_peak, wrap_offsets


def test_the_vertex_of_a_parabola_is_exact():
    vertices = torch.tensor([-0.5, -0.2, 0, 0.4, 0.9])
    samples = [7 - 3 * (offset - vertices).square() for offset in (-1, 0, 1)]
    torch.testing.assert_close(interpolate_peak(*samples), vertices)


@pytest.mark.parametrize(
    ("samples", "expected"), [((2.0, 2.0, 2.0), 0), ((0.0, 1.0, 2.0), 1), ((5.0, 1.0, 0.0), -1)]
)
def test_samples_without_a_maximum_give_a_bounded_offset(samples, expected):
    assert interpolate_peak(*torch.tensor(samples)) == expected


@pytest.mark.parametrize("length", [16, 15])
@pytest.mark.parametrize("shift", [0, 3, -7, 7])
def test_the_centroid_wraps_around_the_ends(length, shift):
    weights = ((torch.arange(length) - length // 2).abs() <= 2).float().roll(shift)
    assert float(compute_circular_centroid(weights)) == pytest.approx(shift, abs=1e-5)


def test_offsets_wrap_to_within_half_a_period():
    offsets = torch.tensor([-9.0, -4.0, 0.5, 4.0, 7.0])
    assert wrap_offsets(offsets, 8).tolist() == [-1, -4, 0.5, -4, -1]
