"""Measure the rotation estimate on simulated aircraft and ships, with gaps, phase errors and
angular acceleration."""

import argparse

import numpy as np

import isarlab
from isarlab.data.targets import TargetSimulator
from isarlab.physics.radar import LIGHT_SPEED
from isarlab.physics.sampling import draw_mask
from isarlab.simulation.airframes import draw_airframe
from isarlab.simulation.vessels import draw_ship

RADAR = isarlab.Radar(9e9, 4e8, 100)
# Frequencies and pulses.
SHAPE = (128, 256)
# Each trial draws one of these.
PATTERNS = ("complete", "azimuth", "complete", "periodic", "azimuth", "gapped")


def simulate_echo(positions: np.ndarray, amplitudes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return the far-field echo of `SHAPE`, for positions in meters and each pulse's angle."""
    ranges = np.outer(np.cos(angles), positions[:, 1]) - np.outer(np.sin(angles), positions[:, 0])
    band = RADAR.carrier_hz + RADAR.bandwidth_hz * (np.arange(SHAPE[0]) / SHAPE[0] - 0.5)
    phasors = np.exp(-4j * np.pi * band[0] / LIGHT_SPEED * ranges)
    increment = np.exp(-4j * np.pi * (band[1] - band[0]) / LIGHT_SPEED * ranges)
    return np.stack([np.multiply(phasors, increment, out=phasors) @ amplitudes for _ in band])


def run_trial(index: int, seed: int) -> tuple[bool, float, float]:
    """Simulate an aircraft if `index` is even, or else a ship, and estimate its rotation angle.

    Returns:
        Whether the rate was constant, and the estimate's error and stated standard error, as
        fractions of the true angle. Those two are NaN if the estimate was withheld.
    """
    rng, is_uniform = np.random.default_rng([seed, index]), index % 4 < 2
    cloud = (draw_airframe, draw_ship)[index % 2](int(rng.integers(40, 300)), rng)
    positions = TargetSimulator().draw_orientation(rng).apply(cloud) * rng.uniform(20, 42)
    amplitudes = 10 ** (rng.normal(0, 5, len(cloud)) / 20) * np.exp(7j * rng.random(len(cloud)))
    true_angle, times = rng.uniform(0.035, 0.065), np.arange(SHAPE[1]) / SHAPE[1] - 0.5
    rate_change = 0 if is_uniform else rng.uniform(-0.2, 0.2)
    echo = simulate_echo(positions, amplitudes, true_angle * (times + rate_change / 2 * times**2))
    has_phase_errors = rng.random() < 0.25
    phase_cycles = rng.random(SHAPE[1])
    if has_phase_errors:
        echo *= np.exp(2j * np.pi * phase_cycles)
    echo += rng.normal(size=(*SHAPE, 2)) @ [1, 1j] * np.sqrt(np.mean(abs(echo) ** 2) / 20)
    mask = draw_mask(rng.choice(PATTERNS), SHAPE, rng.uniform(0.3, 0.7), rng)
    result = isarlab.reconstruct(
        echo, mask, domain="frequency", autofocus=has_phase_errors, radar=RADAR
    )
    estimate, std = np.array([result.turn_rad, result.turn_std_rad]) / true_angle
    return is_uniform, estimate - 1, std


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    trials = [run_trial(index, options.seed) for index in range(options.trials)]
    is_uniform, error, std = map(np.array, zip(*trials, strict=True))
    is_ship, is_stated = np.arange(options.trials) % 2 == 1, np.isfinite(error)
    groups = {"aircraft": ~is_ship, "ships": is_ship, "all": np.ones_like(is_ship)}
    for name, group in groups.items():
        stated = group & is_stated
        print(
            f"{name}: stated for {is_stated[group & is_uniform].mean():.0%} of uniform rotations "
            f"and {is_stated[group & ~is_uniform].mean():.0%} of accelerating ones; median error "
            f"{np.median(abs(error[stated])):.1%}; {(abs(error) < 3 * std)[stated].sum()} of "
            f"{stated.sum()} within three standard errors"
        )


if __name__ == "__main__":
    main()
