from functools import partial

import torch

from isarlab.signal import blocks, fourier
from isarlab.signal.power import compute_power


def test_blockwise_transforms_equal_the_direct_ones(monkeypatch):
    echo = torch.randn(2, 13, 21, dtype=torch.complex64)
    transforms = (
        fourier.compress_range,
        fourier.expand_range,
        partial(fourier.compress_doppler, oversample=2),
        fourier.expand_doppler,
        compute_power,
    )
    expected = [transform(echo) for transform in transforms]
    monkeypatch.setattr(blocks, "LARGE_SAMPLE_COUNT", 10)
    monkeypatch.setattr(blocks, "_BLOCK_SAMPLE_COUNT", 130)
    torch.testing.assert_close([transform(echo) for transform in transforms], expected)
