import pytest
import torch

from isarlab.scatterers.fit import Fit, synthesize_echo
from isarlab.scatterers.model import MOTION_COUNT, Centers
from isarlab.scatterers.samples import Grid

CELL_COUNT, PULSE_COUNT = 32, 64


@pytest.fixture
def make_centers():
    """Motionless centers from (R, D) positions, amplitudes and {(index, column): value} attributes.

    The listed attributes are free, also where their value is 0.
    """

    def create_centers(positions, amplitudes=1, attributes=None):
        motion = torch.zeros(MOTION_COUNT, dtype=torch.float64)
        centers = Centers.from_positions(torch.tensor(positions).view(-1, 2), motion)
        for index, value in (attributes or {}).items():
            centers.parameters[index], centers.is_free[index] = value, True
        amplitudes = torch.tensor(amplitudes, dtype=torch.complex128).expand(len(centers))
        return centers.replace_amplitudes(amplitudes)

    return create_centers


@pytest.fixture
def simulate_fit():
    """The fit of `centers` to their own echo in white noise of `noise_power` per sample."""

    def create_fit(centers, noise_power, is_received=None):
        indices = torch.arange(PULSE_COUNT)
        indices = indices if is_received is None else indices[is_received]
        mask, gains = torch.ones(len(indices), CELL_COUNT, dtype=torch.bool), torch.ones(CELL_COUNT)
        grid = Grid(mask, indices, PULSE_COUNT, gains, gains, torch.ones(len(indices)))
        noise = noise_power**0.5 * torch.randn(mask.shape, dtype=torch.complex64)
        return Fit(synthesize_echo(centers, grid) + noise, grid, centers)

    return create_fit
