"""Imaging, measuring and training on a stand-in for a GPU, so that mixed devices fail on a CPU."""

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

import isarlab
from isarlab.lightning import AdnModule, AircraftDataModule
from isarlab.preprocessing import validation
from isarlab.training.recipes import get_module_class

# Any type that has no code path of its own in isarlab. Nothing is ever allocated on it.
STAND_IN = torch.device("xpu", 0)
RADAR = isarlab.Radar(1e10, 4e8, 100)
CLASSICAL = ["rd", "fista", "admm", "reweighted", "sl0", "omp", "iaa", "sbl"]
LEARNED = ["priornet", "adn", "adndeq", "admmnet", "dnadmmnet", "pin", "unet", "adsrnet"]
PULSES = np.arange(64)
MASKS = {
    "random": PULSES**2 % 17 < 9,
    "few": PULSES**2 % 31 < 5,
    "periodic": PULSES % 8 < 3,
    "frequencies": (np.arange(32) ** 2 % 11 < 5)[:, None],
    "both": (np.arange(32) % 5 > 0)[:, None] & (PULSES**2 % 17 < 9),
}


def is_on_stand_in(value):
    return isinstance(value, Tensor) and value.__dict__.get("_is_on_stand_in", False)


def is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu")


def is_stand_in(value):
    return isinstance(value, torch.device) and value.type == STAND_IN.type


