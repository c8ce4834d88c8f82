"""A report's figure of one test sample: each method's image, zoomed in, above its scores."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from isarlab.errors import InputError
from isarlab.reporting.image_panels import Panel, draw_image_grid
from isarlab.reporting.sweep import Run, RunGroup
from isarlab.reporting.zoom import Limits

_MAX_PANELS_PER_ROW = 4
_SCORE_FORMATS = {"psnr": "PSNR {:.1f} dB", "complex_error_db": "error {:z.1f} dB"}
# The zoom includes the reference's pixels down to this level below its peak.
_ZOOM_RANGE_DB = 25
# On each side of those pixels, as a fraction of their extent.
_MARGIN_FRACTION = 0.15
_MIN_ZOOM_PIXELS = 24


def draw_sample_figures(
    groups: list[RunGroup], samples: Sequence[int]
) -> Iterator[tuple[str, Figure]]:
    """Yield a caption and a figure for each condition and each test sample index in `samples`.

    The test set is the one that the most methods have. Raises `InputError` if a run did not store
    a sample's images.
    """
    conditions: dict[str, dict[int, dict[str, Run]]] = defaultdict(lambda: defaultdict(dict))
    for group in groups:
        for run in sorted(group.finished_runs, key=lambda run: (run.seed, run.data_seed)):
            conditions[group.condition][run.data_seed].setdefault(group.method, run)
    for condition, runs_by_seed in conditions.items():
        seed = max(sorted(runs_by_seed), key=lambda seed: len(runs_by_seed[seed]))
        for sample in samples:
            caption = f"{condition}, data seed {seed}, sample {sample}"
            yield caption, _draw_sample_figure(runs_by_seed[seed], sample)


def _draw_sample_figure(run_by_method: dict[str, Run], sample: int) -> Figure:
    examples = {name: run.directory.read_example(sample) for name, run in run_by_method.items()}
    for method, example in examples.items():
        if not example:
            raise InputError(
                f"{run_by_method[method].directory.path} did not keep sample {sample}: evaluate it "
                f"with test.samples=[{sample}]"
            )
    first = next(iter(examples.values()))
    peak = float(np.abs(first["reference"]).max())
    panels = [Panel("reference", first["reference"], peak)]
    has_range_doppler = any(run.settings["model.name"] == "rd" for run in run_by_method.values())
    if "zero_filled" in first and not has_range_doppler:
        panels.append(Panel("range-Doppler", first["zero_filled"]))
    for method, run in run_by_method.items():
        # Missing samples attenuate a range-Doppler image, and a real one has an arbitrary scale.
        is_unscaled = run.settings["model.name"] == "rd" or "complex_error_db" not in run.metrics
        image, note = examples[method]["estimate"], _format_scores(run, sample)
        panels.append(Panel(method, image, None if is_unscaled else peak, note))
    row_count = math.ceil(len(panels) / _MAX_PANELS_PER_ROW)
    row_length = math.ceil(len(panels) / row_count)
    rows = [panels[start : start + row_length] for start in range(0, len(panels), row_length)]
    oversample = next(iter(run_by_method.values())).settings.get("data.oversample", 1)
    return draw_image_grid(rows, oversample, _compute_zoom_limits(first["reference"]))


def _format_scores(run: Run, sample: int) -> str:
    scores = run.directory.read_scores()
    texts = [
        template.format(scores[name][sample])
        for name, template in _SCORE_FORMATS.items()
        if name in scores
    ]
    return ", ".join(texts).replace("-", "−")


def _compute_zoom_limits(reference: np.ndarray) -> Limits:
    """In pixel indices, a square around the bright pixels of `reference`, clipped to the image."""
    magnitude = np.abs(reference)
    bright_indices = np.nonzero(magnitude >= magnitude.max() * 10 ** (-_ZOOM_RANGE_DB / 20))
    extent = max(np.ptp(indices) for indices in bright_indices)
    side = max(_MIN_ZOOM_PIXELS, (1 + 2 * _MARGIN_FRACTION) * extent)
    limits = []
    for indices, length in zip(bright_indices, magnitude.shape, strict=True):
        span = min(side, length)
        start = np.clip((indices.min() + indices.max() - span) / 2, -0.5, length - 0.5 - span)
        limits.append((start, start + span))
    return limits
