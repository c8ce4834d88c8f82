"""Inference of a matrix's domain and pulse axis."""

import numpy as np
import pytest
import torch

from isarlab import InputError
from isarlab.preprocessing.layout import Layout, infer_domain, infer_layout
from tests.scenes import draw_noise, simulate_echo, to_profiles


def infer_matrix_layout(matrix, domain=None):
    return infer_layout(torch.tensor(matrix).cfloat(), domain, None, "--")


def test_profiles_show_the_pulse_axis_and_frequency_samples_do_not():
    spectrum = simulate_echo()
    assert infer_matrix_layout(to_profiles(spectrum)) == Layout("range", 1)
    assert infer_matrix_layout(to_profiles(spectrum).T) == Layout("range", 0)
    assert infer_matrix_layout(spectrum.T) == Layout("frequency", 1, is_axis_known=False)


def test_the_domain_of_an_unfocused_echo_is_found():
    spectrum = simulate_echo() * np.exp(7j * np.random.default_rng(0).random(128))
    for echo, expected in ((spectrum, "frequency"), (to_profiles(spectrum), "range")):
        assert infer_domain(torch.tensor(echo[None]).cfloat()) == expected


def test_noise_needs_a_specified_domain():
    with pytest.raises(InputError, match=r"--domain.*--pulse-axis"):
        infer_matrix_layout(draw_noise((64, 128)))
    assert infer_matrix_layout(draw_noise((64, 128)), "range") == Layout("range", 1, False)
