import numpy as np
import pytest
import torch

from isarlab import load_model, reconstruct
from isarlab.analysis.image_quality import compute_image_scores
from isarlab.data.build import build_data
from isarlab.data.samples import concatenate_batches
from isarlab.signal.power import compute_power

both_models = pytest.mark.parametrize("model", ["sbl", "priornet"])


def make_batch(name, count, **settings):
    data = build_data(name, **settings)
    return concatenate_batches([data.make_sample("test", index) for index in range(count)])


def draw_noise(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / 2**0.5


@torch.no_grad()
@pytest.mark.parametrize(
    "settings",
    [
        {"ratio": 0.05, "size": 256},
        {"snr_db": -10, "size": 256},
        {"snr_db": 40},
        {"pattern": "gapped"},
        {"pattern": "range"},
        {"pattern": "both"},
        {"size": (16, 32)},
    ],
    ids=str,
)
def test_the_default_has_less_error_than_l1_under_varied_conditions(settings):
    batch = make_batch("aircraft", 3, **{"size": 128, "ratio": 0.4} | settings)
    default, l1 = (
        compute_image_scores(load_model(name)(batch.echo, batch.operator).image, batch.label)
        for name in ("default", "fista")
    )
    assert default["psnr"].mean() > l1["psnr"].mean()
    assert default["complex_error_db"].mean() < l1["complex_error_db"].mean()


@torch.no_grad()
@pytest.mark.parametrize(
    ("model", "scenes"), [("priornet", "aircraft"), ("priornet", "points"), ("sbl", "aircraft")]
)
def test_the_noise_is_estimated(model, scenes):
    batch = make_batch(scenes, 2, ratio=0.5, snr_db=10)
    estimate = load_model(model)(1e3 * batch.echo, batch.operator)
    truth = 1e6 * compute_power(batch.label).mean(dim=(1, 2)) / 10
    assert (10 * (estimate.noise_power / truth).log10()).abs().max() < 2


@both_models
@pytest.mark.parametrize("gaps", ["none", "pulses", "frequencies", "both"])
@pytest.mark.parametrize("extent", [0.1, 0.5], ids=["empty cells", "crowded"])
def test_the_noise_of_a_clean_echo_is_correct_or_nan(model, gaps, extent):
    rng, index = np.random.default_rng(0), np.arange(96)[:, None]
    range_tones, doppler_tones = np.exp(
        2j * np.pi * index * rng.uniform(-extent, extent, (2, 1, 200))
    )
    echo = range_tones * draw_noise(rng, 1, 200) @ doppler_tones.T + 0.01 * draw_noise(rng, 96, 96)
    frequencies, pulses = rng.random((2, 96)) < 0.5
    mask = (pulses | (gaps in ("none", "frequencies"))) & (
        frequencies[:, None] | (gaps in ("none", "pulses"))
    )
    noise_power = reconstruct(echo, mask, domain="frequency", model=model).noise_power
    if extent == 0.5 or gaps == "both":
        assert np.isnan(noise_power)
    else:
        assert abs(10 * np.log10(noise_power) + 40) < 1


@torch.no_grad()
def test_the_error_discs_have_90_percent_coverage():
    batch = make_batch("aircraft", 12, ratio=[0.08, 0.8], snr_db=[-5, 25])
    estimate = load_model()(batch.echo, batch.operator)
    is_bright = compute_power(batch.label) > 1e-3 * compute_power(batch.label).amax(
        dim=(1, 2), keepdim=True
    )
    is_covered = compute_power(estimate.image - batch.label) < np.log(10) * estimate.std.square()
    assert 0.85 < is_covered[is_bright].float().mean() < 0.95


@both_models
@pytest.mark.parametrize("ratio", [1, 0.25, 0.06])
def test_pure_noise_gives_no_confident_target(model, ratio):
    rng = np.random.default_rng(0)
    result = reconstruct(
        draw_noise(rng, 128, 256), rng.random(256) < ratio, domain="range", model=model
    )
    assert (abs(result.image) / result.std).max() < 3
    assert abs(10 * np.log10(result.noise_power)) < (0.5 if ratio > 0.1 else 2.5)


@both_models
def test_weak_scatterers_in_complete_clean_data_are_preserved(model, error_db):
    image = make_batch("aircraft", 1, size=128).label[0].numpy()
    weak_amplitude = abs(image).max() * 10 ** (-50 / 20)
    image[5, 9] = weak_amplitude
    profiles = np.fft.ifft(np.fft.ifftshift(image, axes=1), axis=1, norm="ortho")
    result = reconstruct(profiles, domain="range", model=model)
    assert error_db(result.image, image) < -35
    assert result.image[5, 9] == pytest.approx(weak_amplitude, rel=0.1)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("phase", [0, 1.5, 3])
@pytest.mark.parametrize(("model", "ratio"), [("priornet", 1), ("priornet", 0.5), ("sbl", 1)])
def test_two_scatterers_under_a_cell_apart_are_resolved(model, axis, phase, ratio):
    rng = np.random.default_rng(0)
    ramp = 2 * np.pi * 0.3 * (np.arange(64) - 32) / 64
    echo = np.expand_dims(np.exp(1j * ramp) + np.exp(1j * (phase - ramp)), 1 - axis) / 64
    echo = echo + draw_noise(rng, 64, 64) * np.sqrt(np.mean(abs(echo) ** 2) / 1000)
    mask = rng.random(64) < ratio
    result = reconstruct(echo, mask, domain="frequency", model=model, oversample=2)
    assert result.std.shape == (128, 128)
    left, middle, right = np.take(abs(result.image), 64, axis=1 - axis)[63:66]
    assert middle < 0.3 * min(left, right)
    assert left == pytest.approx(right, rel=0.2)


@both_models
def test_an_off_grid_scatterer_is_one_pixel_of_the_true_value(model):
    rng = np.random.default_rng(0)
    index = np.arange(64)
    echo = 2j * np.exp(2j * np.pi * (-3.5 * index[:, None] + 7.5 * index) / 64) / 64
    echo = echo + draw_noise(rng, 64, 64) * 2 / 64 / 1000**0.5
    image = reconstruct(echo, domain="frequency", model=model, oversample=2).image
    assert image[64 + 7, 64 + 15] == pytest.approx(2j, rel=0.05)
    assert np.sort(abs(image), axis=None)[-2] < 0.1
