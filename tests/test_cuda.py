"""A GPU gives what a CPU gives. Its networks run in bfloat16, which sets the tolerances."""

import numpy as np
import pytest
import torch

import isarlab
from isarlab import Radar, reconstruct
from isarlab.data.build import build_data
from isarlab.data.example import simulate_example_recording
from isarlab.io.weights import SHIPPED_WEIGHTS_DIRECTORY

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = "cpu", "cuda"
CLASSICAL = ["rd", "fista", "admm", "reweighted", "sl0", "omp", "iaa", "sbl"]
RADAR = Radar(9e9, 4e8, 100)
FOCUSING = {"align": True, "autofocus": True}


def reconstruct_on_both(echo, mask, **options):
    """With the echo on each device in turn, so that the results are there too."""
    inputs = torch.as_tensor(echo), torch.as_tensor(mask)
    return [reconstruct(*(v.to(device) for v in inputs), **options) for device in DEVICES]


def draw_scene(scenes="aircraft", pattern="azimuth", ratio=0.5, size=(64, 96)):
    batch = build_data(scenes, size=size, pattern=pattern, ratio=ratio, snr_db=25).make_sample(
        "test", 0
    )
    return batch.echo[0], batch.aperture.mask[0]


@pytest.mark.parametrize("pattern", ["azimuth", "gapped", "range", "both"])
@pytest.mark.parametrize(
    "model",
    CLASSICAL + sorted(path.stem for path in SHIPPED_WEIGHTS_DIRECTORY.glob("*.safetensors")),
)
def test_every_model(model, pattern, error_db):
    on_cpu, on_gpu = reconstruct_on_both(
        *draw_scene(pattern=pattern), domain="frequency", model=model
    )
    assert error_db(on_gpu.image.cpu(), on_cpu.image) < -25


@pytest.mark.parametrize("ratio", [0.12, 0.5])
@pytest.mark.parametrize("pattern", ["azimuth", "periodic", "block", "range_gapped", "both_gapped"])
@pytest.mark.parametrize("scenes", ["aircraft", "points"])
def test_the_default_model_and_error_bars(scenes, pattern, ratio):
    on_cpu, on_gpu = reconstruct_on_both(
        *draw_scene(scenes, pattern, ratio, (64, 192)), domain="frequency"
    )
    assert (on_gpu.image.cpu() - on_cpu.image).norm() < on_cpu.std.norm()
    assert float(on_gpu.std.norm()) == pytest.approx(float(on_cpu.std.norm()), rel=0.2)


@pytest.mark.parametrize(
    "options",
    [
        {"oversample": 2},
        {"window": "taylor"},
        {"gate": slice(8, 56)},
        {"polar": True, "radar": RADAR, "turn_rad": 0.05},
        *({"autofocus": method} for method in (True, "pga", "entropy", "alternating")),
    ],
    ids=str,
)
def test_each_option(options, error_db):
    on_cpu, on_gpu = reconstruct_on_both(*draw_scene(), domain="frequency", **options)
    assert error_db(on_gpu.image.abs().cpu(), on_cpu.image.abs()) < -20


@pytest.mark.parametrize("ratio", [0.5, 1])
@pytest.mark.parametrize(
    "steps",
    [FOCUSING, FOCUSING | {"keystone": True, "manoeuvre": True}, {"auto": True}],
    ids=str,
)
def test_a_moving_target(steps, ratio, error_db):
    moving = simulate_example_recording(128, ratio, walk_cells=10, phase_error=3)
    on_cpu, on_gpu = reconstruct_on_both(
        moving["echo"], moving["mask"], domain="range", radar=RADAR, **steps
    )
    assert on_gpu.applied == on_cpu.applied
    assert error_db(on_gpu.image.abs().cpu(), on_cpu.image.abs()) < -15
    assert float(on_gpu.turn_rad) == pytest.approx(float(on_cpu.turn_rad), rel=0.05, nan_ok=True)


def test_what_is_measured_from_a_result():
    results = reconstruct_on_both(*draw_scene(), domain="frequency", radar=RADAR)
    errors = [isarlab.held_out_error_db(result) for result in results]
    assert errors[1] == pytest.approx(errors[0], abs=1)
    on_cpu, on_gpu = (isarlab.find_scatterers(result, 15) for result in results)
    np.testing.assert_allclose(np.sort(on_gpu["range_m"]), np.sort(on_cpu["range_m"]), atol=0.05)
    on_cpu, on_gpu = (isarlab.sharpest_interval(r.echo, r.mask, domain=r.domain) for r in results)
    assert on_gpu == on_cpu


@pytest.mark.parametrize(
    "arguments",
    [
        ("--auto", "--sharpest", "--held-out"),
        ("--align", "--autofocus", "--frames", "--length", 128),
        ("--align", "--autofocus", "--carrier-hz", 9e9, "--bandwidth-hz", 4e8),
    ],
    ids=str,
)
def test_the_command(arguments, cli, error_db):
    np.save(
        "echo.npy", simulate_example_recording((64, 256), 0.5, walk_cells=10, phase_error=3)["echo"]
    )
    images = []
    for index, device in enumerate(DEVICES):
        cli("image", "echo.npy", "-o", f"{index}.npz", "--device", device, *arguments)
        images.append(abs(np.load(f"{index}.npz")["image"]))
    assert error_db(*images) < -12
