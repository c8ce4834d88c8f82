"""Detection of receiver saturation."""

import numpy as np
import pytest

from tests.scenes import reconstruct_spectrum, simulate_six_points


def test_clipping_is_reported():
    clipped = simulate_six_points().view(float).clip(-2, 2)
    assert reconstruct_spectrum(clipped.view(complex), model="rd").clipped_share == pytest.approx(
        np.mean(abs(clipped) == 2), rel=0.01
    )
    assert (
        reconstruct_spectrum(np.tile(1j ** np.arange(64), (64, 1)), model="rd").clipped_share == 0
    )
