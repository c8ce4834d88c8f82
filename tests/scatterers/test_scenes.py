"""A seeded survey of the scatterer list and the rotation angle, beyond ideal points."""

import numpy as np
import pytest

import isarlab
from isarlab.physics.radar import LIGHT_SPEED

RADAR, ANGLE_RAD = isarlab.Radar(1e10, 4e8), 0.05
CELL_COUNT, PULSE_COUNT = 48, 96
TIMES = np.arange(PULSE_COUNT) / PULSE_COUNT - 0.5
POSITIONS = np.arange(CELL_COUNT)[:, None] / CELL_COUNT - 0.5
CELL_M = np.array([RADAR.range_cell_m, RADAR.wavelength_m / (2 * ANGLE_RAD)])


def simulate_echo(ranges_m, amplitudes):
    """For (points, pulses) ranges and amplitudes."""
    wavenumbers = 4 * np.pi * (RADAR.carrier_hz + RADAR.bandwidth_hz * POSITIONS) / LIGHT_SPEED
    return (amplitudes[:, None] * np.exp(-1j * wavenumbers * ranges_m[:, None])).sum(axis=0)


def draw_noise(rng):
    return rng.normal(size=(CELL_COUNT, PULSE_COUNT, 2)) @ [1, 1j] / np.sqrt(2)


def draw_target(rng, count=5, extent_m=4):
    points = rng.uniform(-extent_m, extent_m, (count, 2))
    amplitudes = np.geomspace(1, 0.2, count)[:, None] * np.exp(7j * rng.random((count, 1)))
    return points, amplitudes * np.ones(PULSE_COUNT)


def rotate_points(points):
    return points @ [np.cos(ANGLE_RAD * TIMES), -np.sin(ANGLE_RAD * TIMES)]


def reconstruct_echo(echo, mask=None, **options):
    defaults = {"domain": "frequency", "model": "rd", "radar": RADAR, "turn_rad": ANGLE_RAD}
    return isarlab.reconstruct(echo, mask, **defaults | options)


def assert_points_are_listed(table, points):
    offsets = np.c_[table["range_m"], table["cross_range_m"]][:, None] - points
    errors = np.c_[table["range_std_m"], table["cross_range_std_m"]][:, None]
    assert (abs(offsets) < np.minimum(4 * errors, CELL_M / 2)).all(axis=2).any(axis=0).all()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "effect",
    ["pair", "shadowing", "beam", "spectrum", "taper", "range noise", "pulse noise", "gate"],
)
def test_each_physical_scatterer_is_one_row(effect, seed, error_db):
    rng = np.random.default_rng([seed, len(effect)])
    (points, amplitudes), noise, gate = draw_target(rng), 0.1 * draw_noise(rng), None
    if effect == "pair":
        points[1] = points[0] + CELL_M * (0.3, 0.4)
    if effect == "shadowing":
        amplitudes /= 1 + np.exp(6 * (TIMES - rng.uniform(-0.1, 0.4, (5, 1))))
    if effect == "beam":
        amplitudes *= np.sinc(1.5 * TIMES) ** 2
    echo = simulate_echo(rotate_points(points), amplitudes)
    if effect == "spectrum":
        echo += np.expm1(0.8 * POSITIONS) * simulate_echo(rotate_points(points[:1]), amplitudes[:1])
    if effect == "taper":
        echo *= np.hamming(CELL_COUNT)[:, None]
    if effect == "range noise":
        noise = np.fft.fft(np.fft.ifftshift(noise * 30**POSITIONS, axes=0), axis=0, norm="ortho")
    if effect == "pulse noise":
        noise *= np.where(abs(TIMES - 0.2) < 0.15, 4, 1)
    if effect == "gate":
        gate, noise = slice(9, 38), noise / 10
    result = reconstruct_echo(echo + noise, rng.random(PULSE_COUNT) < 1 - seed / 2, gate=gate)
    table = isarlab.find_scatterers(result)
    assert len(table["row"]) == len(points)
    assert_points_are_listed(table, points)
    assert table["unexplained_fraction"][0] < 0.01
    if effect != "taper":
        expected = reconstruct_echo(echo, gate=gate, keep_interference=True).echo
        assert error_db(isarlab.echo_of(table, result), expected) < -25


def test_a_scatterer_outside_the_gate_adds_no_row():
    points, amplitudes = np.array([[1.1, 2], [5.05, -1]]), np.array([[1], [5]])
    echo = simulate_echo(rotate_points(points), amplitudes) + 0.03 * draw_noise(
        np.random.default_rng(0)
    )
    table = isarlab.find_scatterers(reconstruct_echo(echo, gate=slice(12, 36)))
    assert len(table["row"]) == 1
    assert_points_are_listed(table, points[:1])


