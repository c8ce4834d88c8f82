"""Data sets from a user's recordings, scatterer lists, mask file and radar settings."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.io import savemat

from isarlab import InputError
from isarlab.data.build import build_data
from isarlab.data.loaders import Batching
from isarlab.data.module import SPLITS

FIXED_VIEW = {"heading_deg": 0, "elevation_deg": 0, "attitude_deg": 0, "rotation_rad_s": 0.002}


def test_recordings_are_split_by_file_and_cropped_to_one_size(aircraft):
    Path("files").mkdir()
    for index in range(10):
        np.save(f"files/{index}.npy", np.pad(aircraft[0], ((0, 4 * index), (0, 0)))[:, index:])
    data = build_data("recordings", root="files", domain="range", ratio=1, snr_db=200)
    names = [{member.name for member in data.members[split]} for split in SPLITS]
    assert [len(split) for split in names] == [8, 1, 1] and len(set.union(*names)) == 10
    assert data.members == build_data("recordings", 5, root="files", domain="range").members
    batch = data.make_batch("train", range(8))
    assert batch.label.shape == (8, 64, 87)
    torch.testing.assert_close(batch.operator.adjoint(batch.echo), batch.label)
    assert (batch.label.abs().square().sum(dim=(1, 2)) > 1.5).all()


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_pair_uses_the_stored_label(has_gaps, aircraft):
    profiles, mask, truth = aircraft
    Path("files").mkdir()
    for index in range(3):
        savemat(
            f"files/{index}.mat", {"y": profiles * (mask if has_gaps else 1), "label": 2 * truth}
        )
    data = build_data("recordings", root="files", domain="range")
    data.batching = Batching(strip_cells=8)
    batch = data.make_sample("train", 0)
    assert batch.strip is None
    np.testing.assert_allclose(batch.label[0], truth / abs(truth).max(), atol=1e-6)
    assert np.array_equal(batch.operator.mask[0, 0], mask) == has_gaps
    expected = batch.operator.forward(batch.label / 2)
    assert (batch.echo - expected).norm() / expected.norm() < (1e-5 if has_gaps else 0.15)


@pytest.mark.parametrize("radar", [{}, {"carrier_hz": 35e9, "bandwidth_hz": 8e8}])
def test_a_scatterer_has_the_listed_position_and_amplitude(radar):
    carrier, bandwidth = radar.get("carrier_hz", 9e9), radar.get("bandwidth_hz", 4e8)
    cross_range_cell_m, range_cell_m = (
        299_792_458 / 2 / np.array([carrier * 0.002 * 2.56, bandwidth])
    )
    np.savetxt(
        "t.csv",
        [[cross_range_cell_m, -4 * range_cell_m, 0, 3], [0, 5 * range_cell_m, 0, 0.5]],
        delimiter=",",
        header="x,y,z,a",
    )
    data = build_data("scatterers", root="t.csv", size=32, target=FIXED_VIEW, radar=radar)
    magnitude = data.make_sample("test", 0).label[0].abs()
    assert (magnitude[16 - 4, 16 + 1].item(), magnitude[16 + 5, 16].item()) == pytest.approx(
        (3, 0.5), rel=0.03
    )


def test_a_mask_file_applies_to_every_sample_and_strip():
    mask = np.arange(24) % 5 < 2
    np.savetxt("mask.txt", mask, "%d")
    data = build_data("aircraft", size=24, mask="mask.txt")
    data.batching = Batching(strip_cells=4, strip_folds=(2,))
    for batch in (data.make_sample("test", 1), data.make_sample("train", 2).strip):
        assert batch.operator.mask[0, 0].tolist() == mask.tolist()
    with pytest.raises(InputError, match=r"mask.txt is \(1, 24\)"):
        build_data("aircraft", size=32, mask="mask.txt").make_sample("test", 0)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({}, "with and without an array named label: 2 of 3"),
        ({"label": np.ones((16, 12), complex)}, r"shape \(16, 12\), expected \(16, 20\)"),
        ({"label": np.zeros((16, 20), complex)}, "label must be finite, and not all zero"),
    ],
)
def test_an_invalid_pair_is_rejected(arrays, message):
    echo = np.random.default_rng(0).normal(size=(16, 20, 2)) @ [1, 1j]
    for index in range(2):
        np.savez(f"{index}.npz", echo=echo, label=echo)
    np.savez("2.npz", echo=echo, **arrays)
    with pytest.raises(InputError, match=message):
        build_data("recordings", root=".", domain="range", pulse_axis=1)
