"""Held-out splits resemble the recording's gaps."""

import numpy as np
import pytest
import torch

from isarlab import Aperture, InputError
from isarlab.analysis.holdout import HoldoutSplit
from tests.scenes import PULSES

SCATTERED = np.random.default_rng(0).random(128) < 0.5
BURSTS = PULSES % 32 < 8


def draw_splits(mask):
    aperture = Aperture(torch.tensor(mask)[None, None], (4, len(mask)))
    echo = torch.randn(1, *aperture.shape, dtype=torch.complex64)
    return HoldoutSplit.draw_splits(echo, aperture, np.random.default_rng(0))


@pytest.mark.parametrize(
    "mask", [SCATTERED, BURSTS, PULSES < 40], ids=["scattered", "bursts", "look"]
)
def test_a_split_partitions_the_received_pulses(mask):
    for split in draw_splits(mask):
        training, held_out = split.training_aperture.mask, split.held_out_aperture.mask
        assert training.any() and held_out.any() and not (training & held_out).any()
        np.testing.assert_array_equal((training | held_out)[0, 0], mask)


def test_a_fifth_of_scattered_pulses_is_held_out():
    (split,) = draw_splits(SCATTERED)
    assert split.held_out_aperture.mask.sum() == round(SCATTERED.sum() / 5)


def test_each_burst_is_held_out_whole():
    masks = [split.held_out_aperture.mask[0, 0] for split in draw_splits(BURSTS)]
    bursts = sorted(np.flatnonzero(mask).tolist() for mask in masks)
    assert bursts == np.flatnonzero(BURSTS).reshape(4, 8).tolist()


def test_a_blank_image_has_an_error_of_0_db():
    (split,) = draw_splits(SCATTERED)
    assert split.compute_error_db(lambda echo, _: torch.zeros_like(echo), torch.device("cpu")) == 0


def test_too_few_pulses_are_refused():
    with pytest.raises(InputError, match="8 or more"):
        draw_splits(PULSES < 7)
