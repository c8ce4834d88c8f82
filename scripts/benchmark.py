"""Time isarlab against peer libraries, interleaved, with the same inputs, threads and weights.

    python scripts/benchmark.py [PART ...] [--device cuda] [--quick]

`pip install ".[peers]"` installs the peers. One that cannot be imported is skipped, with a note.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import benchmark_chain
import numpy as np
import peers
import torch
from timing import Job, check_agreement, measure_jobs, measure_process, print_comparison
from torch import Tensor

import isarlab
from isarlab.analysis.image_quality import compute_image_scores
from isarlab.data.build import build_data
from isarlab.data.loaders import Batching
from isarlab.data.samples import Batch
from isarlab.fast.allocator import retain_freed_memory
from isarlab.fast.equilibrium import enable_graph_replay
from isarlab.fast.precision import has_bfloat16
from isarlab.models.adn import Adn
from isarlab.models.adndeq import AdnDeq
from isarlab.physics.aperture import Aperture
from isarlab.signal.fourier import compress_doppler_unshifted, compress_range
from isarlab.solvers.anderson import Anderson
from isarlab.solvers.implicit import attach_implicit_gradient
from isarlab.training.losses import compute_relative_error

# The data set, the echo's shape and the number of stacked echoes. `points` has no empty range
# cells that a model could skip. `--quick` omits the last two cases.
CASES = [
    ("aircraft", (64, 64), 1),
    ("aircraft", (256, 256), 1),
    ("points", (256, 256), 1),
    ("aircraft", (251, 251), 1),
    ("aircraft", (500, 300), 1),
    ("aircraft", (1024, 1024), 1),
    ("aircraft", (256, 256), 32),
]
SEED = 12
# Iterations of each ℓ₁ solver.
L1_STEP_COUNT = 100
# The soft threshold of each ℓ₁ solver, relative to the zero-filled image's peak.
L1_THRESHOLD = 0.02
# Relative residual at which ADnDEQ's imaging stops.
ADNDEQ_TOLERANCE = 0.01
# Solver steps in one timed training step of ADnDEQ.
FORWARD_STEP_COUNT = 25
BACKWARD_STEP_COUNT = 12


def simulate_case(
    data_name: str, size: tuple[int, int], count: int, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `count` stacked range profiles at 25% and 20 dB, their pulse mask, and the labels."""
    data = build_data(data_name, SEED, size=size, one_mask=True, test_scenes=count)
    batch = data.make_batch("test", range(count))
    profiles, mask = compress_range(batch.echo).contiguous(), batch.aperture.received_pulses[0]
    return profiles.to(device), mask.to(device), batch.label.to(device)


def format_case(data_name: str, size: tuple[int, int], count: int) -> str:
    return f"{count} × {size[0]}×{size[1]} {data_name}"


@torch.no_grad()
def benchmark_l1(device: torch.device) -> None:
    """100 steps of FISTA and of ADMM, and the default model and sbl, against the peers' FISTA."""
    for data_name, size, count in CASES:
        echo, mask, _ = simulate_case(data_name, size, count, device)
        echo = echo / compress_doppler_unshifted(echo).abs().amax(dim=(1, 2), keepdim=True)
        peer_jobs = {}
        for name, make_job in peers.FISTA_FACTORIES.items():
            try:
                peer_jobs[name] = make_job(echo, mask, L1_THRESHOLD, L1_STEP_COUNT)
            except (ImportError, RuntimeError) as error:
                print(f"{name} is skipped: {error}")
        if not peer_jobs:
            return
        settings = {"threshold": L1_THRESHOLD, "max_steps": L1_STEP_COUNT, "tolerance": 0}
        models: dict[str, Any] = {
            name: isarlab.load_model(name, fineness=1, **settings) for name in ("fista", "admm")
        }
        models |= {"default": "default", "sbl": "sbl"}
        if size == (256, 256) and count == 1:
            models["default in float32"] = isarlab.load_model(precision="float32")
        reconstruct = partial(isarlab.reconstruct, echo, mask, domain="range")
        jobs = {name: partial(reconstruct, model=model) for name, model in models.items()}
        results = measure_jobs(peer_jobs | jobs, device)
        fastest_peer = min(peer_jobs, key=lambda name: results[name].seconds)
        print(f"{format_case(data_name, size, count)}, against {fastest_peer}")
        fista_image = results["fista"].output.image
        for name, result in results.items():
            note = ""
            if name in peer_jobs:
                # The peers have zero Doppler at index 0.
                note = check_agreement(result.output, torch.fft.ifftshift(fista_image, -1), -20)
            elif name == "admm":
                note = check_agreement(result.output.image, fista_image, -20)
            print_comparison(name, result, results[fastest_peer], note)


