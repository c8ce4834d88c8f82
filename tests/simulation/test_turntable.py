import numpy as np
import pytest
import torch

from isarlab.data.scene import make_labeled_scene
from isarlab.fast.turntable import FastTurntable
from isarlab.physics.radar import LIGHT_SPEED
from isarlab.simulation.turntable import Turntable


@pytest.mark.parametrize("oversample", [1, 2])
@pytest.mark.parametrize("shape", [(256, 256), (65, 127)])
@pytest.mark.parametrize("cell", [(0, 0), (5, -3), (-7, 4)])
def test_a_scatterer_peaks_in_the_expected_pixel(shape, cell, oversample):
    turntable = Turntable(shape=shape, rotation_rad_s=0.02 * 256 / shape[1])
    meters = [cell[1] * turntable.cross_range_cell_m, cell[0] * turntable.radar.range_cell_m, 0]
    position = torch.tensor([meters], dtype=torch.float64)
    echo = turntable.simulate_echo(position, torch.tensor([2.0]))
    image = make_labeled_scene(
        echo,
        turntable.compute_cell_offsets(position),
        2 * turntable.compute_center_sample(position),
        oversample,
    ).label.abs()
    expected = tuple(n * oversample // 2 + c * oversample for n, c in zip(shape, cell, strict=True))
    assert np.unravel_index(int(image.argmax()), image.shape) == expected
    assert float(image.max()) == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize("turntable_class", [Turntable, FastTurntable])
def test_the_echo_equals_the_direct_sum_over_exact_distances(turntable_class):
    rng = np.random.default_rng(0)
    positions, amplitudes = rng.uniform(-30, 30, (5, 3)), rng.normal(size=5)
    frequency = 9e9 + (np.arange(50)[:, None] - 25) * 400e6 / 50
    angle = 0.02 * (np.arange(31) - 15) / 100
    # In the target's frame, the radar moves.
    radar = 5000 * np.stack([np.sin(angle), -np.cos(angle), 0 * angle], axis=1)
    expected = 0
    for position, amplitude in zip(positions, amplitudes, strict=True):
        delay = 2 * (np.linalg.norm(position - radar, axis=1) - 5000) / LIGHT_SPEED
        cycles = -frequency * delay + 400e6 / 25.6e-6 * delay**2 / 2
        expected += amplitude * np.exp(2j * np.pi * cycles) / np.sqrt(50 * 31)
    echo = turntable_class(shape=(50, 31)).simulate_echo(
        torch.tensor(positions), torch.tensor(amplitudes)
    )
    np.testing.assert_allclose(echo, expected, atol=1e-5)
