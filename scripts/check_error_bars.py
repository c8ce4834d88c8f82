"""Measure the default model's error bars and noise estimate on simulated test scenes."""

import math
from typing import Any

import numpy as np
import torch

from isarlab import Batch, load_model
from isarlab.data.build import build_data
from isarlab.io.weights import read_weights
from isarlab.signal.power import compute_power
from isarlab.training.losses import SIGNIFICANT_POWER_RATIO

SCENE_COUNT = 8
# The sampling ratio, and the SNR in dB.
CONDITIONS = [(0.5, 20), (0.25, 20), (0.1, 20), (0.25, 0)]


@torch.no_grad()
def score_sample(model: torch.nn.Module, batch: Batch, snr_db: float) -> list[float]:
    """Return the coverage of the 90% discs among the pixels of significant expected power, and
    among those of significant true power, and the noise estimate's error in dB or NaN."""
    estimate, true_power = model(batch.echo, batch.operator), compute_power(batch.label)
    variance = estimate.std.square()
    is_covered = compute_power(estimate.image - batch.label) < math.log(10) * variance
    coverages = [
        float(is_covered[power > SIGNIFICANT_POWER_RATIO * power.max()].float().mean())
        for power in (compute_power(estimate.image) + variance, true_power)
    ]
    noise_error_db = 10 * float((estimate.noise_power / true_power.mean()).log10()) + snr_db
    return [*coverages, noise_error_db]


def main() -> None:
    model = load_model()
    training_targets = {"target": read_weights("default").provenance["data"]["target"]}
    data_sets: dict[str, Any] = {"aircraft": {}, "mixed": training_targets, "points": {}}
    print("covered where expected / where truly bright / noise error in dB, at", CONDITIONS)
    for name, settings in data_sets.items():
        cells = []
        for ratio, snr_db in CONDITIONS:
            data = build_data(name, ratio=ratio, snr_db=snr_db, **settings)
            rows = [
                score_sample(model, data.make_sample("test", index), snr_db)
                for index in range(SCENE_COUNT)
            ]
            means = "{:.0%} / {:.0%} / {:+.1f}".format(*np.nanmean(rows, axis=0))
            cells.append(f"{means} ({np.isfinite(rows)[:, 2].sum()} of {SCENE_COUNT} stated)")
        print(name, *cells, sep=" | ")


if __name__ == "__main__":
    main()