@torch.no_grad()
def benchmark_gaps(device: torch.device) -> None:
    """The default model under each pattern, against SigPy's FISTA and against `iaa`."""
    cases = [(pattern, (256, 256)) for pattern in ("azimuth", "periodic", "gapped", "block")]
    for (pattern, size), ratio in product([*cases, ("gapped", (256, 4096))], (0.25, 0.5)):
        data = build_data("aircraft", SEED, size=size, pattern=pattern, ratio=ratio)
        batch = data.make_sample("test", 0).to(device)
        echo, mask = compress_range(batch.echo).contiguous(), batch.aperture.received_pulses[0]
        reconstruct = partial(isarlab.reconstruct, echo, mask, domain="range")
        jobs: dict[str, Job] = {
            "SigPy": peers.make_sigpy_fista(echo, mask, L1_THRESHOLD, L1_STEP_COUNT),
            "default": reconstruct,
        }
        if ratio == 0.25 and size[1] == 256:
            jobs["iaa"] = partial(reconstruct, model="iaa")
        results = measure_jobs(jobs, device, min_duration_s=1)
        print(f"{size[0]}×{size[1]}, {pattern}, {ratio:.0%}")
        for name, result in results.items():
            print_comparison(name, result, results["SigPy"])


def load_adndeq_variants(device: torch.device, **settings: Any) -> dict[str, AdnDeq]:
    """Return the shipped ADnDEQ in each precision that `device` supports, by that one's name."""
    precisions = {"float32": "float32"} | ({"bfloat16": "auto"} if has_bfloat16(device) else {})
    models: dict[str, Any] = {
        name: isarlab.load_model("adndeq", precision=precision, **settings).to(device)
        for name, precision in precisions.items()
    }
    return models


def solve_with_torchdeq(solvers: list[peers.TorchDeq], step_counts: list[int]) -> Tensor:
    pairs = zip(solvers, step_counts, strict=True)
    return torch.cat([solver.solve_image(step_count) for solver, step_count in pairs])


@torch.no_grad()
def benchmark_adndeq(device: torch.device) -> None:
    """Imaging to a residual of 1%, against torchdeq."""
    models = load_adndeq_variants(device, tolerance=ADNDEQ_TOLERANCE)
    for data_name, size, count in CASES:
        echo, mask, label = simulate_case(data_name, size, count, device)
        aperture = Aperture(mask[None, None], size)
        data, scale = models["float32"].normalize_echo(echo, aperture)
        # On a CPU, torchdeq is faster with one image per solve, each to the same residual.
        chunks = data.split(1 if data.is_cpu else count)
        solvers = [peers.TorchDeq(models["float32"], chunk, aperture) for chunk in chunks]
        step_counts = [solver.count_steps(ADNDEQ_TOLERANCE, max_steps=50) for solver in solvers]
        jobs: dict[str, Job] = {"torchdeq": partial(solve_with_torchdeq, solvers, step_counts)}
        jobs |= {name: partial(model, echo, aperture) for name, model in models.items()}
        results = measure_jobs(jobs, device)
        peer = results.pop("torchdeq")
        print(
            f"{format_case(data_name, size, count)}, against torchdeq: "
            f"{np.mean(step_counts):.0f} steps in {peer.seconds:.3f} s"
        )
        peer_psnr = compute_image_scores(peer.output * scale, label)["psnr"]
        for name, result in results.items():
            psnr = compute_image_scores(result.output.image, label)["psnr"]
            mean_steps, gain_db = result.output.steps.float().mean(), (psnr - peer_psnr).mean()
            print_comparison(name, result, peer, f"{mean_steps:.0f} steps, PSNR {gain_db:+.2f} dB")


