"""Every model, on seeded random sizes, masks, types, strides and scales."""

import numpy as np
import pytest
import torch

from isarlab import InputError, Radar, build_model, reconstruct
from isarlab.io.weights import SHIPPED_WEIGHTS_DIRECTORY, load_model
from isarlab.models.registry import MODELS


def load_or_build_model(name):
    return (
        load_model(name)
        if (SHIPPED_WEIGHTS_DIRECTORY / f"{name}.safetensors").exists()
        else build_model(name)
    )


def draw_case(rng):
    rows, pulses = rng.choice([1, 2, 3, 7, 16, 23, 40], 2)
    shape = (2, rows, pulses) if rng.random() < 0.3 else (rows, pulses)
    image = rng.normal(size=(*shape, 2)).view(complex)[..., 0] * (0.02 + (rng.random(shape) < 0.05))
    echo = np.fft.ifft2(image).astype(rng.choice([np.complex64, np.complex128]))
    echo = [echo, np.asfortranarray(echo), echo[..., ::-1]][rng.integers(3)]
    mask = rng.random([(pulses,), (rows, pulses), (rows, 1)][rng.integers(3)]) < rng.random()
    mask.flat[rng.integers(mask.size)] = True
    return echo, mask


def get_global_state():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),  # noqa: NPY002 (the global state is what is checked)
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        torch.is_autocast_enabled("cpu"),
        torch.get_float32_matmul_precision(),
    )


@pytest.mark.parametrize("name", sorted(MODELS.entries))
def test_the_image_is_finite_and_scales_with_the_echo(name):
    model = load_or_build_model(name)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        echo, mask = draw_case(rng)
        # A power of two changes no rounding, so even a greedy method must agree exactly.
        scale = 2.0 ** [-66, 66, *rng.integers(-66, 67, 8)][seed]
        options = {"domain": "frequency", "model": model, "oversample": 2 if seed % 4 == 3 else 1}
        before = echo.copy(), mask.copy(), get_global_state()
        plain = reconstruct(echo, mask, **options).image
        scaled = reconstruct(echo * echo.real.dtype.type(scale), mask, **options).image
        assert np.isfinite(plain).all(), seed
        np.testing.assert_allclose(scaled / scale, plain, atol=1e-3 * abs(plain).max())
        np.testing.assert_equal((echo, mask, get_global_state()), before)


@pytest.mark.parametrize("name", sorted(MODELS.entries))
def test_degenerate_input_gives_zeros_or_one_error(name):
    options = {"domain": "range", "model": load_or_build_model(name)}
    echo = np.random.default_rng(0).normal(size=(12, 32)).view(complex)
    assert not reconstruct(0 * echo, **options).image.any()
    assert np.isfinite(reconstruct(echo, np.arange(16) == 5, **options).image).all()
    for bad, mask in (
        (echo, np.zeros(16)),
        (echo + np.inf, None),
        (echo, np.ones(12)),
        (echo[:, :0], None),
    ):
        with pytest.raises(InputError):
            reconstruct(bad, mask, **options)


@pytest.mark.parametrize(
    "steps",
    [
        {"align": True},
        *({"autofocus": method} for method in ("joint", "pga", "entropy", "alternating")),
        {"keystone": True, "manoeuvre": True},
        {"radar": Radar(1e10, 1e9, 100)},
        {"polar": True, "radar": Radar(1e10, 5e9, 100), "turn_rad": 0.4},
    ],
    ids=str,
)
def test_motion_compensation_gives_a_finite_image_or_one_error(steps):
    image_count = 0
    for seed in range(30):
        echo, mask = draw_case(np.random.default_rng(seed))
        before = get_global_state()
        for samples in (echo, 0 * echo) if seed % 3 == 0 else (echo,):
            try:
                image = reconstruct(samples, mask, domain="frequency", model="rd", **steps).image
            except InputError:
                assert min(echo.shape[-2:]) < 8
            else:
                image_count += 1
                assert np.isfinite(image).all(), seed
        assert get_global_state() == before
    assert image_count >= 4


def test_an_image_past_the_limit_is_refused_before_it_is_copied():
    with pytest.raises(InputError, match="more than"):
        reconstruct(np.broadcast_to(np.complex64(1), (100_000, 100_000)), domain="range")
