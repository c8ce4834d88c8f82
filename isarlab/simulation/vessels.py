"""Parametric ships and satellites as clouds of surface points, with +z up."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from isarlab.simulation.airframes import PointCloud


class _Box(NamedTuple):
    """An axis-aligned box. Both fields are (x, y, z)."""

    center: ArrayLike
    size: ArrayLike


def draw_ship(point_count: int, rng: np.random.Generator) -> PointCloud:
    """Return (point_count, 3) points on a hull one unit long, with deckhouses and masts.

    The ship has a random roll, so that the image shows part of its side view.
    """
    beam = rng.uniform(0.08, 0.18)
    boxes = [_Box((0, 0, 0), (1, beam, 0.05))]
    for _deckhouse in range(rng.integers(2, 6)):
        height = rng.uniform(0.03, 0.12)
        center = rng.uniform(-0.35, 0.3), 0, height / 2
        boxes.append(_Box(center, (rng.uniform(0.05, 0.2), beam, height)))
    for _mast in range(rng.integers(1, 4)):
        height = rng.uniform(0.12, 0.3)
        boxes.append(_Box((rng.uniform(-0.3, 0.3), 0, height / 2), (0.01, 0.01, height)))
    x, y, z = _draw_edge_points(boxes, point_count, rng).T
    # The forward quarter of the hull narrows to the bow.
    y = y * np.sqrt(np.minimum(1, (0.5 - x) / 0.25))
    roll = rng.uniform(0, np.pi / 2)
    return np.stack(
        [x, y * np.cos(roll) + z * np.sin(roll), z * np.cos(roll) - y * np.sin(roll)], 1
    )


def draw_satellite(point_count: int, rng: np.random.Generator) -> PointCloud:
    """Return (point_count, 3) points on a bus with booms, and solar panels that span one unit."""
    bus_size = rng.uniform(0.08, 0.3, 3)
    panel_count, panel_width = rng.integers(1, 5), rng.uniform(0.08, 0.25)
    panel_spacing = (0.5 - bus_size[1] / 2) / panel_count
    boxes = [_Box((0, 0, 0), bus_size)]
    for side in (-1, 1):
        for panel_index in range(panel_count):
            y = side * (bus_size[1] / 2 + (panel_index + 0.6) * panel_spacing)
            boxes.append(_Box((0, y, 0), (panel_width, 0.8 * panel_spacing, 0)))
    for _boom in range(rng.integers(1, 4)):
        boxes.append(_Box(rng.uniform(-1, 1, 3) * bus_size, (rng.uniform(0.05, 0.3), 0.01, 0.01)))
    return _draw_edge_points(boxes, point_count, rng)


def _draw_edge_points(boxes: list[_Box], point_count: int, rng: np.random.Generator) -> PointCloud:
    """Return points distributed uniformly along the edges, where flat-sided bodies scatter."""
    centers, sizes = np.asarray(boxes, dtype=float).transpose(1, 0, 2)
    probabilities = sizes.ravel() / sizes.sum()
    box_index, axis = np.divmod(rng.choice(probabilities.size, point_count, p=probabilities), 3)
    offsets = rng.choice([-0.5, 0.5], (point_count, 3))
    offsets[np.arange(point_count), axis] = rng.uniform(-0.5, 0.5, point_count)
    return np.asarray(centers[box_index] + offsets * sizes[box_index])
