import pytest
import torch

from isarlab import InputError, Radar
from isarlab.motion.polar_format import compute_polar_grid


def test_the_grid_is_rectangular_in_wavenumber():
    rows, columns = compute_polar_grid((32, 60), Radar(4e9, 1e9), 0.6)
    frequencies_hz = 4e9 + (rows.double() - 16) * 1e9 / 32
    angles_rad = (columns.double() - 30) * 0.01
    along, across = frequencies_hz * angles_rad.cos(), frequencies_hz * angles_rad.sin()
    assert along.diff(dim=0).numpy() == pytest.approx(1e9 / 32, rel=1e-4)
    assert across.diff(dim=1).numpy() == pytest.approx(4e9 * 0.01, rel=1e-4)
    assert rows.min() < 0.5 and rows.max() >= 31 and columns.min() < 0.5 and columns.max() >= 59
    torch.testing.assert_close(across, -across.flip(1), atol=1e4, rtol=0)


def test_a_grid_that_is_nearly_empty_is_rejected():
    with pytest.raises(InputError, match="polar grid"):
        compute_polar_grid((32, 60), Radar(1e10, 1e7), 2.0)
