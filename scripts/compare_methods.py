"""Compare every method, and two oracles, on one complete recording: a table and a figure.

Pulses are dropped at random and noise is added; each image is scored against the range-Doppler
image of the whole recording.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from isarlab import load_model
from isarlab.analysis.image_quality import compute_image_scores
from isarlab.data.build import build_data
from isarlab.data.samples import Batch
from isarlab.reporting.image_panels import Panel, draw_image_grid
from isarlab.signal.fourier import compress_doppler, compress_range, expand_doppler
from isarlab.signal.power import compute_power

MODELS = (
    "rd",
    "fista",
    "admm",
    "reweighted",
    "sl0",
    "omp",
    "iaa",
    "adn",
    "unet",
    "admmnet",
    "dnadmmnet",
    "pin",
    "adsrnet",
    "adndeq_paper",
    "adndeq",
    "sbl",
    "priornet",
)
# The SNR in dB, and the sampling ratio.
CONDITIONS = list(product((20, 0), (0.5, 0.25, 0.1)))
FIGURE_CONDITION = (0, 0.25)
# The metrics that are averaged over all conditions, and their decimal places.
METRIC_DECIMALS = {"psnr": 2, "complex_error_db": 2, "ssim": 3, "nmse": 3, "entropy": 2}
Method = Callable[[Batch, float], Tensor]


def compute_oracle_image(batch: Batch, snr_db: float, window_size: int) -> Tensor:
    """Return the linear MMSE image, for the true noise power and for pixel variances that are the
    true power averaged over `window_size` × `window_size` pixels."""
    true_power = compute_power(batch.label)
    variance = functional.avg_pool2d(true_power, window_size, 1, window_size // 2)[0].double()
    pulses = batch.aperture.mask[0, 0].nonzero()[:, 0]
    autocovariance = expand_doppler(variance + 0j) / variance.shape[1] ** 0.5
    noise = true_power.mean() / 10 ** (snr_db / 10) * torch.eye(len(pulses))
    profiles = compress_range(batch.echo)[0].to(autocovariance.dtype)
    covariance = autocovariance[:, pulses[:, None] - pulses] + noise
    profiles[:, pulses] = torch.linalg.solve(covariance, profiles[:, pulses, None])[..., 0]
    return (variance * compress_doppler(profiles))[None].to(torch.complex64)


def load_method(name: str) -> Method:
    model = load_model(name)
    return lambda batch, snr_db: model(batch.echo, batch.operator).image


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording")
    parser.add_argument("figure", help="the image file to write")
    parser.add_argument("--masks", type=int, default=10)
    options = parser.parse_args()
    methods = {name: load_method(name) for name in MODELS}
    methods["oracle, power over 3×3"] = partial(compute_oracle_image, window_size=3)
    methods["oracle, each pixel's power"] = partial(compute_oracle_image, window_size=1)
    samples = {}
    for snr_db, ratio in CONDITIONS:
        data = build_data("measured", path=options.recording, snr_db=snr_db, ratio=ratio)
        samples[snr_db, ratio] = [data.make_sample("test", index) for index in range(options.masks)]

    columns = [f"{snr_db} dB, {ratio:.0%}" for snr_db, ratio in CONDITIONS]
    print(" | ".join(["| method", *columns, *METRIC_DECIMALS]), "|")
    print("|---" * (len(columns) + len(METRIC_DECIMALS) + 1) + "|")
    panels = [Panel("complete recording", samples[FIGURE_CONDITION][0].label[0].numpy(), peak=1)]
    for name, method in methods.items():
        scores = [
            [compute_image_scores(method(batch, snr_db), batch.label) for batch in batches]
            for (snr_db, _), batches in samples.items()
        ]
        metric_values = {
            metric: np.array([[float(score[metric]) for score in row] for row in scores])
            for metric in METRIC_DECIMALS
        }
        cells = [f"{value:.1f}" for value in metric_values["psnr"].mean(axis=1)]
        cells += [
            f"{metric_values[metric].mean():.{digits}f}"
            for metric, digits in METRIC_DECIMALS.items()
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        image = method(samples[FIGURE_CONDITION][0], FIGURE_CONDITION[0])
        panels.append(Panel(name, image[0].numpy(), peak=1))
    rows = [panels[first : first + 5] for first in range(0, len(panels), 5)]
    draw_image_grid(rows).savefig(options.figure, dpi=80)


if __name__ == "__main__":
    main()
