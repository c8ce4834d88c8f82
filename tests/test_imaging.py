import subprocess
import sys

import numpy as np
import pytest
import torch

from isarlab import InputError, load_model, read_echo, reconstruct
from isarlab.imaging import estimate_target_rotation, form_image, restore_state
from isarlab.motion.autofocus.methods import METHODS
from isarlab.motion.pipeline import MotionOptions, compensate_motion
from isarlab.preprocessing.pipeline import preprocess_echo
from tests.scenes import HALF_MASK, RADAR, ROTATION_RAD, TRANSLATION_M, simulate_echo

MODELS = ["rd", "fista", "admm", "adn", "adndeq", "sbl", "priornet"]
each_model = pytest.mark.parametrize("model", MODELS)


def to_frequency(profiles):
    return np.fft.fft(np.fft.ifftshift(profiles, axes=0), axis=0, norm="ortho")


@pytest.mark.parametrize("shape", [(8, 6), (7, 9)])
def test_range_doppler_follows_the_documented_convention(shape):
    echo = torch.randn(shape, dtype=torch.complex64).numpy()
    profiles = np.fft.fftshift(np.fft.ifft(echo, axis=0, norm="ortho"), axes=0)
    image = np.fft.fftshift(np.fft.fft(profiles, axis=1, norm="ortho"), axes=1)
    for samples, domain in ((echo, "frequency"), (profiles, "range")):
        result = reconstruct(samples, domain=domain, model="rd")
        np.testing.assert_allclose(result.image, image, atol=1e-5)


@pytest.mark.parametrize("model", MODELS[1:])
def test_a_model_beats_zero_filling_from_either_domain(model, aircraft, error_db):
    profiles, mask, truth = aircraft
    zero_filled = error_db(reconstruct(profiles, mask, model="rd").image, truth)
    for echo in (profiles, to_frequency(profiles)):
        assert error_db(reconstruct(echo, mask, model=model).image, truth) < zero_filled - 3


@each_model
@pytest.mark.parametrize("scale", [1e-20, 3 - 4j, 1e20])
def test_results_do_not_depend_on_the_units(model, scale, aircraft, error_db):
    profiles, mask, _ = aircraft
    module = load_model(
        model, **({"precision": "float32"} if model in ("adndeq", "priornet") else {})
    )
    plain = reconstruct(profiles, mask, model=module).image
    scaled = reconstruct((scale * profiles).astype(np.complex64), mask, model=module).image
    assert error_db(scaled.astype(complex) / scale, plain) < -45


@each_model
def test_a_stack_equals_the_items_imaged_separately(model, aircraft, error_db):
    profiles, mask, _ = aircraft
    echoes, masks = np.stack([profiles, 1e6 * profiles[::-1]]), np.stack([mask, ~mask])[:, None]
    result = reconstruct(torch.tensor(echoes), masks, model=model)
    assert isinstance(result.image, torch.Tensor)
    assert (echoes * np.exp(-1j * result.phase.numpy())).shape == echoes.shape
    for image, echo, item_mask in zip(result.image, echoes, masks, strict=True):
        assert error_db(image.numpy(), reconstruct(echo, item_mask, model=model).image) < -35


@each_model
def test_a_finer_grid_keeps_the_position_and_the_peak(model):
    image = np.zeros((33, 48), complex)
    image[16 + 5, 24 - 7] = 3j
    profiles = np.fft.ifft(np.fft.ifftshift(image, axes=1), axis=1, norm="ortho")
    fine = reconstruct(profiles, domain="range", model=model, oversample=2).image
    assert fine.shape == (66, 96)
    assert np.unravel_index(abs(fine).argmax(), fine.shape) == (33 + 10, 48 - 14)
    assert fine[43, 34] == pytest.approx(3j, rel=0.1)


@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (5, 3)])
@pytest.mark.parametrize(
    ("model", "autofocus"), [*((m, False) for m in MODELS), *(("sbl", m) for m in METHODS)]
)
def test_tiny_and_empty_echoes(model, shape, autofocus):
    echo = torch.randn(shape, dtype=torch.complex64)
    options = {"domain": "range", "model": model, "autofocus": autofocus}
    assert reconstruct(echo, **options).image.isfinite().all()
    assert not reconstruct(0 * echo, **options).image.any()


def test_missing_pulses_may_hold_anything_and_need_no_mask_if_empty(aircraft):
    profiles, mask, _ = aircraft
    expected = reconstruct(profiles, mask, model="fista").image
    for filler, input_mask in (
        (np.inf, mask),
        (np.nan, mask.astype(int)),
        (np.nan, None),
        (0, None),
    ):
        image = reconstruct(np.where(mask, profiles, filler), input_mask, model="fista").image
        np.testing.assert_array_equal(image, expected)


