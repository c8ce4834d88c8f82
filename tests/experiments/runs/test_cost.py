"""The FLOPs and the latency that a run records."""

import torch

from isarlab.analysis.flops import count_flops
from isarlab.data.build import build_data
from isarlab.experiments.runs.cost import _remove_fast_paths
from isarlab.factory import build_model
from isarlab.fast.module import AcceleratedModule
from isarlab.io.runs import RunDirectory


@torch.no_grad()
def test_each_solver_step_is_counted_without_fast_paths():
    sample = build_data("aircraft", size=32).make_sample("test", 0)
    counts = []
    for step_count in (2, 5):
        model = build_model("adndeq", max_steps=step_count, tolerance=1e-9).eval()
        counts.append(count_flops(_remove_fast_paths(model), sample.echo, sample.operator))
        assert isinstance(model.denoiser, AcceleratedModule)
    # Five 3×3 convolutions, 1→64→64→64→64→1, on the real and the imaginary part.
    convolution_flops = 2 * 9 * (2 * 64 + 3 * 64**2) * 2 * 32**2
    # Spectral normalization, the FFTs and Anderson's update add 5% at this size.
    assert 1 < (counts[1] - counts[0]) / (3 * convolution_flops) < 1.06


def test_a_finished_run_is_measured_without_training_again(train, cli):
    overrides = ["model=adn", "training.steps=1"]
    run = RunDirectory(train(*overrides, "test.cost_samples=0")[0])
    assert not run.read_status()["cost"]
    written = run.weights.stat().st_mtime_ns
    train(*overrides, "test.cost_samples=2")
    cost = run.read_status()["cost"]
    assert run.weights.stat().st_mtime_ns == written
    assert cost["latency_ms"] > 0 and cost["device"].startswith("CPU")
    cli("report", run.path, "--metrics", "psnr,parameters,flops,latency_ms")
    for name in ("cost.tex", "summary.tex"):
        table = (run.path / name).read_text()
        assert "parameters & GFLOPs & latency (ms)" in table
        assert f"722 & {cost['flops'] / 1e9:#.3g} &" in table