def solve_differentiably(model: AdnDeq, data: Tensor, aperture: Aperture) -> Tensor:
    """Return the equilibrium image with its implicit gradient, after fixed numbers of steps."""
    function = model.build_equilibrium_map(data, aperture)
    fixed_point = function.solve(Anderson(5, 0, FORWARD_STEP_COUNT)).value
    backward_solver = enable_graph_replay(Anderson(5, 0, BACKWARD_STEP_COUNT), data)
    return attach_implicit_gradient(function, fixed_point, backward_solver)[:, 0]


def compute_output_layer_gradient(
    solve_image: Callable[[], Tensor], network: torch.nn.Module, label: Tensor
) -> Tensor:
    """Compute all of `network`'s gradients, and return that of the DnCNN's last kernel."""
    loss = (solve_image() - label).abs().square().mean()
    gradients = torch.autograd.grad(loss, list(network.parameters()))
    return next(gradient for gradient in reversed(gradients) if gradient.shape == (1, 64, 3, 3))


def benchmark_training(device: torch.device) -> None:
    """An implicit-gradient step of 25 forward and 12 backward solver steps, against torchdeq."""
    models = load_adndeq_variants(device)
    cases = ("three strips of 16×256", 16, 3), ("one 256×256 scene", 0, 1)
    for title, strip_cells, count in cases:
        data_module = build_data("aircraft", SEED)
        data_module.batching = Batching(count, strip_cells=strip_cells)
        batch = data_module.make_batch("train", range(count)).to(device)
        part = batch.select_training_part()
        _, scale = models["float32"].normalize_echo(batch.echo, batch.operator)
        data, label = part.aperture.least_norm(part.echo) / scale, part.label / scale
        solver = peers.TorchDeq(models["float32"], data, part.aperture)
        solve_image = partial(solver.solve_image, FORWARD_STEP_COUNT, BACKWARD_STEP_COUNT)
        jobs: dict[str, Job] = {
            "torchdeq": partial(compute_output_layer_gradient, solve_image, solver.network, label)
        }
        for name, model in models.items():
            solve_image = partial(solve_differentiably, model, data, part.aperture)
            jobs[name] = partial(compute_output_layer_gradient, solve_image, model, label)
        results = measure_jobs(jobs, device)
        peer = results.pop("torchdeq")
        print(f"{title}, against torchdeq: {peer.seconds:.3f} s")
        for name, result in results.items():
            cosine = torch.cosine_similarity(result.output.flatten(), peer.output.flatten(), dim=0)
            print_comparison(name, result, peer, f"cosine of the gradients {cosine:.3f}")


def compute_adn_gradient(model: torch.nn.Module, batch: Batch) -> Tensor:
    """Compute all of `model`'s gradients, and return that of its last parameter."""
    loss = compute_relative_error(model(batch.echo, batch.operator), batch)
    return torch.autograd.grad(loss.mean(), list(model.parameters()))[-1]


