"""Estimates of a receiver's offset and of static clutter."""

import numpy as np
import pytest
import torch

from isarlab import Aperture
from isarlab.preprocessing.clutter import estimate_receiver_offset, estimate_static_clutter
from tests.scenes import TRANSLATION_M, draw_noise, simulate_echo, to_profiles

APERTURE = Aperture(torch.ones(1, 1, 128, dtype=torch.bool), (64, 128))


def make_stack(profiles):
    return torch.tensor(profiles[None]).cfloat()


def test_an_offset_is_estimated_only_if_there_is_one():
    noise = draw_noise((64, 128))
    assert estimate_receiver_offset(make_stack(noise), APERTURE, 1e-3) is None
    offset = estimate_receiver_offset(make_stack(noise + 0.3 - 0.2j), APERTURE, 1e-3)
    assert offset.item() == pytest.approx(0.3 - 0.2j, abs=0.04)


def test_static_clutter_is_estimated_only_if_there_is_some(error_db):
    moving = to_profiles(simulate_echo(translation_m=TRANSLATION_M))
    assert estimate_static_clutter(make_stack(moving), APERTURE) is None
    clutter = 20j * (np.arange(64) == 3)[:, None]
    assert (
        error_db(estimate_static_clutter(make_stack(moving + clutter), APERTURE)[0], clutter) < -20
    )
