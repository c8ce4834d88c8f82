"""A seeded survey of `auto`, of the hint that suggests it, and of target detection."""

import numpy as np
import pytest

from isarlab import Radar, reconstruct
from isarlab.analysis import diagnostics as recording
from isarlab.preprocessing.pipeline import create_state_without_cleaning

CELL_COUNT, PULSE_COUNT, CARRIER_HZ, LIGHT_SPEED = 48, 96, 1e10, 299_792_458
TIME = np.linspace(-1, 1, PULSE_COUNT, endpoint=False)
BAND = np.linspace(-0.5, 0.5, CELL_COUNT, endpoint=False)[:, None]


def draw_gaussian(rng, *shape):
    return rng.normal(scale=0.5**0.5, size=(*shape, 2)) @ [1, 1j]


def render_points(range_cells, doppler_cells, amplitudes):
    points = zip(range_cells, doppler_cells, amplitudes, strict=True)
    return sum(a * np.exp(1j * np.pi * (d * TIME - 2 * r * BAND)) for r, d, a in points)


def draw_points(rng):
    return render_points(*rng.uniform(-14, 14, (2, 12)), draw_gaussian(rng, 12))


def draw_dominant_point(rng):
    return render_points(*rng.uniform(-14, 14, (2, 4)), [1, 0.1, 0.1, 0.05])


def draw_ship(rng):
    length = rng.uniform(-16, 16, 60)
    return render_points(length, 0.3 * length + rng.normal(0, 2, 60), draw_gaussian(rng, 60))


def draw_reflectors_at_one_range(rng):
    return render_points([rng.uniform(-9, 9)] * 3, rng.uniform(2, 15) * np.r_[-1:2], np.ones(3))


def draw_rotor(rng):
    angles = rng.uniform(8, 20) * TIME + np.r_[:3, :3][:, None] * 2 * np.pi / 3
    blades = np.exp(1j * np.repeat([2, 4], 3)[:, None] * np.sin(angles)).sum(axis=0)
    return draw_points(rng) + render_points([rng.uniform(-3, 3)], [0], [blades])


def draw_noise(rng):
    return draw_gaussian(rng, CELL_COUNT, PULSE_COUNT)


def draw_mask(rng, index):
    """Return a complete, a random or a burst mask, by `index`."""
    bursts = np.arange(PULSE_COUNT) % 24 < 14
    return [np.ones(PULSE_COUNT, bool), rng.random(PULSE_COUNT) < 0.6, bursts][index % 3]


def add_noise(rng, echo, snr_db):
    return echo + draw_noise(rng) * np.sqrt(np.mean(abs(echo) ** 2)) * 10 ** (-snr_db / 20)


def reconstruct_echo(echo, mask=None, **options):
    defaults = {"domain": "frequency", "model": "rd", "band": "rising", "keep_interference": True}
    return reconstruct(echo, mask, **defaults | options)


def measure_peak_db(echo):
    return 20 * np.log10(abs(np.fft.fft2(echo, 4 * np.array(echo.shape))).max())


FOCUSED_SCENES = [
    draw_points,
    draw_dominant_point,
    draw_ship,
    draw_reflectors_at_one_range,
    draw_rotor,
]
# Each gives the phase in radians and the migration in range cells.
MOTIONS = {
    "random phase": lambda rng: (rng.uniform(-np.pi, np.pi, PULSE_COUNT), 0),
    "small phase": lambda rng: (rng.normal(0, 0.5, PULSE_COUNT), 0),
    "cubic phase": lambda rng: (rng.uniform(10, 14) * TIME**3, 0),
    "vibration": lambda rng: (1.5 * np.sin(rng.uniform(10, 25) * TIME), 0),
    "migration": lambda rng: (150 * TIME**2, rng.uniform(3, 8) * TIME + TIME**2),
}


def apply_motion(echo, phase_rad, migration_cells):
    return echo * np.exp(1j * (phase_rad - 2 * np.pi * BAND * migration_cells))


@pytest.mark.parametrize("draw_scene", [*FOCUSED_SCENES, draw_noise])
def test_a_focused_recording_is_left_unchanged(draw_scene):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        echo = add_noise(rng, draw_scene(rng), rng.uniform(5, 45))
        assert reconstruct_echo(echo, draw_mask(rng, seed), auto=True).applied == ()


@pytest.mark.parametrize("motion", MOTIONS)
def test_a_moving_target_regains_the_focused_peak(motion):
    for seed, draw_scene in enumerate([draw_ship, draw_dominant_point, draw_points]):
        rng = np.random.default_rng(seed)
        echo, mask = add_noise(rng, draw_scene(rng), 20), draw_mask(rng, seed)
        result = reconstruct_echo(apply_motion(echo, *MOTIONS[motion](rng)), mask, auto=True)
        assert "autofocus" in result.applied
        assert measure_peak_db(result.echo) > measure_peak_db(echo * mask) - 0.7


@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_motion_whose_doppler_aliases_is_removed_at_low_snr(seed):
    rng = np.random.default_rng(seed)
    target = render_points(*rng.uniform(-14, 14, (2, 6)), np.linspace(1, 0.3, 6))
    echo = add_noise(rng, target, -6)
    result = reconstruct_echo(apply_motion(echo, 250 * TIME**2, 6 * TIME + TIME**2), auto=True)
    assert "autofocus" in result.applied
    assert measure_peak_db(result.echo) > measure_peak_db(echo) - 1


