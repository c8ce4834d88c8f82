import numpy as np
import pytest

from isarlab.physics.sampling import PATTERNS, draw_mask


@pytest.mark.parametrize("pattern", [name for name in PATTERNS if name != "complete"])
@pytest.mark.parametrize("ratio", [1, 0.5, 0.1])
def test_a_pattern_keeps_the_ratio_along_the_sampled_axes(pattern, ratio):
    mask = np.broadcast_to(
        draw_mask(pattern, (101, 128), ratio, np.random.default_rng(1)), (101, 128)
    )
    if pattern.endswith("thinned"):
        axes = 1 + pattern.startswith("both")
        ratio = round(ratio ** (-1 / axes)) ** -axes
    assert mask.mean() == pytest.approx(ratio, abs=0.06 if pattern.endswith("periodic") else 0.01)
    if ratio < 1:
        assert mask.any(axis=1).all() == (not pattern.startswith(("range", "both")))
        assert mask.any(axis=0).all() == pattern.startswith("range")


@pytest.mark.parametrize(("pattern", "run_count"), [("block", 1), ("gapped", 4)])
def test_a_pattern_has_the_expected_run_count(pattern, run_count):
    for seed in range(20):
        (line,) = draw_mask(pattern, (8, 64), 0.4, np.random.default_rng(seed))
        assert (np.diff(line.astype(int), prepend=0) == 1).sum() == run_count
