"""Interference is removed where it was added, and nowhere else."""

import numpy as np
import pytest

from isarlab import reconstruct

SHAPE = (64, 144)
FREQUENCIES, TIMES = (np.linspace(-0.5, 0.5, n, endpoint=False) for n in SHAPE)


def draw_noise(rng, shape=SHAPE):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5


def sum_points(rows, columns, amplitudes):
    histories = amplitudes[:, None] * np.exp(2j * np.pi * np.outer(columns, TIMES))
    echo = np.exp(-2j * np.pi * np.outer(FREQUENCIES, rows)) @ histories
    return echo / np.sqrt(np.mean(abs(echo) ** 2))


def draw_compact_target(rng):
    return sum_points(*rng.uniform(-12, 12, (2, 15)), draw_noise(rng, (15,)))


def draw_filling_target(rng):
    return sum_points(rng.uniform(-32, 32, 200), rng.uniform(-72, 72, 200), draw_noise(rng, (200,)))


def draw_lattice(rng):
    rows, columns = np.mgrid[-4:5, -3:4].reshape(2, -1) * rng.uniform(3, 7, (2, 1))
    return sum_points(rows, columns, np.ones(len(rows)))


def draw_flash(rng):
    profile = sum_points(rng.uniform(-30, 30, 90), np.zeros(90), draw_noise(rng, (90,)))
    return draw_compact_target(rng) + 4 * profile * np.sinc(40 * (TIMES - rng.uniform(-0.3, 0.3)))


SCENES = [draw_compact_target, draw_filling_target, draw_lattice, draw_flash]
GAINS = {
    "constant": np.ones(SHAPE),
    "antenna pattern": np.sinc(2.5 * TIMES) ** 2,
    "taper": np.hanning(64)[:, None],
    "range walk": np.exp(-2j * np.pi * (np.outer(FREQUENCIES, 25 * TIMES) + 300 * TIMES**2)),
    "oversampled": abs(FREQUENCIES[:, None]) < 0.13,
}


def detect_jammed(echo, mask=None):
    result = reconstruct(echo, mask, domain="frequency", model="rd")
    return result.jammed_pulses, result.jammed_frequencies


@pytest.mark.parametrize("gain", GAINS)
@pytest.mark.parametrize("draw_scene", SCENES)
def test_nothing_is_removed_from_a_clean_echo(draw_scene, gain):
    rng = np.random.default_rng(0)
    for ratio, noise_level in [(1, 0), (1, 0.5), (0.6, 0.02), (0.3, 0.1)]:
        echo = draw_scene(rng) * GAINS[gain] + noise_level * draw_noise(rng)
        pulses, frequencies = detect_jammed(echo, rng.random(SHAPE[1]) < ratio)
        assert not pulses.any() and not frequencies.any()


@pytest.mark.parametrize("is_contiguous", [True, False])
@pytest.mark.parametrize("draw_scene", SCENES)
def test_exactly_the_jammed_pulses_are_removed(draw_scene, is_contiguous):
    rng = np.random.default_rng(1)
    for count, level in [(1, 30), (20, 12), (86, 12), (86, 100)]:
        jammed = np.roll(np.arange(SHAPE[1]) < count, rng.integers(SHAPE[1]))
        jammed = jammed if is_contiguous else rng.permutation(jammed)
        echo = draw_scene(rng) + (0.1 + level * jammed) * draw_noise(rng)
        pulses, frequencies = detect_jammed(echo)
        np.testing.assert_array_equal(pulses, jammed)
        assert not frequencies.any()


@pytest.mark.parametrize("kind", ["partial band", "varying level", "tone", "weak"])
def test_other_jammers_are_removed_from_a_moving_target_with_gaps(kind):
    rng = np.random.default_rng(2)
    mask, jammed = rng.random((2, SHAPE[1])) < [[0.7], [0.3]]
    interference = {
        "partial band": 30 * draw_noise(rng) * (abs(FREQUENCIES[:, None] - 0.2) < 0.1),
        "varying level": draw_noise(rng) * 10 ** rng.uniform(0.5, 2, SHAPE[1]),
        "tone": 100 * np.outer(np.arange(64) == 20, np.exp(7j * rng.random(SHAPE[1]))),
        "weak": 1.5 * draw_noise(rng),
    }[kind]
    echo = draw_compact_target(rng) * GAINS["range walk"] + 0.03 * draw_noise(rng)
    np.testing.assert_array_equal(
        detect_jammed(echo + interference * jammed, mask)[0], jammed & mask
    )


def test_a_tone_between_two_frequency_samples_is_mostly_removed():
    rng = np.random.default_rng(3)
    profile = np.exp(2j * np.pi * 20.3 * FREQUENCIES)
    tone = 3 * np.outer(
        np.fft.fft(np.fft.ifftshift(profile), norm="ortho"), draw_noise(rng, (144,))
    )
    pulses, frequencies = detect_jammed(draw_compact_target(rng) + 0.1 * draw_noise(rng) + tone)
    assert not pulses.any() and frequencies.sum() <= 9
    assert np.linalg.norm(tone[~frequencies]) ** 2 < 0.1 * np.linalg.norm(tone) ** 2


def test_a_gain_step_on_a_crowded_scene_is_not_interference():
    rng = np.random.default_rng(4)
    echo = draw_filling_target(rng) * np.where(TIMES > 0.1, 8, 1) + 0.05 * draw_noise(rng)
    assert not detect_jammed(echo)[0].any()
