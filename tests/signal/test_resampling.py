import pytest
import torch

from isarlab.signal.resampling import resample_full_band, resample_mask, resample_matrix


def test_resampling_interpolates_a_tone_between_samples():
    def sample_tone(rows, columns):
        return torch.exp(1j * (1.3 * rows - 2.1 * columns))

    rows, columns = 10 + 20 * torch.rand(2, 30, 30)
    indices = torch.arange(40.0)
    actual = resample_matrix(sample_tone(indices[:, None], indices), rows, columns)
    torch.testing.assert_close(actual, sample_tone(rows, columns), atol=0.01, rtol=0)


@pytest.mark.parametrize("cycles", [0.05, 0.3, 0.47])
def test_a_tone_at_the_edge_of_the_spectrum_is_not_attenuated(cycles):
    def sample_tone(rows, columns):
        return torch.exp(2j * torch.pi * cycles * (rows - columns))

    indices, (rows, columns) = torch.arange(150.0), 64 + 20 * torch.rand(2, 150, 30)
    values = sample_tone(indices[:, None], indices)
    for row_indices, expected_rows in ((rows, rows), (None, indices[:, None])):
        actual = resample_full_band(values, row_indices, columns)
        torch.testing.assert_close(actual, sample_tone(expected_rows, columns), atol=0.01, rtol=0)


@pytest.mark.parametrize("cycles", [0, 0.1, -0.3])
def test_a_polar_grid_is_interpolated_up_to_the_ends_without_ringing(cycles):
    def sample_tone(rows, columns):
        return torch.exp(2j * torch.pi * cycles * (rows - columns))

    indices = torch.arange(100.0)
    rows, columns = torch.broadcast_tensors(indices[:, None] - 0.5, indices + 0.5)
    actual = resample_full_band(sample_tone(indices[:, None], indices), rows, columns)
    torch.testing.assert_close(actual, sample_tone(rows, columns), atol=0.05, rtol=0)


def test_shared_columns_equal_per_row_columns():
    values, columns = torch.randn(5, 30, dtype=torch.complex64), 50 * torch.rand(40) - 10
    expected = resample_matrix(values, None, columns.expand(5, 40))
    torch.testing.assert_close(resample_matrix(values, None, columns), expected)


def test_a_mask_takes_the_nearest_element_and_is_false_outside():
    mask, columns = torch.tensor([[True, False, True]]), torch.tensor([-0.6, -0.4, 0.6, 2.4, 2.6])
    assert resample_mask(mask, None, columns).tolist() == [[False, True, False, True, False]]
