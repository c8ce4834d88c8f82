"""Simulation of a turntable scene from a cloud of surface points."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from isarlab.data.interval import Interval, NumberOrInterval
from isarlab.data.scene import Scene, make_labeled_scene
from isarlab.errors import require_flag, require_number
from isarlab.fast.turntable import FastTurntable
from isarlab.physics.noise import add_noise
from isarlab.physics.radar import Radar
from isarlab.signal.fourier import transform_to_spectrum
from isarlab.signal.phasors import make_phasor
from isarlab.signal.windows import make_window
from isarlab.simulation.airframes import PointCloud
from isarlab.simulation.speckle import draw_speckled_image
from isarlab.simulation.turntable import REFERENCE_SIDE_LENGTH, Turntable

CLOUD_POINT_COUNT = 2048
"""Surface points to which each shape is resampled, before `density` selects the scatterers."""
AXIS_ORDERS = {"x": [1, 2, 0], "y": [2, 0, 1], "z": [0, 1, 2]}
"""For each vertical axis, the column order that makes it z. The orders are cyclic permutations,
which never mirror a shape."""
# Groups of neighboring scatterers that have a common amplitude factor.
_CLUSTER_COUNT = 12
# Cosine terms in the slow fluctuation of an amplitude, or of the phase, over the aperture.
_DRIFT_HARMONIC_COUNT = 6
# The Hamming window's cosine coefficient divided by its constant term.
_HAMMING_DEPTH = 0.46 / 0.54


def make_turntable(
    carrier_hz: float = Turntable.radar.carrier_hz,
    bandwidth_hz: float = Turntable.radar.bandwidth_hz,
    prf_hz: float = Turntable().prf_hz,
    pulse_width_s: float = Turntable.pulse_width_s,
    distance_m: float = Turntable.distance_m,
) -> Turntable:
    """Validate the keys of `data.radar`, and return a turntable of the default shape."""
    radar = Radar(carrier_hz, bandwidth_hz, prf_hz)
    require_number("bandwidth_hz", bandwidth_hz, maximum=2 * carrier_hz)
    require_number("pulse_width_s", pulse_width_s, exclude_minimum=True)
    require_number("distance_m", distance_m, exclude_minimum=True)
    return FastTurntable(radar, pulse_width_s, distance_m=distance_m)


class TargetSimulator:
    """Draws scenes from shapes. The defaults are the ADnDEQ paper's simulation.

    The keywords are the keys of `data.target`, which docs/data.md describes. The order of the
    random draws defines the scene of each seed, so a change to it changes every data set.
    """

    def __init__(
        self,
        density: NumberOrInterval = 0.07,
        complex_amplitudes: bool = False,
        length_m: NumberOrInterval = (20, 60),
        heading_deg: NumberOrInterval = (0, 360),
        elevation_deg: float = 30,
        attitude_deg: float = 5,
        rotation_rad_s: NumberOrInterval = 0.02,
        spread_db: NumberOrInterval = 0,
        flicker: NumberOrInterval = 0,
        diffuse: NumberOrInterval = 0,
        defocus_rad: NumberOrInterval = 0,
        windowed_share: float = 0,
        baseband_share: float = 0,
        speckled_share: float = 0,
    ) -> None:
        require_flag("complex_amplitudes", complex_amplitudes)
        require_number("elevation_deg", elevation_deg, maximum=90)
        require_number("attitude_deg", attitude_deg, maximum=180)
        require_number("windowed_share", windowed_share, maximum=1)
        require_number("baseband_share", baseband_share, maximum=1)
        require_number("speckled_share", speckled_share, maximum=1)
        parse = Interval.from_setting
        self.density = parse("density", density, maximum=1, exclude_minimum=True)
        self.heading_deg = parse("heading_deg", heading_deg, minimum=-360, maximum=360)
        self.length_m = parse("length_m", length_m, exclude_minimum=True)
        self.rotation_rad_s = parse("rotation_rad_s", rotation_rad_s, exclude_minimum=True)
        self.spread_db = parse("spread_db", spread_db, maximum=40)
        self.flicker = parse("flicker", flicker)
        self.diffuse = parse("diffuse", diffuse)
        self.defocus_rad = parse("defocus_rad", defocus_rad)
        self.complex_amplitudes = complex_amplitudes
        self.elevation_deg = elevation_deg
        self.attitude_deg = attitude_deg
        self.window_probability = windowed_share
        self.baseband_probability = baseband_share
        self.speckle_probability = speckled_share

    def draw_scene(
        self,
        cloud: PointCloud,
        turntable: Turntable,
        oversample: int,
        rng: np.random.Generator,
        length_scale: float = 1,
    ) -> Scene:
        """Draw a shape's scatterers, length, orientation and rotation rate, and simulate it.

        Args:
            cloud: (points, 3) with +z up, in any unit and with any origin.
            turntable: supplies the radar and the echo's shape.
            oversample: the label's pixels per resolution cell, along each axis.
            length_scale: multiplies the length that is drawn from `length_m`.
        """
        turntable = self.draw_rotation_rate(turntable, rng)
        is_scatterer = rng.random(len(cloud)) < self.density.draw_log_uniform(rng)
        fallback_index = rng.integers(len(cloud))
        if not is_scatterer.any():
            is_scatterer[fallback_index] = True
        # On a smaller grid the target shrinks with the image, so that it does not wrap around.
        grid_scale = min(1, min(turntable.shape) / REFERENCE_SIDE_LENGTH)
        length_m = length_scale * self.length_m.draw_uniform(rng) * grid_scale
        low, high = cloud.min(axis=0), cloud.max(axis=0)
        unit_cloud = (cloud - (low + high) / 2) / (high - low).max()
        points = self.draw_orientation(rng).apply(unit_cloud)[is_scatterer]
        amplitudes = self._draw_amplitudes(points, rng)
        return self.simulate_scene(points * length_m, amplitudes, turntable, oversample, rng)

    def draw_rotation_rate(self, turntable: Turntable, rng: np.random.Generator) -> Turntable:
        """Return a copy of `turntable` whose rate is drawn from `rotation_rad_s`.

        The rate is scaled inversely with the pulse count, so that the total angle, and therefore
        the size of a cross-range cell, does not depend on that count.
        """
        rate = self.rotation_rad_s.draw_uniform(rng) * REFERENCE_SIDE_LENGTH / turntable.shape[1]
        return replace(turntable, rotation_rad_s=rate)

    def draw_orientation(self, rng: np.random.Generator) -> Rotation:
        """Return the rotation from body to turntable axes: attitude, heading, then elevation."""
        attitude_deg = rng.uniform(-1, 1, 3) * self.attitude_deg
        attitude = Rotation.from_euler("xyz", attitude_deg, degrees=True)
        view_deg = [self.heading_deg.draw_uniform(rng), rng.uniform(-1, 1) * self.elevation_deg]
        return Rotation.from_euler("zx", view_deg, degrees=True) * attitude

    def simulate_scene(
        self,
        positions_m: PointCloud,
        amplitudes: np.ndarray,
        turntable: Turntable,
        oversample: int,
        rng: np.random.Generator,
    ) -> Scene:
        """Simulate and label scatterers, with random fluctuation, speckle and receiver effects.

        Args:
            positions_m: (scatterers, 3), in the turntable's axes.
            amplitudes: complex, (scatterers,).
            oversample: the label's pixels per resolution cell, along each axis.
        """
        positions, shape = torch.from_numpy(positions_m), turntable.shape
        frequency_count, pulse_count = shape
        cell_offsets = turntable.compute_cell_offsets(positions)
        if self.speckle_probability and rng.random() < self.speckle_probability:
            image = draw_speckled_image(cell_offsets, torch.from_numpy(amplitudes), shape, rng)
            echo = transform_to_spectrum(image)
            center_samples = torch.zeros(len(cell_offsets))
        else:
            history = self._draw_amplitude_history(amplitudes, pulse_count, rng)
            echo = turntable.simulate_echo(positions, history)
            center_samples = history[pulse_count // 2] * turntable.compute_center_sample(positions)
        if rng.random() < self.window_probability:
            echo = echo * _draw_range_window(frequency_count, rng)[:, None]
        if rng.random() < self.baseband_probability:
            # Some receivers store the carrier first, which negates every other range cell.
            echo = torch.fft.ifftshift(echo, dim=0)
        return make_labeled_scene(echo, cell_offsets, center_samples, oversample)

    def _draw_amplitudes(self, points: PointCloud, rng: np.random.Generator) -> np.ndarray:
        """Return a complex amplitude for each point: |N(0, 1)| times a log-normal factor."""
        count = len(points)
        amplitudes = np.abs(rng.standard_normal(count)).astype(complex)
        if self.complex_amplitudes:
            amplitudes *= np.exp(2j * np.pi * rng.random(count))
        # Half of the log-normal variance is common to neighbors, as on an engine or a cockpit.
        centers = points[rng.integers(count, size=_CLUSTER_COUNT)]
        cluster_index = np.square(points[:, None] - centers).sum(axis=2).argmin(axis=1)
        cluster_level = rng.standard_normal(_CLUSTER_COUNT)[cluster_index]
        level = (cluster_level + rng.standard_normal(count)) / 2**0.5
        return np.asarray(amplitudes * 10 ** (self.spread_db.draw_uniform(rng) * level / 20))

    def _draw_amplitude_history(
        self, amplitudes: np.ndarray, pulse_count: int, rng: np.random.Generator
    ) -> Tensor:
        """Return (pulses, scatterers) amplitudes, under `flicker`, `diffuse` and `defocus_rad`."""
        orders = torch.arange(1, _DRIFT_HARMONIC_COUNT + 1)
        basis = torch.cos(torch.pi * torch.linspace(0, 1, pulse_count).outer(orders)) / orders
        basis /= basis.square().sum(dim=1).mean().sqrt()
        # Column 0 is the common phase; the others are each scatterer's real and imaginary parts.
        weights = rng.standard_normal((len(orders), 2 * len(amplitudes) + 1), dtype=np.float32)
        drift = basis @ torch.from_numpy(weights)
        flicker = self.flicker.draw_uniform(rng)
        fluctuation = torch.complex(drift[:, 1::2], drift[:, 2::2]) * flicker / 2**0.5
        if diffuse := self.diffuse.draw_uniform(rng):
            fluctuation = add_noise(fluctuation, diffuse**2, rng)
        defocus = make_phasor(self.defocus_rad.draw_uniform(rng) * drift[:, :1])
        return (1 + fluctuation) * defocus * torch.from_numpy(amplitudes).to(torch.complex64)


def _draw_range_window(frequency_count: int, rng: np.random.Generator) -> Tensor:
    """Return a raised-cosine window with a mean of 1, between a rectangular and a Hamming one."""
    depth = rng.uniform(0, _HAMMING_DEPTH)
    # The odd samples of a window twice as long lie at the centers of the frequency bins.
    hann = make_window("hann", 2 * frequency_count)[1::2]
    return 1 - depth + 2 * depth * hann
