"""Score the two constants of the ℓ₁ threshold rule on simulated validation scenes.

Prints FISTA's mean PSNR and complex error for each pair, over aircraft and point scenes at three
ratios and two SNRs. `isarlab.models.classical.l1` holds the pair with the lowest complex error.
"""

from itertools import product
from unittest import mock

import torch

from isarlab import load_model
from isarlab.analysis.image_quality import compute_image_scores
from isarlab.data.build import build_data
from isarlab.models.classical import l1

# Scenes for each data set, ratio and SNR.
SCENE_COUNT = 3


@torch.no_grad()
def main() -> None:
    batches = [
        build_data(name, ratio=ratio, snr_db=snr_db).make_batch("validation", range(SCENE_COUNT))
        for name, ratio, snr_db in product(("aircraft", "points"), (0.5, 0.25, 0.1), (20, 0))
    ]
    model = load_model("fista")
    print("MEDIAN_MULTIPLIER  MIN_THRESHOLD   PSNR  complex error")
    for multiplier, minimum in product((1.5, 1.8, 2.1, 2.4, 2.7), (0.001, 0.003, 0.01)):
        with mock.patch.multiple(l1, MEDIAN_MULTIPLIER=multiplier, MIN_THRESHOLD=minimum):
            scores = [
                compute_image_scores(model(batch.echo, batch.operator).image, batch.label)
                for batch in batches
            ]
        psnr, error_db = (
            torch.cat([score[metric] for score in scores]).mean()
            for metric in ("psnr", "complex_error_db")
        )
        print(f"{multiplier:17}  {minimum:13}  {psnr:5.2f}  {error_db:13.2f}")


if __name__ == "__main__":
    main()
