"""The benchmark's end-to-end parts: imaging features, frame sequences, directories and training."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import peers
import torch
from timing import Job, measure_process, time_jobs

import isarlab
from isarlab.data.example import simulate_example_recording
from isarlab.io.weights import SHIPPED_WEIGHTS_DIRECTORY

SEED = 12
# Keywords of `simulate_example_recording`, for a target with motion errors.
MOTION_ERRORS: dict[str, Any] = {"walk_cells": 20, "phase_error": 3, "seed": SEED}
RADAR = isarlab.Radar(9e9, 4e8, 100)
# Keywords of `reconstruct`.
FOCUS_OPTIONS: dict[str, Any] = {"align": True, "autofocus": True}
ROTATION_OPTIONS: dict[str, Any] = {"keystone": True, "manoeuvre": True, "radar": RADAR}
CLASSICAL_MODELS = ("rd", "fista", "admm", "reweighted", "sl0", "omp", "iaa", "sbl")
_FOCUS_FLAGS = ("--align", "--autofocus")
_RADAR_FLAGS = ("--carrier-hz", 9e9, "--bandwidth-hz", 4e8)


def _make_imaging_job(recording: dict[str, Any], device: torch.device, **options: Any) -> Job:
    echo, mask = recording["echo"], recording["mask"]
    return partial(isarlab.reconstruct, echo, mask, domain="range", device=device, **options)


def _make_feature_jobs(size: tuple[int, int], device: torch.device) -> dict[str, Job]:
    moving = simulate_example_recording(size, 0.5, **MOTION_ERRORS)
    focused = simulate_example_recording(size, 0.5, seed=SEED)
    complete = simulate_example_recording(size, 1, phase_error=3, seed=SEED)
    make_job = partial(_make_imaging_job, device=device)
    result = make_job(focused)()
    return {
        "the default image": make_job(focused),
        "align, autofocus and image": make_job(moving, **FOCUS_OPTIONS),
        "with keystone, manoeuvre, metres": make_job(moving, **FOCUS_OPTIONS, **ROTATION_OPTIONS),
        "auto": make_job(moving, auto=True),
        "autofocus, every pulse": make_job(complete, autofocus=True, model="rd"),
        "the same, with the default image": make_job(complete, autofocus=True),
        "entropy, every pulse": make_job(complete, autofocus="entropy", model="rd"),
        "align alone": make_job(moving, align=True, model="rd"),
        "sharpest interval": partial(isarlab.sharpest_interval, focused["echo"], domain="range"),
        "window and oversampling": make_job(focused, window="taylor", oversample=2),
        "held-out error": partial(isarlab.held_out_error_db, result),
        "list of scatterers": partial(isarlab.find_scatterers, result),
    }


def benchmark_features(device: torch.device) -> None:
    """Each feature from Python, in units of SigPy's 100 FISTA steps at 256×256."""
    recording = simulate_example_recording(256, 0.5, seed=SEED)
    echo, mask = (torch.from_numpy(recording[name]) for name in ("echo", "mask"))
    baseline = peers.make_sigpy_fista(echo, mask, threshold=0.02, step_count=100)
    for size in ((64, 64), (256, 256)):
        jobs = {"baseline": baseline} | _make_feature_jobs(size, device)
        durations = time_jobs(jobs, device, min_duration_s=3)
        baseline_s = durations.pop("baseline")
        print(f"{size[0]}×{size[1]}; the unit is {1e3 * baseline_s:.0f} ms")
        for name, seconds in durations.items():
            print(f"  {name:36}{1e3 * seconds:8.0f} ms {seconds / baseline_s:6.2f} units")


def benchmark_long_recording(device: torch.device) -> None:
    """Time per sample at 64×20,000, against that at 256×256."""
    short_size, long_size = (256, 256), (64, 20_000)
    shipped_models = sorted(path.stem for path in SHIPPED_WEIGHTS_DIRECTORY.glob("*.safetensors"))
    durations = {}
    for size in (short_size, long_size):
        recording = simulate_example_recording(size, 0.5, seed=SEED)
        jobs = _make_feature_jobs(size, device)
        for model in (*CLASSICAL_MODELS, *shipped_models):
            jobs[model] = _make_imaging_job(recording, device, model=model)
        durations[size] = time_jobs(jobs, device, 0, min_round_count=1, warm_up=size == short_size)
    for name, seconds in durations[long_size].items():
        ratio = seconds / np.prod(long_size) / (durations[short_size][name] / np.prod(short_size))
        print(f"  {name:36}{seconds:8.2f} s {ratio:6.2f}×")


def _write_example(path: Path, size: tuple[int, int], **settings: Any) -> Path:
    np.save(path, simulate_example_recording(size, 0.5, **settings)["echo"])
    return path


