import numpy as np
import pytest

from isarlab import read_recording, reconstruct

RNG = np.random.default_rng(0)
ECHO = RNG.normal(size=(24, 32, 2)).view(complex)[..., 0]
RECORDED = np.arange(32) < 12
RANDOM_PHASE = np.exp(2j * np.pi * RNG.random(ECHO.shape))
POINT = np.exp(1j * np.add.outer(0.4 * np.arange(24), 0.7 * np.arange(32)))


def compute_masks(echo, domain="frequency"):
    """The masks from the array, from its file and from its transposed file."""
    yield reconstruct(echo, domain=domain, model="rd", keep_interference=True).mask
    for axis, stored in enumerate((echo.T, echo)):
        np.save("echo.npy", stored)
        yield read_recording("echo.npy", domain=domain, pulse_axis=axis).mask


@pytest.mark.parametrize("domain", ["range", "frequency"])
@pytest.mark.parametrize("fill", [1e-12, 1e-3, 1e-12 * RANDOM_PHASE, -999 - 999j, 9999, 9.91e37])
def test_filled_pulses_are_missing(fill, domain):
    for mask in compute_masks(np.where(RECORDED, ECHO, fill), domain):
        assert (mask == RECORDED).all()


@pytest.mark.parametrize("fill", [1e-12, -999])
def test_filled_frequencies_are_missing(fill):
    recorded = RECORDED & (np.arange(24) % 7 > 0)[:, None]
    for mask in compute_masks(np.where(recorded, ECHO, fill)):
        assert (mask == recorded).all()


@pytest.mark.parametrize(
    "echo",
    [
        ECHO * np.where(RECORDED, 1, 1e-12),
        POINT * np.where(RECORDED, 1, 1e-6),
        np.ones((24, 1)) * np.hamming(32) ** 4 + 0j,
        np.exp(0.3j * np.outer(np.arange(24), np.arange(32))),
        POINT + 300 * ECHO * RECORDED,
    ],
)
def test_weak_or_constant_pulses_that_are_data_stay(echo):
    assert all(mask.all() for mask in compute_masks(echo))


def test_fill_values_are_detected_per_item_of_a_stack():
    stack = np.stack([np.where(RECORDED, ECHO, 1e-12), 1e-12 * ECHO])
    mask = reconstruct(stack, domain="frequency", model="rd").mask
    assert (mask[0] == RECORDED).all() and mask[1].all()
