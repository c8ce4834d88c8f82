"""Every accelerated model must equal its plain model."""

import copy
import pickle

import pytest
import torch

from isarlab import load_model
from isarlab.data.build import build_data
from isarlab.factory import accelerate_model
from isarlab.fast import budgets
from isarlab.fast.layers import FastDnCNN
from isarlab.io.weights import find_shipped_weights, read_weights
from isarlab.models.parts.dncnn import DnCNN
from isarlab.models.registry import MODELS, get_defaults, is_trainable

NAMES = sorted(MODELS.entries)


def build_plain_and_fast(name):
    settings, tensors = {}, None
    if find_shipped_weights(name):
        weights = read_weights(name)
        settings = {k: v for k, v in weights.settings.items() if k in get_defaults(MODELS[name])}
        tensors = weights.tensors
    if name in ("fista", "admm"):
        settings = {"threshold": 0.05, "tolerance": 1e-5}
    plain = MODELS[name](
        **settings | ({"max_steps": 6, "warm_start": False} if name == "adndeq" else {})
    )
    plain.load_state_dict(tensors or plain.state_dict())
    return plain.eval(), accelerate_model(copy.deepcopy(plain), "float32", skip_empty_cells=False)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("pattern", ["azimuth", "both"])
def test_images_and_gradients_equal_the_plain_models(name, pattern, error_db, monkeypatch):
    monkeypatch.setattr("isarlab.fast.precision.has_bfloat16", lambda _: False)
    monkeypatch.setattr(budgets, "DNCNN_TILE", budgets.Budget(700, 700))
    monkeypatch.setattr(budgets, "L1_BLOCK", budgets.Budget(500, 500))
    batch = build_data("aircraft", size=(32, 40), pattern=pattern, ratio=0.5).make_batch(
        "test", range(2)
    )
    plain, fast = build_plain_and_fast(name)
    assert not any("fast" in type(part).__module__ for part in plain.modules())
    with torch.no_grad():
        actual, expected = (model(batch.echo, batch.operator).image for model in (fast, plain))
    assert error_db(actual, expected) < -55
    if is_trainable(plain):
        for model in (plain, fast):
            (model(batch.echo, batch.operator).image - batch.label).abs().square().sum().backward()
        actual, expected = (
            torch.cat([p.grad.flatten() for p in m.parameters() if p.grad is not None])
            for m in (fast, plain)
        )
        assert error_db(actual, expected) < -35


@pytest.mark.parametrize("name", ["fista", "admm"])
def test_the_adaptive_threshold_converges_to_the_plain_image(name, error_db):
    batch = build_data("aircraft", size=64, ratio=0.5).make_batch("test", range(2))
    images = (m(batch.echo, batch.operator).image for m in (load_model(name), MODELS[name]()))
    assert error_db(*images) < -35


@torch.no_grad()
@pytest.mark.parametrize("name", ["adn", "adndeq", "priornet", "fista"])
@pytest.mark.slow
def test_a_loaded_model_can_be_pickled_and_compiled(name, error_db):
    batch, model = (
        build_data("aircraft", size=32, ratio=0.5).make_sample("test", 0),
        load_model(name),
    )
    expected = model(batch.echo, batch.operator).image
    torch.compiler.reset()
    # The default backend needs a C++ compiler and minutes; this one traces in the same way.
    for duplicate in (pickle.loads(pickle.dumps(model)), torch.compile(model, backend="aot_eager")):
        assert error_db(duplicate(batch.echo, batch.operator).image, expected) < -35


@pytest.mark.parametrize("name", NAMES)
def test_acceleration_keeps_the_parameters_and_their_keys(name):
    plain = MODELS[name]()
    expected = plain.state_dict(keep_vars=True)
    actual = accelerate_model(plain).state_dict(keep_vars=True)
    assert list(actual) == list(expected)
    assert all(actual[key] is tensor for key, tensor in expected.items())


def test_acceleration_changes_no_class_and_draws_no_random_numbers():
    plain = DnCNN(width=4).eval()
    random_state = torch.get_rng_state()
    fast = accelerate_model(plain, "float32")
    assert (type(plain), type(fast)) == (DnCNN, FastDnCNN)
    assert not fast.training and fast.precision == "float32"
    assert torch.equal(torch.get_rng_state(), random_state)
    fast.register_forward_hook(lambda *_: pytest.fail("the hook reached the plain module"))
    plain(torch.ones(1, 4, 4, dtype=torch.complex64))


def test_shared_modules_stay_shared_and_subclasses_are_not_replaced():
    class Subclass(DnCNN):
        pass

    shared = DnCNN(width=4)
    first, second, third = accelerate_model(torch.nn.Sequential(shared, shared, Subclass(width=4)))
    assert first is second and type(first) is FastDnCNN
    assert type(third) is Subclass