def _measure_image_command(
    device: torch.device, source: Path, output_name: str, *flags: object
) -> tuple[float, float]:
    """Run `isarlab image` with its output beside `source`, and return seconds and gigabytes."""
    options = "-o", source.parent / output_name, "--domain", "range", "--device", device
    return measure_process("-m", "isarlab", "image", source, *options, *flags)


def benchmark_flags(device: torch.device) -> None:
    """Each feature as a whole `isarlab image` process."""
    with tempfile.TemporaryDirectory() as directory:
        moving = _write_example(Path(directory, "moving.npy"), (256, 256), **MOTION_ERRORS)
        focused = _write_example(Path(directory, "focused.npy"), (256, 256), seed=SEED)
        # The first import fills the file cache.
        measure_process("-c", "import torch")
        import_s, _ = measure_process("-c", "import torch")
        print(f"  import torch: {import_s:.2f} s")
        for source, output_name, flags in (
            (focused, "a.png", ()),
            (moving, "a.png", _FOCUS_FLAGS),
            (moving, "a.png", (*_FOCUS_FLAGS, "--keystone", "--manoeuvre", *_RADAR_FLAGS)),
            (moving, "a.png", ("--auto",)),
            (focused, "a.png", ("--sharpest", "--compare", "--held-out")),
            (focused, "a.csv", _RADAR_FLAGS),
        ):
            seconds, _ = _measure_image_command(device, source, output_name, *flags)
            ratio = seconds / import_s
            print(f"  {seconds:5.2f} s {ratio:5.2f}× import torch: {output_name}", *flags)


def benchmark_frames_and_directories(device: torch.device) -> None:
    """A sequence of 256-pulse frames at half overlap, aligned and focused; and two directories."""
    measure_command = partial(_measure_image_command, device)
    with tempfile.TemporaryDirectory() as directory:
        source = _write_example(Path(directory, "long.npy"), (256, 128 * 32), **MOTION_ERRORS)
        flags = *_FOCUS_FLAGS, "--frames", "--length", 256
        for output_name in ("frames.npz", "frames.gif"):
            one_frame_s, all_frames_s = (
                measure_command(source, output_name, *flags, "--pulses", f":{128 * hop_count}")[0]
                for hop_count in (2, 32)
            )
            frame_rate = 30 / (all_frames_s - one_frame_s)
            print(f"  {output_name}: {frame_rate:.1f} frames a second after the first")

        for file_count in (8, 32):
            source = Path(directory, str(file_count))
            source.mkdir()
            for index in range(file_count):
                _write_example(source / f"{index}.npy", (256, 256), seed=index)
            start_cpu_s = _get_child_cpu_seconds()
            seconds, gigabytes = measure_command(source, f"out{file_count}")
            utilization = (_get_child_cpu_seconds() - start_cpu_s) / seconds
            print(
                f"  {file_count} files: {seconds:.1f} s, {utilization:.2f} cores busy, "
                f"{gigabytes:.2f} GB each"
            )


def _get_child_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def benchmark_largest_image(device: torch.device) -> None:
    """`isarlab image --model rd` on 8192×8192 samples in single precision."""
    rng = np.random.default_rng(SEED)
    echo = rng.standard_normal((8192, 2 * 8192), np.float32).view(np.complex64)
    for row in rng.integers(3500, 4700, 300):
        echo[row] += 100 * rng.random() * np.exp(1j * rng.uniform(-1, 1) * np.arange(8192))
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "echo.npy")
        np.save(source, echo)
        del echo
        options = "-o", source.with_suffix(".png"), "--model", "rd", "--device", device
        seconds, gigabytes = measure_process("-m", "isarlab", "image", source, *options)
        print(f"  {seconds:.1f} s, {gigabytes:.2f} GB")


def benchmark_concurrent_training(device: torch.device) -> None:
    """Two training runs at once, against one."""
    common = "data.test_scenes=1", "data.validation_scenes=1", f"hardware={device.type}"
    for override, steps in (("experiment=quick", 60), ("model=adndeq", 10)):
        overrides = [override, f"training.steps={steps}", *common]
        single_s, concurrent_s = (_time_training_runs(overrides, count) for count in (1, 2))
        print(f"  {override}: {single_s:.1f} s alone, {concurrent_s / single_s:.2f}× together")


def _time_training_runs(overrides: list[str], run_count: int) -> float:
    """Return the wall time in seconds of `run_count` simultaneous `isarlab train` processes."""
    command = [sys.executable, "-m", "isarlab", "train", *overrides]
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        processes = [
            subprocess.Popen(
                [*command, f"hydra.run.dir={directory}/{index}"],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for index in range(run_count)
        ]
        exit_codes = [process.wait() for process in processes]
        if any(exit_codes):
            sys.exit(f"isarlab train {' '.join(overrides)} failed, with exit codes {exit_codes}")
        return time.perf_counter() - start