def benchmark_adn(device: torch.device) -> None:
    """2D-ADN's loss and gradient on 20 scenes, against the plain model."""
    for pattern in ("both", "azimuth"):
        data = build_data("points", SEED, pattern=pattern, ratio=0.5, snr_db=0, one_mask=True)
        batch = data.make_batch("train", range(20)).to(device)
        models = {"plain": Adn().to(device), "adn": isarlab.build_model("adn").to(device)}
        jobs: dict[str, Job] = {
            name: partial(compute_adn_gradient, model, batch) for name, model in models.items()
        }
        plain, fast = measure_jobs(jobs, device, min_duration_s=4).values()
        print(f"pattern={pattern}, against the plain model: {1e3 * plain.seconds:.0f} ms")
        print_comparison("adn", fast, plain, check_agreement(fast.output, plain.output, -50))


def benchmark_graphs(device: torch.device) -> None:
    """On a GPU: `reconstruct` at 256×256, against itself without CUDA graphs."""
    if device.type != "cuda":
        print("skipped: this part needs --device cuda")
        return
    echo, mask, _ = simulate_case("aircraft", (256, 256), 1, device)
    for name in ("fista", "admm", "sbl", "default", "adndeq"):
        job = partial(isarlab.reconstruct, echo, mask, domain="range", model=name)
        job_without_graphs = mock.patch("isarlab.fast.replay._MAX_INPUT_BYTES", 0)(job)
        jobs: dict[str, Job] = {"plain": job_without_graphs, name: job}
        plain, fast = measure_jobs(jobs, device, min_duration_s=1).values()
        note = check_agreement(fast.output.image, plain.output.image, -60)
        print_comparison(name, fast, plain, note)


# Runs `isarlab train` with the process's arguments, and times the making of each training batch.
_DATA_WAIT_SOURCE = """
import sys, time
from isarlab.fast.threads import limit_spin_count
limit_spin_count()
from isarlab import cli
from isarlab.data.module import SceneDataModule
make_batch, intervals = SceneDataModule.make_batch, []
def make_timed_batch(self, split, indices):
    start, batch = time.perf_counter(), make_batch(self, split, indices)
    if split == "train":
        intervals.append((start, time.perf_counter()))
    return batch
SceneDataModule.make_batch, stderr, sys.stderr = make_timed_batch, sys.stderr, sys.stdout
sys.argv.insert(1, "train")
cli.main()
wait_s = sum(end - start for start, end in intervals)
total_s = intervals[-1][1] - intervals[0][0]
step_ms = 1e3 * total_s / len(intervals)
print(f"{step_ms:.0f} ms a step, and waits for data {wait_s / total_s:.0%} of it", file=stderr)
"""


def benchmark_data(device: torch.device) -> None:
    """Simulating the ADnDEQ paper's 1,200 scenes, and the fraction of a step spent on data."""
    data, start = build_data("aircraft", SEED, train_scenes=1200), time.perf_counter()
    for index in range(1200):
        data.make_sample("train", index)
    print(f"1,200 scenes: {time.perf_counter() - start:.1f} s")
    for override in ("model=adndeq", "experiment=priornet_quick"):
        with tempfile.TemporaryDirectory() as directory:
            print(f"  {override}:", end=" ", flush=True)
            measure_process(
                "-c",
                _DATA_WAIT_SOURCE,
                override,
                "data.test_scenes=1",
                "data.validation_scenes=1",
                f"hardware={device.type}",
                "hardware.workers=0",
                f"hydra.run.dir={directory}",
            )


def benchmark_command(device: torch.device) -> None:
    """Whole `isarlab image` processes, against `import torch`."""
    from scipy.io import savemat

    commands: dict[str, tuple[object, ...]] = {
        "import torch": ("-c", "import torch"),
        "--help": ("-m", "isarlab", "--help"),
    }
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for data_name, size, count in CASES:
            title = format_case(data_name, size, count)
            if count == 1:
                source, output = directory / f"{title}.mat", directory / "out.png"
                paths = [source]
            else:
                source, output = directory / str(count), directory / "out"
                source.mkdir()
                paths = [source / f"{index}.mat" for index in range(count)]
            echoes = simulate_case(data_name, size, count, torch.device("cpu"))[0].numpy()
            for path, echo in zip(paths, echoes.astype(complex), strict=True):
                savemat(path, {"y": echo}, do_compression=True)
            options = "-o", output, "--domain", "range", "--device", device
            commands[title] = "-m", "isarlab", "image", source, *options
        rounds = [[measure_process(*command)[0] for command in commands.values()] for _ in range(3)]
    medians = np.median(rounds, axis=0)
    for title, seconds in zip(commands, medians, strict=True):
        print(f"  {title:28}{seconds:6.2f} s {seconds / medians[0]:6.2f}× import torch")


