"""The layout and the mask that `read_recording` determines."""

import numpy as np
import pytest
from scipy.io import savemat

from isarlab import InputError, read_recording
from isarlab.data.example import simulate_example_recording


@pytest.mark.parametrize("domain", ["range", "frequency"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("ratio", [1, 0.4])
@pytest.mark.parametrize("motion", [{}, {"phase_error": 3}, {"phase_error": 3, "walk_cells": 25}])
def test_the_layout_is_read_from_the_data(domain, axis, ratio, motion):
    echo = simulate_example_recording((160, 128), ratio, **motion)["echo"]
    echo = echo if domain == "range" else np.fft.fft(echo, axis=0)
    np.save("echo.npy", echo if axis else echo.T)
    layout = read_recording("echo.npy").layout
    assert layout.domain == domain
    # A focused, complete echo in frequency is as sharp either way round.
    assert layout.pulse_axis == axis or (domain, ratio, motion, layout.is_axis_known) == (
        "frequency",
        1,
        {},
        False,
    )


def test_an_ambiguous_layout_names_the_options_to_set():
    np.save("noise.npy", np.random.default_rng(0).normal(size=(64, 64, 2)))
    with pytest.raises(InputError, match=r"--domain.*--pulse-axis"):
        read_recording("noise.npy", option_prefix="--")
    assert not read_recording("noise.npy", domain="range").layout.is_axis_known


def test_every_way_of_marking_missing_pulses_agrees():
    echo = simulate_example_recording(64)["echo"]
    mask = np.random.default_rng(0).random(64) < 0.5
    mask[[0, -1]] = True
    indices = np.flatnonzero(mask)
    savemat("whole.mat", {"y": echo, "received": mask, "numbers": indices + 1.0})
    np.save("nan.npy", np.where(mask, echo, np.nan).T)
    np.save("packed.npy", echo[:, mask])
    np.save("mask.npy", np.broadcast_to(mask, echo.shape))
    np.savetxt("mask.txt", mask, "%d")
    np.savetxt("kept.csv", indices, "%d", header="pulse", comments="")
    for path, options in (
        ("nan.npy", {}),
        ("whole.mat", {"mask": "received"}),
        ("whole.mat", {"mask": "mask.npy"}),
        ("whole.mat", {"indices": "numbers"}),
        ("whole.mat", {"indices": ",".join(map(str, indices))}),
        ("packed.npy", {"mask": "mask.txt"}),
        ("packed.npy", {"indices": "kept.csv"}),
    ):
        recording = read_recording(path, **options)
        np.testing.assert_array_equal(recording.mask, mask)
        np.testing.assert_array_equal(recording.echo, echo * mask)
    with pytest.raises(InputError, match="index-base"):
        read_recording("whole.mat", indices="3,5,9")
    assert read_recording("whole.mat", indices="3,5,9", index_base=1).mask[2]
