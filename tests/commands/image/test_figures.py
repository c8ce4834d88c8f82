"""The figures and animations of `isarlab image`."""

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

import isarlab
from isarlab import InputError
from isarlab.reporting import animation, recording_figure, view
from tests.scenes import (
    AMPLITUDES,
    LAYOUT_FLAGS,
    POSITIONS,
    RADAR_FLAGS,
    ROTATION_RAD,
    draw_noise,
    reconstruct_in_meters,
    simulate_echo,
)


@pytest.fixture
def figures(monkeypatch):
    drawn_figures, render_figure = list[Figure](), recording_figure._render_figure
    monkeypatch.setattr(
        recording_figure, "_render_figure", lambda f: drawn_figures.append(f) or render_figure(f)
    )
    return drawn_figures


def test_a_sphere_calibrates_the_table_and_the_color_bar(cli, figures):
    np.save("target.npy", simulate_echo(POSITIONS[1:], AMPLITUDES[:-1]))
    np.save("sphere.npy", simulate_echo([[1.3, 0]], [0.5], rotation_rad=0, shape=(64, 20)))
    flags = [
        *RADAR_FLAGS,
        "--turn-deg",
        np.degrees(ROTATION_RAD),
        "--reference-dbsm",
        -10,
        "--mark",
    ]
    for reference in ("sphere.npy", "-6.02"):
        cli("image", "target.npy", "-o", "a.csv", "-o", "a.png", *flags, "--reference", reference)
        assert np.genfromtxt("a.csv", delimiter=",", names=True)["rcs_dbsm"][0] == pytest.approx(
            -3.98, abs=0.1
        )
        image_axes, color_bar = figures[-1].axes
        assert color_bar.get_ylim()[1] == pytest.approx(-3.98, abs=0.4)
        assert image_axes.get_aspect() == 1
    with pytest.raises(InputError, match="one scatterer"):
        isarlab.calibrate(reconstruct_in_meters(simulate_echo()), 0)


def test_the_zoom_excludes_a_distant_weak_point_and_reports_it(cli, figures):
    np.save(
        "a.npy",
        simulate_echo(
            [*POSITIONS / 3, [40, 30]], [*AMPLITUDES, 0.1], shape=(256, 256), rotation_rad=0.02
        ),
    )
    cli("image", "a.npy", "-o", "a.png", "-o", "a.csv", *RADAR_FLAGS, "--turn-deg", 1.146)
    axes = figures[0].axes[0]
    assert max(axes.get_ylim()) < 20
    assert [text.get_text() for text in axes.texts] == ["1 listed scatterer lies outside this view"]
    cli("image", "a.npy", "-o", "a.png", *RADAR_FLAGS, "--turn-deg", -1.146, "--x-limits", -50, 9)
    assert figures[1].axes[0].get_xlim() == (-50, 9)


def test_a_recording_with_no_target_is_reported(cli, figures):
    np.save("a.npy", draw_noise((64, 64)))
    assert "nothing stands out" in cli("image", "a.npy", "-o", "a.png", "-o", "a.csv", *RADAR_FLAGS)
    assert "nothing stands out" in figures[0].axes[0].texts[0].get_text()


def test_a_rolling_target_is_imaged_while_it_rotates_fastest(cli, figures):
    band, times = np.arange(64)[:, None, None] / 64 - 0.5, np.arange(1024) / 1024
    angles = 0.03 * np.sin(2 * np.pi * times)
    distances = POSITIONS @ [np.cos(angles), -np.sin(angles)]
    np.save("a.npy", AMPLITUDES @ np.exp(-4j * np.pi * (1e10 + 4e8 * band) / 3e8 * distances))
    best = isarlab.sharpest_interval(np.load("a.npy"), domain="frequency", length=96)
    assert abs(np.cos(2 * np.pi * times[best])).mean() > 0.9
    cli("image", "a.npy", "-o", "a.png", *LAYOUT_FLAGS, "--sharpest", "--length", 96)
    true_spread = (
        np.sqrt(np.cov(np.gradient(distances, axis=1)[:, 512], aweights=AMPLITUDES**2, ddof=0))
        / 0.015
    )
    assert figures[0].axes[0].lines[0].get_ydata()[512] == pytest.approx(true_spread, rel=0.15)


def find_frame_peaks(path):
    """The level of each frame's peak, as a fraction of the color bar, and its pixel."""
    colors = matplotlib.colormaps["inferno"](np.linspace(0, 1, 256), bytes=True)[:, :3].astype(int)
    with Image.open(path) as animation_file:
        for frame in ImageSequence.Iterator(animation_file):
            panel = np.asarray(frame.convert("RGB"))[52:620, 96:663].astype(int)
            panel[np.ptp(panel, axis=2) < 9] = 0
            used, index = np.unique(panel.reshape(-1, 3), axis=0, return_inverse=True)
            levels = abs(used[:, None] - colors).sum(axis=2).argmin(axis=1)[index.ravel()]
            top = np.argwhere(levels.reshape(panel.shape[:2]) >= levels.max() - 3)
            yield levels.max() / 255, top.mean(axis=0)


@pytest.mark.parametrize(
    "flags",
    [
        ("--x-limits", -6, 6, "--y-limits", -7, 7),
        ("--no-apodise", "--no-zoom"),
        ("--turn-deg", -3, "--x-limits", -3, 40, "--y-limits", -30, 9),
        ("--oversample", 2, "--dynamic-range", 20, "--no-zoom"),
    ],
)
def test_an_animation_frame_is_drawn_like_the_figure(flags, cli):
    np.save("a.npy", simulate_echo([[4, -3], [-5, 6]], [1, 0.3]))
    command = "image", "a.npy", *RADAR_FLAGS, "--model", "rd", "--turn-deg", 3, *flags
    cli(*command, "-o", "a.png")
    cli(*command, "-o", "a.gif", "--frames", "--length", np.load("a.npy").shape[1])
    (level, position), (frame_level, frame_position) = (
        next(find_frame_peaks(n)) for n in ("a.png", "a.gif")
    )
    assert frame_level == pytest.approx(level, abs=0.03)
    np.testing.assert_allclose(frame_position, position, atol=2)


@pytest.mark.parametrize(
    "flags", [("--oversample", 4), ("--keystone",), ("--frames", "--length", 128)]
)
def test_a_migrating_scatterer_is_drawn_at_the_true_rcs(flags, cli, monkeypatch):
    np.save(
        "a.npy",
        simulate_echo(
            [[9, 7], [-8, -6], [2, -9]], [1, 0.5, 0.5], rotation_rad=0.12, shape=(64, 128)
        ),
    )
    upper_limits, color_bar = [], view.draw_color_bar

    def record_color_bar(figure, *arguments):
        color_bar(figure, *arguments)
        upper_limits.append(figure.axes[-1].get_ylim()[1])

    for module in (recording_figure, animation):
        monkeypatch.setattr(module, "draw_color_bar", record_color_bar)
    output = "a.gif" if "--frames" in flags else "a.png"
    calibration = "--reference", 0, "--reference-dbsm", 10, "--turn-deg", np.degrees(0.12)
    cli("image", "a.npy", "-o", output, *RADAR_FLAGS, *calibration, *flags)
    assert upper_limits == [pytest.approx(10, abs=0.5)]