# Its arguments are a model, a device, and the files of a small and a large recording.
_LARGE_IMAGE_SOURCE = """
import sys, time, numpy, isarlab
_, model, device, small_path, large_path = sys.argv
def time_pixel_step(path):
    arrays, start = numpy.load(path), time.perf_counter()
    result = isarlab.reconstruct(**arrays, domain="frequency", model=model, device=device)
    return (time.perf_counter() - start) / result.image.size / (result.steps or 1)
small_s = min(time_pixel_step(small_path) for _ in range(3))
ratio = time_pixel_step(large_path) / small_s
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) / 2**20
print(f"{ratio:.2f}× the time per pixel and step at 256×256, {peak:.2f} GB", file=sys.stderr)
"""


def benchmark_large_image(device: torch.device) -> None:
    """2048×2048: peak resident memory of the whole process (Linux), and time per pixel."""
    with tempfile.TemporaryDirectory() as directory:
        paths = {size: f"{directory}/{size}.npz" for size in (256, 2048)}
        for data_name, pattern in (("aircraft", "azimuth"), ("points", "both")):
            for size, path in paths.items():
                data = build_data(data_name, SEED, size=size, pattern=pattern)
                batch = data.make_sample("test", 0)
                np.savez(path, echo=batch.echo[0].numpy(), mask=batch.aperture.mask[0].numpy())
            for model in ("default", "adndeq"):
                print(f"  {model}, {data_name}, {pattern}:", end=" ", flush=True)
                measure_process("-c", _LARGE_IMAGE_SOURCE, model, device, *paths.values())


# By the name on the command line. A part's docstring is printed as its heading.
PARTS: dict[str, Callable[[torch.device], None]] = {
    "l1": benchmark_l1,
    "gaps": benchmark_gaps,
    "adndeq": benchmark_adndeq,
    "training": benchmark_training,
    "adn": benchmark_adn,
    "graphs": benchmark_graphs,
    "data": benchmark_data,
    "command": benchmark_command,
    "large": benchmark_large_image,
    "chain": benchmark_chain.benchmark_features,
    "long": benchmark_chain.benchmark_long_recording,
    "flags": benchmark_chain.benchmark_flags,
    "many": benchmark_chain.benchmark_frames_and_directories,
    "largest": benchmark_chain.benchmark_largest_image,
    "crowded": benchmark_chain.benchmark_concurrent_training,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--device", type=torch.device, default=torch.device("cpu"))
    parser.add_argument("--quick", action="store_true", help="without 1024×1024 and the stack")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(PARTS)}")
    if len(options.parts) > 1:
        # Each part gets a new process, because the heap that one leaves can halve another's time.
        flags = [f"--device={options.device}", *(["--quick"] if options.quick else [])]
        for name in options.parts:
            subprocess.run([sys.executable, __file__, name, *flags], check=True)
        return
    if options.quick:
        del CASES[-2:]
    run_part = PARTS[options.parts[0]]
    print(f"\n{run_part.__doc__}")
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {options.device}")
    # `reconstruct` makes this call too. Making it first gives the peers the same benefit.
    retain_freed_memory()
    try:
        run_part(options.device)
    except ModuleNotFoundError as error:
        print(f"skipped: {error}")


if __name__ == "__main__":
    main()
