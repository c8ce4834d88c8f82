import pytest
import torch

from isarlab.signal import fourier

SHAPES = [(6, 8), (7, 5)]


def draw_complex(*shape):
    return torch.randn(shape, dtype=torch.complex128)


def make_dft_matrix(sample_count, oversample, sign):
    """(cells, samples), with zero frequency at index cells // 2."""
    cell_count = oversample * sample_count
    frequencies = (torch.arange(cell_count).double() - cell_count // 2) / cell_count
    cycles = frequencies[:, None] * torch.arange(sample_count)
    return torch.exp(sign * 2j * torch.pi * cycles) / sample_count**0.5


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("oversample", [1, 2, 3])
def test_transforms_equal_their_dft_matrices(shape, oversample):
    along_range = make_dft_matrix(shape[0], oversample, 1)
    along_doppler = make_dft_matrix(shape[1], oversample, -1).T
    spectrum = draw_complex(2, *shape)
    image = draw_complex(2, shape[0] * oversample, shape[1] * oversample)
    for transform, values, expected in [
        (fourier.compress_range, spectrum, along_range @ spectrum),
        (fourier.compress_doppler, spectrum, spectrum @ along_doppler),
        (fourier.transform_to_image, spectrum, along_range @ spectrum @ along_doppler),
        (fourier.expand_range, image, along_range.mH @ image),
        (fourier.expand_doppler, image, image @ along_doppler.mH),
        (fourier.transform_to_spectrum, image, along_range.mH @ image @ along_doppler.mH),
    ]:
        torch.testing.assert_close(transform(values, oversample), expected)


@pytest.mark.parametrize("pulse_count", [8, 5])
def test_unshifted_pulses_are_the_true_pulses_times_a_tone(pulse_count):
    image = draw_complex(3, pulse_count)
    cycles = torch.arange(pulse_count).double() * (pulse_count // 2) / pulse_count
    samples = fourier.expand_doppler_unshifted(image)
    expected = fourier.expand_doppler(image) * torch.exp(2j * torch.pi * cycles)
    torch.testing.assert_close(samples, expected)
    torch.testing.assert_close(fourier.compress_doppler_unshifted(samples), image)


@pytest.mark.parametrize("pulse_count", [8, 5])
@pytest.mark.parametrize("fineness", [2, 3])
def test_fine_grid_is_the_oversampled_image_with_the_original_energy(pulse_count, fineness):
    image = draw_complex(3, pulse_count)
    fine = fourier.convert_to_fine_grid(image, fineness)
    torch.testing.assert_close(fine[:, ::fineness], image / fineness**0.5)
    torch.testing.assert_close(fourier.convert_from_fine_grid(fine, pulse_count), image)
    oversampled = fourier.compress_doppler(fourier.expand_doppler(image), fineness)
    shift = fineness * pulse_count // 2 - fineness * (pulse_count // 2)
    torch.testing.assert_close(fine.roll(shift, 1) * fineness**0.5, oversampled)


@pytest.mark.parametrize("shape", [(8, 8), (7, 9), (6, 5)])
@pytest.mark.parametrize("oversample", [2, 3])
def test_interpolation_keeps_the_values_and_the_center(shape, oversample):
    image = draw_complex(1, *shape)
    fine = fourier.interpolate_image(image, oversample)
    row, column = (n * oversample // 2 - n // 2 * oversample for n in shape)
    torch.testing.assert_close(fine[:, row::oversample, column::oversample], image)


def test_band_positions_in_rising_and_baseband_order():
    rising, baseband = fourier.compute_band_positions(5, torch.device("cpu"))
    torch.testing.assert_close(rising, torch.tensor([-0.4, -0.2, 0, 0.2, 0.4]))
    torch.testing.assert_close(baseband, torch.fft.fftfreq(5))
