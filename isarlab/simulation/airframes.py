"""Parametric aircraft as clouds of surface points: nose along +x, wings along ±y, +z up."""

import numpy as np
from numpy.typing import NDArray

PointCloud = NDArray[np.float64]
"""(points, 3): x, y and z."""

# Dirichlet concentrations for the fraction of the points on each part of an aircraft.
_PART_CONCENTRATIONS = {"fuselage": 18, "wing": 16, "tailplane": 4, "fin": 3, "engines": 6}
# Probability that the engines are under the wings, rather than on the rear fuselage.
_WING_ENGINE_PROBABILITY = 0.6
# Fraction of a panel's root chord that it loses between root and tip.
_TAPER = 0.72


def draw_airframe(point_count: int, rng: np.random.Generator) -> PointCloud:
    """Return (point_count, 3) points on a random aircraft about one unit long.

    Its shape varies from an airliner to a delta-wing fighter.
    """
    radius = rng.uniform(0.035, 0.07)
    sweep = np.radians(rng.uniform(0, 55))
    half_span = rng.uniform(0.4, 0.6) * np.cos(sweep) ** 0.8
    wing_root = np.array([rng.uniform(0.05, 0.2), 0, rng.uniform(-radius, radius)])
    chord = rng.uniform(0.1, 0.2) + 0.4 * half_span * np.tan(sweep)
    fin_height = rng.uniform(0.1, 0.2)
    fin_root = np.array([-0.3, 0, 0])
    tailplane_root = np.array([-0.38, 0, fin_height * rng.integers(2)])

    dihedral = rng.uniform(-0.05, 0.12)
    wing = _draw_panel(point_count, wing_root, chord, half_span, sweep, dihedral, rng)
    tailplane_span = rng.uniform(0.12, 0.22)
    tailplane = _draw_panel(point_count, tailplane_root, 0.1, tailplane_span, sweep, 0, rng)
    fin = _draw_panel(point_count, fin_root, 0.16, fin_height, 0.7, np.pi / 2, rng)
    if rng.random() < _WING_ENGINE_PROBABILITY:
        spanwise = half_span * rng.choice(rng.uniform(0.25, 0.65, rng.integers(1, 3)), point_count)
        offsets = [0.02 - spanwise * np.tan(sweep), spanwise, np.full(point_count, -0.04)]
        engine_centers = wing_root + np.stack(offsets, axis=1)
    else:
        engine_centers = np.array([-0.28, radius + 0.03, 0.02])
    engines = engine_centers + _draw_tube(point_count, rng.uniform(0.08, 0.14), 0.025, rng)
    fuselage = _draw_tube(point_count, 1.0, radius, rng)

    parts = np.stack([fuselage, wing, tailplane, fin, engines])
    fractions = rng.dirichlet(list(_PART_CONCENTRATIONS.values()))
    points = parts[rng.choice(len(parts), point_count, p=fractions), np.arange(point_count)]
    # The parts are modeled on the +y side only, so mirror a random half of the points.
    points[:, 1] *= rng.choice([-1, 1], point_count)
    return np.asarray(points)


def _draw_tube(
    point_count: int, length: float, radius: float, rng: np.random.Generator
) -> PointCloud:
    """Return points on a cylinder with rounded ends, centered on the origin, along x."""
    axial = rng.uniform(-1, 1, point_count)
    azimuth = rng.uniform(0, 2 * np.pi, point_count)
    radial = radius * np.sqrt(1 - axial**6)
    return np.stack([axial * length / 2, radial * np.cos(azimuth), radial * np.sin(azimuth)], 1)


def _draw_panel(
    point_count: int,
    root: NDArray[np.float64],
    chord: float,
    span: float,
    sweep_rad: float,
    dihedral_rad: float,
    rng: np.random.Generator,
) -> PointCloud:
    """Return points on a flat, tapered surface whose leading edge starts at the point `root`."""
    spanwise = span * rng.random(point_count) ** 1.3
    chordwise = rng.random(point_count) * chord * (1 - _TAPER * spanwise / span)
    x = -(spanwise * np.tan(sweep_rad) + chordwise)
    return root + np.stack([x, spanwise * np.cos(dihedral_rad), spanwise * np.sin(dihedral_rad)], 1)
