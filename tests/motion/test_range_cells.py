import math

import pytest
import torch

from isarlab.motion.range_cells import count_search_cells, find_strongest_cells
from isarlab.signal.fourier import compress_range


def test_a_weak_scatterer_is_preferred_to_stronger_sidelobes():
    frequencies, times = torch.arange(64)[:, None] / 64, torch.arange(32) / 32
    spectrum = sum(
        amplitude * torch.exp(1j * math.tau * (doppler_cell * times - range_cell * frequencies))
        for amplitude, range_cell, doppler_cell in [(1, 0.5, 3), (0.05, 20, -7)]
    )
    cells = find_strongest_cells(compress_range(spectrum), 8).tolist()
    assert set(cells[:2]) == {32, 33}
    assert 52 in cells and 36 not in cells


@pytest.mark.parametrize(
    ("shape", "expected"), [((256, 256), 96), ((128, 8192), 48), ((16, 32768), 12)]
)
def test_a_large_recording_is_searched_in_fewer_cells(shape, expected):
    assert count_search_cells(torch.zeros(()).expand(shape), 96) == expected
