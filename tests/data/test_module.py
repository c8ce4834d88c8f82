from itertools import combinations

import numpy as np
import pytest
import torch

from isarlab import InputError, reconstruct
from isarlab.data.build import build_data
from isarlab.data.loaders import Batching
from isarlab.data.module import SPLITS

DATA_SETS = [("points", {}), ("points", {"on_grid": False}), ("aircraft", {}), ("mixed", {})]


@pytest.mark.parametrize(("name", "settings"), DATA_SETS)
@pytest.mark.parametrize("oversample", [1, 2])
@pytest.mark.parametrize("pattern", ["azimuth", "both", "range_block"])
def test_the_label_explains_the_clean_echo(name, settings, oversample, pattern):
    data = build_data(
        name, size=(33, 40), snr_db=200, oversample=oversample, pattern=pattern, **settings
    )
    data.batching = Batching(strip_cells=8)
    batch = data.make_sample("train", 0)
    assert batch.strip.label.shape == (1, 8 * oversample, 40 * oversample)
    for part in (batch, batch.strip):
        assert part.operator.mask.any()
        torch.testing.assert_close(part.operator.forward(part.label), part.echo, atol=1e-5, rtol=0)


def test_off_grid_scatterers_are_labeled_as_points_on_a_finer_grid():
    data = build_data("points", size=(31, 32), density=1e-3, on_grid=False, oversample=4)
    label = data.make_sample("test", 0).label.abs()
    assert label.square().max() > 0.95 * label.square().sum()
    assert float(label.max()) == pytest.approx(1, abs=0.05)


def test_points_have_the_papers_peak_to_mean_power():
    data = build_data("points")
    powers = [data.make_sample("test", index).label.abs().square().mean() for index in range(20)]
    assert float(-10 * torch.stack(powers).log10().mean()) == pytest.approx(27.7, abs=0.5)


def test_held_out_samples_depend_on_the_seed_alone():
    def load_test_echoes(seed, workers=0, batching=None, **settings):
        data = build_data("aircraft", seed, size=24, test_scenes=36, ratio=[0.1, 0.9], **settings)
        data.workers, data.batching = workers, batching or Batching()
        return torch.cat([batch.echo for batch in data.test_dataloader()])

    expected = load_test_echoes(0)
    assert torch.equal(load_test_echoes(0, workers=2), expected)
    assert torch.equal(
        load_test_echoes(0, batching=Batching(7, False, 4), train_scenes=3), expected
    )
    assert not torch.equal(load_test_echoes(-1), expected)


def test_an_epoch_contains_every_scene_with_new_masks_and_noise():
    data = build_data("aircraft", size=24, train_scenes=5, batch_size=2)
    assert len(data.train_dataloader()) == 3
    first, second = (data.make_batch("train", range(start, start + 6)) for start in (0, 6))
    for epoch in (first, second):
        assert len(epoch.label.abs().sum(dim=(1, 2)).unique()) == 5
    assert not torch.equal(first.label, second.label)
    assert len(torch.cat([first.operator.mask, second.operator.mask]).unique(dim=0)) == 12


def test_one_mask_applies_to_every_split():
    data = build_data("points", size=24, one_mask=True, pattern="both")
    for first, second in combinations([data.make_sample(split, 1) for split in SPLITS], 2):
        assert torch.equal(first.operator.mask, second.operator.mask)
        assert not torch.equal(first.label, second.label)


def test_no_shape_is_in_two_splits(tmp_path):
    rng = np.random.default_rng(0)
    for release in ("one/02691156/points", "two/02691156/points"):
        (tmp_path / release).mkdir(parents=True)
        for index in range(20):
            np.savetxt(tmp_path / release / f"{index}.pts", rng.normal(size=(30, 3)))
    data = build_data("shapenet", root=str(tmp_path), size=24)
    names = [[shape.name for shape in data.members[split]] for split in SPLITS]
    assert [len(split) for split in names] == [16, 2, 2]
    assert len({name for split in names for name in split}) == 20


@pytest.mark.parametrize("up", "xyz")
def test_up_selects_the_rotation_axis(up, tmp_path):
    mast = np.outer(np.linspace(0, 1, 50), [axis == up for axis in "xyz"])
    for index in range(3):
        np.save(tmp_path / f"{index}.npy", mast)
    target = {"elevation_deg": 0, "attitude_deg": 0}
    data = build_data("shapenet", root=str(tmp_path), size=32, up=up, target=target)
    pixels = data.make_sample("test", 0).label[0].abs().square()
    assert pixels[16, 16] > 0.99 * pixels.sum()


def test_a_recording_is_labeled_by_the_range_doppler_image(aircraft):
    profiles, _, truth = aircraft
    np.save("transposed.npy", 1e-12 * profiles.T)
    batch = build_data(
        "measured", path="transposed.npy", pulse_axis=0, ratio=1, snr_db=200
    ).make_sample("test", 0)
    image = reconstruct(batch.echo, domain="frequency", model="rd").image
    for actual in (batch.label, image):
        np.testing.assert_allclose(actual[0], truth / abs(truth).max(), atol=1e-5)


def test_an_incomplete_recording_cannot_be_a_reference(aircraft):
    profiles, mask, _ = aircraft
    np.save("gaps.npy", profiles * mask)
    with pytest.raises(InputError, match="complete"):
        build_data("measured", path="gaps.npy")


def test_workers_need_no_shared_memory():
    data = build_data("aircraft", size=24)
    data.workers, data.batching = 1, Batching(1, strip_cells=4)
    batch, expected = next(iter(data.train_dataloader())), data.make_sample("train", 0)
    assert torch.equal(batch.strip.echo, expected.strip.echo)
    assert torch.equal(batch.operator.mask, expected.operator.mask)
    assert not any(t.is_shared() for t in (batch.echo, batch.strip.label, batch.operator.mask))
