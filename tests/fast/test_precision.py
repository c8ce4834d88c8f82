from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from isarlab import load_model, reconstruct
from isarlab.data.build import build_data
from isarlab.fast.precision import disable_tf32, use_single_precision

EXPRESSIONS = {
    "zeros": lambda: torch.zeros(3),
    "dtype is None": lambda: torch.empty(3, dtype=None).zero_(),
    "randn": lambda: torch.randn(40, generator=torch.Generator().manual_seed(0)),
    "linspace": lambda: torch.linspace(-1, 0.7, 101),
    "linspace from a tensor": lambda: torch.linspace(torch.tensor(0.1), 1, 7),
    "fftfreq": lambda: torch.fft.fftfreq(7),
    "float arange": lambda: torch.arange(0, 1, 0.1),
    "integer arange": lambda: torch.arange(5),
    "complex full": lambda: torch.full((2,), 0.1j),
    "integer full": lambda: torch.full((2,), 3),
    "Python floats": lambda: torch.tensor([[0.1, 2]]),
    "Python complex": lambda: torch.as_tensor(0.1j),
    "NumPy array": lambda: torch.as_tensor(np.array([0.1])),
    "NumPy scalars": lambda: torch.tensor([np.float64(0.1)]),
    "from_numpy": lambda: torch.from_numpy(np.array([0.1])),
    "integer times float": lambda: 0.1 * torch.arange(99),
    "integer times NumPy float": lambda: torch.arange(99) * np.float64(0.1),
    "integer times complex": lambda: torch.arange(99) * 0.1j,
    "integer division": lambda: torch.arange(99) / torch.tensor(7),
    "reflected division": lambda: 3 / torch.arange(1, 99),
    "reflected power": lambda: 0.9 ** torch.arange(99),
    "integer square root": lambda: torch.arange(99).sqrt(),
    "FFT of a mask": lambda: torch.fft.fft(torch.arange(9) < 4),
    "where": lambda: torch.where(torch.arange(3) < 1, 0.1, 2.0),
    "double": lambda: torch.arange(3).double() / 7,
    "float64 keyword": lambda: torch.ones(3, dtype=torch.float64) / 7,
    "float64 argument": lambda: torch.arange(3).to(torch.float64),
    "Python type as dtype": lambda: torch.arange(3, dtype=float),
    "like a float64 tensor": lambda: torch.zeros_like(torch.ones(2).double()),
    "layer": lambda: torch.nn.BatchNorm2d(2).weight,
}


@pytest.fixture
def restore_default_dtype():
    yield
    torch.set_default_dtype(torch.float32)


def test_overlapping_contexts_restore_the_tf32_flag():
    """Two threads exit in the order in which they entered."""
    flags = torch.backends.cudnn.conv
    expected, first, second = flags.fp32_precision, disable_tf32(), disable_tf32()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert flags.fp32_precision == "ieee"
    second.__exit__(None, None, None)
    assert flags.fp32_precision == expected != "ieee"


@pytest.mark.usefixtures("restore_default_dtype")
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_single_precision_is_bit_identical_to_a_float32_default(name):
    expected = EXPRESSIONS[name]()
    torch.set_default_dtype(torch.float64)
    with use_single_precision():
        actual = EXPRESSIONS[name]()
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


@pytest.mark.usefixtures("restore_default_dtype")
def test_single_precision_does_not_affect_other_threads():
    torch.set_default_dtype(torch.float64)
    with use_single_precision(), ThreadPoolExecutor(1) as pool:
        assert torch.get_default_dtype() == torch.float64
        assert pool.submit(torch.zeros, 1).result().dtype == torch.float64
    assert torch.zeros(1).dtype == torch.float64


@pytest.mark.usefixtures("restore_default_dtype")
@pytest.mark.parametrize("name", ["adn", "adndeq", "priornet", "sbl", "fista", "omp"])
@pytest.mark.parametrize("context", ["autocast", "float64"])
def test_autocast_and_the_default_dtype_do_not_change_the_image(name, context, aircraft, error_db):
    profiles, mask, _ = aircraft
    steps = {"align": True, "autofocus": "entropy", "keystone": True} if name == "adn" else {}
    batch = build_data("aircraft", size=32, ratio=0.5).make_sample("test", 0)

    @torch.no_grad()
    def compute_images():
        model = load_model(name)
        result = reconstruct(profiles, mask, model=model, **steps)
        return result.image, model(batch.echo, batch.operator).image

    expected = compute_images()
    torch.set_default_dtype(torch.float64 if context == "float64" else torch.float32)
    with torch.autocast("cpu", enabled=context == "autocast"):
        actual = compute_images()
        assert torch.is_autocast_enabled("cpu") or torch.get_default_dtype() == torch.float64
    assert error_db(actual[0], expected[0]) < -100
    assert error_db(actual[1], expected[1]) < -30 and actual[1].dtype == torch.complex64