class StandInDevice(TorchFunctionMode):
    """Computes on the CPU, but tracks which tensors are on `STAND_IN` and applies CUDA's rules.

    torch turns a mode off inside `backward`, so only forward passes and optimizers are checked.
    """

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name in ("__get__", "__set__"):
            return self._access_property(function, name, args)
        if name in ("_parse_to", "_has_compatible_shallow_copy_type", "device"):
            return function(*args, **kwargs)
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        is_tagged = any(map(is_on_stand_in, tensors))
        devices = [leaf for leaf in leaves if is_device(leaf)]
        if devices or name == "cpu":
            is_tagged = any(map(is_stand_in, devices))
        elif name in ("to", "type_as") and len(tensors) == 2:
            is_tagged = is_on_stand_in(tensors[1])
        elif name == "copy_" or name.startswith("new_"):
            is_tagged = is_on_stand_in(tensors[0])
        elif is_tagged:
            self._check_devices(name, args, tensors)
        args, kwargs = tree_map(lambda x: "cpu" if is_stand_in(x) else x, (args, kwargs))
        result = function(*args, **kwargs)
        if tensors and result is tensors[0] and is_on_stand_in(result) != is_tagged:
            result = result.clone()
        for leaf in tree_leaves(result) if is_tagged else ():
            if isinstance(leaf, Tensor):
                leaf._is_on_stand_in = True
        return result

    def _check_devices(self, name, args, tensors):
        if name in ("numpy", "__array__"):
            raise TypeError(f"{name} of a tensor that is not on the CPU")
        if name in ("__getitem__", "__setitem__") and is_on_stand_in(args[0]):
            # Indices may be on the CPU, and so may a value that is copied into a slice.
            has_indices = any(isinstance(index, Tensor) for index in tree_leaves(args[1]))
            tensors = tensors[-1:] if has_indices and isinstance(args[-1], Tensor) else []
            tensors = tensors if name == "__setitem__" else []
        if any(tensor.ndim and not is_on_stand_in(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")

    def _access_property(self, function, name, args):
        field = function.__self__.__name__
        if name == "__set__":
            if field == "data":
                args[0]._is_on_stand_in = is_on_stand_in(args[1])
            return function(*args)
        result = function(*args)
        if not is_on_stand_in(args[0]):
            return result
        if isinstance(result, Tensor):
            result._is_on_stand_in = True
        return {"device": STAND_IN, "is_cpu": False}.get(field, result)


class StandInAccelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


@pytest.fixture(autouse=True)
def _stand_in(monkeypatch):
    monkeypatch.setattr(validation, "_resolve_device", lambda device, echo: device or echo.device)
    with StandInDevice():
        yield


def simulate_echo(has_motion=False):
    rng = np.random.default_rng(0)
    frequencies, times = (np.arange(length) / length - 0.5 for length in (32, 64))
    ranges_m = rng.uniform(-4, 4, (7, 2)) @ [np.cos(0.06 * times), -np.sin(0.06 * times)]
    ranges_m += 3 * times + times**2 if has_motion else 0
    wavenumbers = 4 * np.pi * (1e10 + 4e8 * frequencies[:, None]) / 299_792_458
    fading = np.cos(2 * (times - rng.uniform(-0.2, 0.2, (7, 1, 1))))
    echo = (fading * np.exp(-1j * wavenumbers * ranges_m[:, None])).sum(axis=0)
    return echo + rng.normal(size=(32, 64, 2)) @ [0.05, 0.05j]


def reconstruct_on_stand_in(echo, mask=None, **options):
    tensor = torch.from_numpy(echo).to(STAND_IN)
    result = isarlab.reconstruct(tensor, mask, **{"domain": "frequency"} | options)
    assert result.image.device == STAND_IN and result.image.isfinite().all()
    return result


def test_the_stand_in_applies_cudas_rules():
    values = torch.ones(3).to(STAND_IN)
    assert (values * torch.tensor(2.0) + torch.arange(3, device=values.device)).device == STAND_IN
    assert values[torch.tensor([0, 1])].cpu().numpy().sum() == 2
    for mix_devices in (lambda: values + torch.ones(3), lambda: torch.ones(3)[values.long()]):
        with pytest.raises(RuntimeError, match="same device"):
            mix_devices()
    with pytest.raises(TypeError, match="not on the CPU"):
        values.numpy()


@pytest.mark.parametrize("mask", ["random", "both"])
@pytest.mark.parametrize("model", CLASSICAL + LEARNED)
def test_every_model_images(model, mask):
    reconstruct_on_stand_in(simulate_echo(), MASKS[mask], model=model)


@pytest.mark.parametrize("mask", ["few", "periodic", "frequencies"])
@pytest.mark.parametrize("options", [{}, {"oversample": 2, "window": "taylor"}], ids=str)
def test_the_default_model_images_structured_gaps(mask, options):
    reconstruct_on_stand_in(simulate_echo(), MASKS[mask], **options)


@pytest.mark.parametrize(
    "steps",
    [
        {"auto": True},
        {"align": True, "autofocus": True, "keystone": True, "manoeuvre": True},
        {"polar": True, "turn_rad": 0.06},
        *({"autofocus": method} for method in ("pga", "entropy", "alternating")),
    ],
    ids=str,
)
def test_motion_is_compensated(steps):
    echo = simulate_echo(has_motion="polar" not in steps)
    assert reconstruct_on_stand_in(echo, MASKS["random"], radar=RADAR, **steps).applied


def test_interference_is_removed():
    echo = simulate_echo()
    echo[:, 10:20] += 50 * np.random.default_rng(1).normal(size=(32, 10))
    assert reconstruct_on_stand_in(echo).jammed_pulses.sum() == 10


@pytest.mark.parametrize(("mask", "gate"), [("random", None), ("periodic", slice(3, 29))])
def test_a_result_is_measured(mask, gate):
    result = reconstruct_on_stand_in(simulate_echo(), MASKS[mask], radar=RADAR, gate=gate)
    table = isarlab.find_scatterers(result)
    assert np.isfinite(isarlab.echo_of(table, result)).all() and len(table["row"]) >= 7
    assert np.isfinite(isarlab.held_out_error_db(result))
    assert isarlab.sharpest_interval(result.echo, result.mask, domain=result.domain).stop <= 64


@pytest.mark.parametrize("name", [*LEARNED, "lbfgs"])
def test_every_model_takes_a_training_step(name):
    model = isarlab.build_model("adn" if name == "lbfgs" else name)
    module = AdnModule(model, scenes=2) if name == "lbfgs" else get_module_class(model)(model)
    data = AircraftDataModule(size=24, train_scenes=4, validation_scenes=1, test_scenes=1)
    strategy = SingleDeviceStrategy(STAND_IN, accelerator=StandInAccelerator())
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = pl.Trainer(strategy=strategy, max_steps=1, enable_model_summary=False, **quiet)
    trainer.fit(module, data)
    assert trainer.global_step == 1
    assert trainer.callback_metrics["train/loss"].isfinite()