@pytest.mark.parametrize("turn_deg", [10, 20, 30])
@pytest.mark.parametrize("is_angle_known", [False, True])
@pytest.mark.parametrize(("bandwidth_hz", "radius_m"), [(4e9, 0.5), (4e8, 7)])
def test_a_turntable_keeps_the_scatterer_on_the_axis(
    turn_deg, is_angle_known, bandwidth_hz, radius_m
):
    """The Doppler of the larger target is aliased."""
    rng, turn_rad = np.random.default_rng(turn_deg), np.radians(turn_deg)
    positions_m = rng.uniform(-radius_m, radius_m, (3, 2))
    ranges_m = positions_m @ [np.cos(turn_rad * TIME / 2), -np.sin(turn_rad * TIME / 2)]
    wavenumbers = 4 * np.pi * (CARRIER_HZ + bandwidth_hz * BAND) / LIGHT_SPEED
    echo = 1 + np.exp(-1j * wavenumbers[:, None] * ranges_m).transpose(0, 2, 1) @ [0.7, 0.4, 0.3]
    options = {"radar": Radar(CARRIER_HZ, bandwidth_hz, 100), "turn_rad": turn_rad}
    result = reconstruct_echo(
        add_noise(rng, echo, 30), auto=True, **options if is_angle_known else {}
    )
    assert not {"clutter", "align", "autofocus"} & {*result.applied}
    peak = np.unravel_index(abs(result.image).argmax(), result.image.shape)
    assert peak == tuple(side // 2 for side in result.image.shape)


@pytest.mark.parametrize("seed", range(4, 8))
def test_scatterers_on_one_side_of_a_turntable_are_no_translating_target(seed):
    rng, turn_rad = np.random.default_rng(seed), np.radians(28)
    positions_m = np.array([0.3, 0.9]) + rng.uniform(-1, 1, (4, 2)) * [0.5, 0.1]
    ranges_m = positions_m @ [np.cos(turn_rad * TIME / 2), -np.sin(turn_rad * TIME / 2)]
    wavenumbers = 4 * np.pi * (CARRIER_HZ + 2e9 * BAND) / LIGHT_SPEED
    points = np.exp(-1j * wavenumbers[:, None] * ranges_m).transpose(0, 2, 1)
    echo = add_noise(rng, 3 + points @ [1, 0.7, 0.5, 0.4], 30)
    assert not {"clutter", "align", "autofocus"} & {*reconstruct_echo(echo, auto=True).applied}


def test_static_clutter_is_removed_beside_a_slow_target():
    rng = np.random.default_rng(0)
    target, clutter = draw_points(rng), render_points([-20.3, 2.6, 18], np.zeros(3), [9, 6, 7])
    moving = apply_motion(target, 300 * TIME + 20 * TIME**2, 3 * TIME)
    result = reconstruct_echo(add_noise(rng, moving, 20) + clutter, auto=True)
    assert result.applied[:3] == ("clutter", "align", "autofocus")
    assert measure_peak_db(result.echo) == pytest.approx(measure_peak_db(target), abs=0.5)


def test_the_sidelobes_of_a_static_scatterer_are_no_receiver_offset():
    for range_cell in (0.5, 3.4, -7.5):
        profiles = np.fft.ifft(render_points([range_cell], [0], [1]), axis=0)
        assert reconstruct_echo(profiles, domain="range", auto=True).applied == ()


@pytest.mark.parametrize("draw_scene", FOCUSED_SCENES)
def test_no_step_is_suggested_for_a_focused_recording(draw_scene):
    rng = np.random.default_rng(3)
    result = reconstruct_echo(add_noise(rng, draw_scene(rng), 25), draw_mask(rng, 1))
    assert recording.suggest_steps(result) == []


def test_the_hint_reads_an_excerpt_of_a_large_recording(monkeypatch):
    rng, shapes = np.random.default_rng(0), []

    def record_shape(echo, *arguments, **options):
        shapes.append(tuple(echo.shape))
        return create_state_without_cleaning(echo, *arguments, **options)

    monkeypatch.setattr(recording, "create_state_without_cleaning", record_shape)
    profiles = 0.1 * draw_gaussian(rng, 300, 700)
    profiles[220:230] += np.exp(1j * rng.uniform(-1, 1, (10, 1)) * np.arange(700))
    result = reconstruct_echo(profiles * np.exp(7j * rng.random(700)), domain="range")
    assert recording.suggest_steps(result) == ["autofocus"]
    assert set(shapes) == {(64, 256)}


@pytest.mark.parametrize("range_slope_db", [0, 30])
@pytest.mark.parametrize("pulse_spread_db", [0, 30])
def test_detection_follows_the_noise_level(range_slope_db, pulse_spread_db):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        levels_db = range_slope_db * BAND + pulse_spread_db * rng.random(PULSE_COUNT)
        profiles, mask = draw_noise(rng), draw_mask(rng, seed)
        for amplitude in (0, 1.2):
            # The target is far below the noise of the farthest cells.
            profiles[10] += amplitude * np.exp(20j * TIME)
            result = reconstruct_echo(profiles * 10 ** (levels_db / 20), mask, domain="range")
            assert recording.has_target(result) == (amplitude > 0)


def test_a_target_that_migrates_through_the_whole_window_is_detected():
    rng = np.random.default_rng(0)
    echo = apply_motion(draw_dominant_point(rng), 7 * rng.random(PULSE_COUNT), 24 * TIME)
    assert recording.has_target(reconstruct_echo(add_noise(rng, echo, 0)))
