"""The title, the precision and the ranking of each metric in a report."""

import math
from dataclasses import dataclass

from isarlab.reporting.sweep import RunGroup

# The sign by which a metric is multiplied so that larger is better.
MAXIMIZE = 1
MINIMIZE = -1


@dataclass(frozen=True)
class MetricColumn:
    """`direction` is `MAXIMIZE`, `MINIMIZE`, or 0 for a metric that is not ranked.

    Attributes:
        unit: values are shown as multiples of this.
        significant_digits: if not 0, small values get more `decimals`, to show this many digits.
    """

    title: str
    decimals: int
    direction: int = 0
    unit: float = 1
    significant_digits: int = 0

    def format_value(self, value: float, like: float | None = None) -> str:
        """`value` with the decimals that suit `like`, by default itself."""
        decimals, magnitude = self.decimals, abs(value if like is None else like) / self.unit
        if self.significant_digits and 0 < magnitude < math.inf:
            decimals = max(
                decimals, self.significant_digits - 1 - math.floor(math.log10(magnitude))
            )
        return f"{value / self.unit:.{decimals}f}"


STANDARD_COLUMNS = {
    "psnr": MetricColumn("PSNR (dB)", 2, MAXIMIZE),
    "complex_error_db": MetricColumn("complex error (dB)", 2, MINIMIZE),
    "ssim": MetricColumn("SSIM", 4, MAXIMIZE),
    "nmse": MetricColumn("NMSE", 4, MINIMIZE),
    "nrmse": MetricColumn("NRMSE", 4, MINIMIZE),
    # Not ranked, because a blank image has the lowest entropy.
    "entropy": MetricColumn("entropy", 3),
    "seconds": MetricColumn("seconds", 4, MINIMIZE),
}
RADAR_COLUMNS = {
    **{
        f"detected_{n}_db": MetricColumn(f"detected, {n - 10} to {n} dB down", 3, MAXIMIZE)
        for n in (10, 20, 30, 40)
    },
    "amplitude_bias_db": MetricColumn("amplitude bias (dB)", 2),
    "peak_sidelobe_db": MetricColumn("peak sidelobe (dB)", 1, MINIMIZE),
    "integrated_sidelobe_db": MetricColumn("integrated sidelobes (dB)", 1, MINIMIZE),
    "contrast": MetricColumn("contrast", 1),
}
DIAGNOSTIC_COLUMNS = {
    "converged": MetricColumn("converged", 2),
    "steps": MetricColumn("solver steps", 1),
    "residual": MetricColumn("residual", 4),
    "validation_error_db": MetricColumn("validation error (dB)", 2, MINIMIZE),
    "parameters": MetricColumn("parameters", 0),
    "flops": MetricColumn("GFLOPs", 0, unit=1e9, significant_digits=3),
    "latency_ms": MetricColumn("latency (ms)", 0, significant_digits=3),
    "training_steps": MetricColumn("training steps", 0),
    "training_kept_step": MetricColumn("step kept", 0),
    "training_seconds": MetricColumn("training (s)", 0),
    "training_memory_mb": MetricColumn("training memory (MB)", 1),
}


def get_metric_column(metric: str) -> MetricColumn:
    """The column of `metric`. A user's metric is titled by its name, and is not ranked."""
    return (STANDARD_COLUMNS | RADAR_COLUMNS | DIAGNOSTIC_COLUMNS).get(
        metric, MetricColumn(metric, 4)
    )


def list_all_metrics(groups: list[RunGroup]) -> list[str]:
    """The names of the standard metrics, and then of all others that any finished run has."""
    present = {
        name: None for group in groups for run in group.finished_runs for name in run.metrics
    }
    known = [name for name in RADAR_COLUMNS | DIAGNOSTIC_COLUMNS if name in present]
    return list(dict.fromkeys([*STANDARD_COLUMNS, *known, *present]))


def list_default_metrics(groups: list[RunGroup]) -> list[str]:
    """The metrics that a report shows by default: all but the diagnostics and those of training."""
    return [
        m
        for m in list_all_metrics(groups)
        if m not in DIAGNOSTIC_COLUMNS and not m.startswith("training_")
    ]
