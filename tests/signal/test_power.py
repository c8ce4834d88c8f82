import torch

from isarlab.signal.power import compute_contrast, compute_energy, compute_power


def test_power_and_energy_of_a_conjugate_view():
    values = torch.tensor([[3 + 4j, 1j], [0, -2]]).conj()
    assert compute_power(values).tolist() == [[25, 1], [0, 4]]
    torch.testing.assert_close(compute_energy(values), torch.tensor([26.0, 4.0]))


def test_contrast_of_a_constant_a_single_pixel_and_zeros():
    images = torch.zeros(3, 4, 8, dtype=torch.complex64)
    images[0] = 2j
    images[1, 0, 0] = 5
    expected = torch.tensor([1, 32, torch.nan])
    torch.testing.assert_close(compute_contrast(images), expected, equal_nan=True)