def test_odd_memory_layouts_are_read_and_left_untouched(aircraft):
    profiles, mask, _ = aircraft
    expected = reconstruct(profiles, mask, model="rd").image
    frozen = np.asfortranarray(profiles).astype(">c16")
    frozen.flags.writeable = False
    for echo in (frozen, profiles[::-1].copy()[::-1], torch.tensor(profiles.T.conj()).mH):
        np.testing.assert_allclose(reconstruct(echo, mask, model="rd").image, expected, atol=1e-5)
        np.testing.assert_array_equal(np.asarray(echo.tolist()), profiles)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"echo": np.ones((4, 6))}, "complex"),
        ({"echo": np.ones(6, complex)}, "range, pulses"),
        ({"echo": np.full((4, 6), np.inf + 0j)}, "NaN or Inf"),
        ({"echo": "text"}, "numbers"),
        ({"mask": np.ones(4, bool)}, "broadcast"),
        ({"mask": np.zeros(6, bool)}, "no sample"),
        ({"mask": np.arange(6)}, "indices"),
        ({"mask": np.eye(4, 6)}, "frequency"),
        ({"domain": None}, "set domain"),
        ({"domain": "time"}, "range, frequency"),
        ({"model": "unknown"}, "adndeq"),
        ({"oversample": 0}, "oversample"),
        ({"device": "nowhere"}, "device"),
        ({"device": "mps"}, "not supported"),
    ],
)
def test_bad_input_gets_one_clear_error(change, message):
    echo = torch.randn(4, 6, dtype=torch.complex64).numpy()
    with pytest.raises(InputError, match=message):
        reconstruct(**{"echo": echo, "domain": "range", "model": "rd"} | change)


def test_imaging_leaves_the_random_state_alone_and_imports_no_training_stack():
    program = """
import sys, torch, isarlab
echo = torch.randn(8, 8, dtype=torch.complex64)
state = torch.get_rng_state()
isarlab.reconstruct(echo, domain="range")
assert torch.equal(state, torch.get_rng_state())
assert not {"pytorch_lightning", "torchmetrics", "hydra", "wandb"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize("model", ["adn", "adndeq", "priornet"])
def test_the_shipped_networks_image_the_measured_yak42(model, third_party, error_db):
    profiles = read_echo(third_party / "echoes/Yak42.mat")
    mask = np.random.default_rng(0).random(256) < 0.5
    truth, zero_filled = (reconstruct(profiles, m, model="rd").image for m in (None, mask))
    result = reconstruct(profiles, mask, model=model)
    assert result.converged
    assert error_db(result.image, truth) < error_db(zero_filled, truth) - 5


def test_the_stages_give_the_result_of_reconstruct():
    echo, model = simulate_echo(rotation_rad=0.08, translation_m=TRANSLATION_M), load_model("rd")
    steps = {"align": True, "autofocus": True, "keystone": True, "manoeuvre": True}
    expected = reconstruct(echo, domain="frequency", model=model, radar=RADAR, **steps)
    state = preprocess_echo(echo, domain="frequency", radar=RADAR)
    state = compensate_motion(state, MotionOptions(**steps), model)
    actual = form_image(estimate_target_rotation(state, model), model)
    for name in ("image", "phase", "shift", "range_m", "turn_rad", "applied", "band"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
    np.testing.assert_array_equal(actual.unresampled.echo, expected.unresampled.echo)


def test_the_rotation_estimate_can_be_run_or_skipped():
    state = preprocess_echo(simulate_echo(), domain="frequency", radar=RADAR)
    skipped = form_image(state, "rd")
    assert np.isfinite(skipped.range_m).all() and np.isfinite(skipped.doppler_hz).all()
    assert np.isnan(skipped.turn_rad) and np.isnan(skipped.cross_range_m).all()
    assert skipped.turn_std_rad is None
    estimated = form_image(estimate_target_rotation(state, load_model("rd")), "rd")
    assert estimated.turn_rad == pytest.approx(ROTATION_RAD, rel=0.03)
    np.testing.assert_array_equal(estimated.image, skipped.image)


def test_the_rotation_estimate_needs_a_radar():
    state = preprocess_echo(simulate_echo(), domain="frequency")
    with pytest.raises(InputError, match="needs a radar"):
        estimate_target_rotation(state, load_model("rd"))


def test_a_restored_state_gives_the_same_image(error_db):
    result = reconstruct(simulate_echo(), HALF_MASK, domain="frequency", model="rd", align=True)
    state = restore_state(result)
    assert state.is_compensated and state.applied == ("align",)
    assert error_db(form_image(state, "rd").image, result.image) < -120
    assert restore_state(result, slice(8, 40)).aperture.shape == (64, 32)