def test_a_pair_that_resembles_one_fading_center_lies_within_the_stated_error():
    points = np.array([[1, 2], [1, 2 + CELL_M[1] / 2]])
    echo = simulate_echo(rotate_points(points), np.ones((2, 1))) + draw_noise(
        np.random.default_rng(0)
    )
    table = isarlab.find_scatterers(reconstruct_echo(echo))
    assert len(table["row"]) == 1
    assert_points_are_listed(table, points)


@pytest.mark.parametrize("extra", ["rotor", "second target"])
def test_a_nonrigid_scene_is_reported_and_fills_no_rows(extra, cli):
    rng = np.random.default_rng(0)
    points, amplitudes = draw_target(rng)
    echo = simulate_echo(rotate_points(points), amplitudes) + 0.1 * draw_noise(rng)
    if extra == "rotor":
        blades = np.linspace(0.1, 1, 30)[:, None] * np.sin(230 * TIMES) + 6.5
        echo += simulate_echo(blades, np.full((30, 1), 0.2))
    else:
        others, gains = draw_target(rng, 3)
        echo += simulate_echo(rotate_points(others) + 0.12 * TIMES**2, gains * 0.8)
    np.save("echo.npy", echo)
    flags = "--model rd --domain frequency --pulse-axis 1 --carrier-hz 1e10 --bandwidth-hz 4e8"
    outputs = "-o", "list.csv", "-o", "result.npz", "--turn-deg", np.degrees(ANGLE_RAD)
    assert "does not fit" in cli("image", "echo.npy", *outputs, *flags.split())
    table = np.genfromtxt("list.csv", delimiter=",", names=True)
    assert len(table) <= 10
    assert_points_are_listed(table, points)
    assert np.load("result.npz")["unexplained_fraction"] == pytest.approx(
        table["unexplained_fraction"][0]
    )
    assert "unexplained" in cli("image", "echo.npy", *outputs, *flags.split())


@pytest.mark.parametrize("effect", ["none", "pitch", "clusters"])
def test_an_estimated_angle_lies_within_the_stated_error(effect):
    scores = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        points, amplitudes = draw_target(rng, 20, 7)
        if effect == "clusters":
            points = np.sign(points[:, :1]) * (4, 3) + points / 8
            amplitudes *= np.cos(2 * (TIMES - rng.uniform(-0.3, 0.3, (20, 1))))
        ranges_m = rotate_points(points)
        if effect == "pitch":
            ranges_m += rng.uniform(-2, 2, (20, 1)) * 0.003 * TIMES**2
        result = reconstruct_echo(
            simulate_echo(ranges_m, amplitudes) + draw_noise(rng) / 2, turn_rad=None
        )
        scores.append(abs(result.turn_rad - ANGLE_RAD) / result.turn_std_rad)
    assert not (np.array(scores) > 3).any()
    assert effect == "clusters" or np.isfinite(scores).sum() >= 3


@pytest.mark.parametrize("phase", [0, 0.1, 0.3])
def test_an_isolated_pair_is_not_absorbed_by_the_motion(phase):
    points = np.array([[1, 0.4], [1, 0.4 + CELL_M[1] / 2]])
    echo = simulate_echo(rotate_points(points), np.array([[1], [0.7 * np.exp(1j * phase)]]))
    echo += 0.03 * draw_noise(np.random.default_rng(0))
    table = isarlab.find_scatterers(reconstruct_echo(echo))
    assert len(table["row"]) == 2
    assert_points_are_listed(table, points)


def test_polar_format_keeps_an_outer_scatterer_beside_a_dominant_one():
    points = np.array([[0, 0], [-3.2, 12], [5, 0]])
    echo = simulate_echo(rotate_points(points), np.array([[1], [0.5], [0.4]]))
    echo += 0.1 * draw_noise(np.random.default_rng(0))
    table = isarlab.find_scatterers(reconstruct_echo(echo, polar=True), 20)
    np.testing.assert_allclose(np.c_[table["range_m"], table["cross_range_m"]], points, atol=0.02)


def test_five_scatterers_give_the_angle():
    rng = np.random.default_rng(1)
    points, amplitudes = draw_target(rng, extent_m=7)
    echo = simulate_echo(rotate_points(points), amplitudes) + 0.03 * draw_noise(rng)
    result = reconstruct_echo(echo, turn_rad=None)
    assert abs(result.turn_rad - ANGLE_RAD) < 3 * result.turn_std_rad < 0.1 * ANGLE_RAD
