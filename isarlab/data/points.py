"""The 2D-ADN paper's scenes: point scatterers at random positions."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from isarlab.data.interval import Interval, NumberOrInterval
from isarlab.data.module import SceneDataModule
from isarlab.data.scene import Scene, Size, make_complete_aperture, make_labeled_scene, parse_size
from isarlab.errors import require_flag
from isarlab.signal.phasors import make_phasor


@dataclass(eq=False, kw_only=True)
class PointsDataModule(SceneDataModule):
    """Scatterers with complex Gaussian amplitudes, scaled so that the largest magnitude is 1.

    Attributes:
        size: of each echo, a number or [frequencies, pulses].
        density: scatterers per resolution cell; a number or [low, high].
        on_grid: whether the scatterers lie on pixel centers.
    """

    size: Size = 128
    density: NumberOrInterval = 0.009
    on_grid: bool = True
    one_mask: bool = True
    train_scenes: int | None = 20
    test_scenes: int | None = 20

    def prepare_scenes(self) -> None:
        require_flag("on_grid", self.on_grid)
        self.shape = parse_size(self.size)
        self.density_interval = Interval.from_setting(
            "density", self.density, maximum=1, exclude_minimum=True
        )

    def make_scene(self, split: str, index: int, rng: np.random.Generator) -> Scene:
        density = self.density_interval.draw_log_uniform(rng)
        return draw_point_scene(self.shape, density, self.on_grid, self.oversample, rng)


def draw_point_scene(
    shape: tuple[int, int], density: float, on_grid: bool, oversample: int, rng: np.random.Generator
) -> Scene:
    """Return a scene of `shape` (frequencies, pulses), with at least one scatterer.

    The other arguments are the fields of `PointsDataModule`.
    """
    frequency_count, pulse_count = shape
    scatterer_count = max(1, round(density * frequency_count * pulse_count))
    amplitudes = torch.view_as_complex(torch.from_numpy(rng.standard_normal((scatterer_count, 2))))
    amplitudes /= amplitudes.abs().max()
    if on_grid:
        aperture = make_complete_aperture(shape, oversample)
        label = torch.zeros(aperture.image_shape, dtype=torch.complex64)
        pixels = rng.choice(label.numel(), scatterer_count, replace=False)
        label.view(-1)[pixels] = amplitudes.to(torch.complex64)
        return Scene(aperture.forward(label[None])[0], label)
    # As fractions of the image's extent, which equal cycles per sample.
    positions = torch.from_numpy(rng.uniform(-0.5, 0.5, (scatterer_count, 2)))
    frequency_index, pulse_index = (torch.arange(n)[:, None] - n // 2 for n in shape)
    range_tones = make_phasor(-math.tau * frequency_index * positions[:, 0])
    doppler_tones = make_phasor(math.tau * pulse_index * positions[:, 1])
    echo = (range_tones * amplitudes) @ doppler_tones.T
    echo = echo.to(torch.complex64) / (frequency_count * pulse_count) ** 0.5
    return make_labeled_scene(echo, positions * torch.tensor(shape), amplitudes, oversample)
