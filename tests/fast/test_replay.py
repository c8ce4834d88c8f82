"""Replayed calls must equal direct calls."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch

from isarlab import Aperture, build_model, load_model, reconstruct
from isarlab.data.build import build_data
from isarlab.data.loaders import Batching
from isarlab.data.samples import concatenate_batches
from isarlab.fast import bayesian, equilibrium, l1, replay
from isarlab.fast.replay import call_with_replay, compute_signature, copy_to_device, map_tensors
from isarlab.physics import gaps
from isarlab.physics.gaps import GapStructure
from isarlab.solvers.anderson import Anderson
from isarlab.solvers.broyden import Broyden
from isarlab.training.bayesian import compute_losses_and_gradient

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_mapping_tensors_drops_cached_properties():
    aperture = Aperture(torch.tensor([[[True, False, False, False]]]), (2, 4))
    assert aperture.ratio == 0.25
    copy = map_tensors({"apertures": [aperture]}, torch.logical_not)["apertures"][0]
    assert (copy.ratio, aperture.ratio) == (0.75, 0.25)


@torch.no_grad()
def test_a_signature_follows_settings_and_shapes_but_not_values():
    model, tensors = load_model(), []
    before = compute_signature(model, tensors)
    assert {id(t) for t in tensors} == {id(p) for p in model.parameters()}
    assert (
        compute_signature(map_tensors(model, lambda t: copy_to_device(t, t.device).zero_()), [])
        == before
    )
    model.solver_steps += 1
    assert compute_signature(model, []) != before
    assert compute_signature(torch.ones(2), []) != compute_signature(torch.ones(3), [])


def test_hooks_and_users_classes_have_no_signature():
    class Custom(torch.nn.Module):
        pass

    hooked = load_model()
    hooked.cnn.register_forward_hook(lambda *_: None)
    for model in (Custom(), hooked):
        with pytest.raises(TypeError):
            compute_signature(model, [])


@pytest.fixture
def list_graphs(monkeypatch):
    """A function that lists the graphs recorded during the test."""
    monkeypatch.setattr(replay, "_THREAD_STATE", replay._ThreadState())
    return lambda: [key for cache in replay._THREAD_STATE.caches.values() for key in cache.graphs]


def make_batches(count, batching=None, device="cuda", **settings):
    data = build_data("aircraft", size=(48, 64), ratio=[0.3, 0.7], **settings)
    data.batching = batching or Batching()
    return [
        concatenate_batches([data.make_sample("train", 2 * index + item) for item in (0, 1)]).to(
            device
        )
        for index in range(count)
    ]


def call_on_meta_device_first(function, *arguments):
    """Meta tensors hold no values, so reading one, which would synchronize a GPU, raises."""
    gpu_arguments = [torch.tensor(a) if isinstance(a, range) else a for a in arguments]
    compute_signature(gpu_arguments, [])
    function(*map_tensors(gpu_arguments, lambda t: copy_to_device(t, torch.device("meta"))))
    return function(*arguments)


@torch.no_grad()
@pytest.mark.parametrize("pattern", ["azimuth", "both"])
def test_replayed_functions_never_synchronize(pattern, monkeypatch):
    spy = Mock(side_effect=call_on_meta_device_first)
    for module in (equilibrium, bayesian, l1):
        monkeypatch.setattr(module, "call_with_replay", spy)
    monkeypatch.setattr(bayesian, "can_split_rows", lambda *_: False)
    monkeypatch.setattr(
        equilibrium,
        "enable_graph_replay",
        lambda plain, _: equilibrium.ReplayedSolver(
            plain.memory, plain.tolerance, plain.max_steps, plain
        ),
    )
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    (batch,) = make_batches(1, Batching(2, strip_cells=16), "cpu", pattern=pattern)
    for model in (
        load_model("admm", max_steps=10),
        load_model("fista", max_steps=10),
        load_model("sbl", rounds=1),
        build_model("adndeq", width=8, max_steps=3),
        build_model(
            "adndeq", width=8, max_steps=3, solver="broyden", denoiser="prior", precision="float32"
        ),
        build_model("priornet", stages=2, finish=False, precision="float32"),
    ):
        spy.reset_mock()
        model(batch.echo, batch.operator)
        assert spy.called
    call_on_meta_device_first(compute_losses_and_gradient, model, "log", batch, GapStructure())


@needs_gpu
@torch.no_grad()
@pytest.mark.parametrize("name", ["fista", "admm", "sbl", "priornet", "adndeq"])
@pytest.mark.parametrize("pattern", ["azimuth", "both"])
def test_new_echoes_masks_and_weights_reach_a_recorded_model(
    name, pattern, list_graphs, monkeypatch
):
    # The default's exact last stage, for few pulses, is never recorded.
    monkeypatch.setattr(gaps, "_MAX_EXACT_SOLVE_COST", 0)
    model, batches = load_model(name).cuda(), make_batches(6, pattern=pattern)
    start = {key: value.clone() for key, value in model.state_dict().items()}

    def compute_images():
        model.load_state_dict(start)
        for batch in batches:
            for weight in model.parameters():
                weight.mul_(0.99)
            yield model(batch.echo, batch.operator).image

    with monkeypatch.context() as patch:
        patch.setattr(replay, "_MAX_INPUT_BYTES", 0)
        plain = list(compute_images())
    assert not list_graphs()
    torch.testing.assert_close(list(compute_images()), plain, rtol=1e-3, atol=1e-4)
    assert list_graphs()


@needs_gpu
@torch.no_grad()
def test_a_replayed_gradient_equals_the_plain_one(list_graphs):
    model = load_model(precision="float32").cuda().train()
    for batch in make_batches(5, Batching(2, strip_cells=16)):
        replayed = call_with_replay(
            compute_losses_and_gradient, model, "log", batch, GapStructure()
        )
        plain = compute_losses_and_gradient(model, "log", batch, GapStructure())
        torch.testing.assert_close(replayed, plain, rtol=1e-2, atol=1e-3)
    assert len(list_graphs()) == 1


@needs_gpu
def test_threads_and_inference_mode_have_separate_graphs(aircraft, error_db, monkeypatch):
    monkeypatch.setattr(gaps, "_MAX_EXACT_SOLVE_COST", 0)
    profiles, mask, _ = aircraft

    def compute_image(shift):
        with torch.inference_mode(shift % 3 == 0):
            return reconstruct(torch.tensor(profiles).roll(shift, 1), mask, device="cuda").image

    sequential_images = [compute_image(shift) for shift in range(24)]
    with ThreadPoolExecutor(3) as pool:
        for concurrent_image, expected in zip(
            pool.map(compute_image, range(24)), sequential_images, strict=True
        ):
            assert error_db(concurrent_image, expected) < -60


@needs_gpu
@torch.no_grad()
def test_graphs_stay_within_their_memory_fraction(list_graphs, monkeypatch):
    monkeypatch.setattr(replay, "_MAX_MEMORY_FRACTION", 2**24 / torch.cuda.mem_get_info()[1])
    for size in range(1, 200):
        for value in range(4):
            assert (
                call_with_replay(torch.neg, torch.full((size, 500), value).cuda()).eq(-value).all()
            )
    assert 0 < len(list_graphs()) < 100


@pytest.mark.parametrize("plain", [Anderson(3, 1e-9, 12, 0.3), Broyden(3, 1e-9, 12)])
def test_a_replayed_solver_takes_the_plain_ones_steps(plain):
    weight, start = 0.3 * torch.randn(9, 9), torch.randn(2, 9)
    solvers = plain, equilibrium.ReplayedSolver(3, 1e-9, 12, plain)
    solutions = [solver.solve(lambda q: (q @ weight).tanh() + 1, start) for solver in solvers]
    torch.testing.assert_close(*map(vars, solutions), atol=0, rtol=0)
