"""Window functions."""

from typing import Literal

import torch
from torch import Tensor
from torch.signal import windows

from isarlab.signal.power import compute_power

WindowName = Literal["hann", "hamming", "taylor"]
# Sidelobes of nearly equal level next to the main lobe of the Taylor window.
_TAYLOR_SIDELOBE_COUNT = 5
# dB below the main lobe: the level of those sidelobes.
_TAYLOR_SIDELOBE_DB = 35
# Noise power gain of the convolution with (½, 1, ½), which is 1 + 2 · ¼.
_HANN_NOISE_GAIN = 1.5


def make_window(
    name: WindowName,
    length: int,
    *,
    symmetric: bool = False,
    dtype: torch.dtype = torch.float32,
    device: torch.device | None = None,
) -> Tensor:
    """Return a real (length,) window whose central value is about 1.

    The default is the periodic form, for spectral analysis. With `symmetric`, the first and the
    last value are equal.
    """
    if name == "taylor":
        # torch has no Taylor window, and scipy.signal is slow to import.
        from scipy.signal.windows import taylor

        values = taylor(length, _TAYLOR_SIDELOBE_COUNT, _TAYLOR_SIDELOBE_DB, sym=symmetric)
        return torch.from_numpy(values).to(device, dtype)
    function = {"hann": windows.hann, "hamming": windows.hamming}[name]
    return function(length, sym=symmetric, dtype=dtype, device=device)


def evaluate_hamming_window(positions: Tensor) -> Tensor:
    """Return the continuous Hamming window at `positions`, which are fractions of its length from
    its center. It is 1 at 0, and 0 outside [−0.5, 0.5]."""
    return torch.where(positions.abs() <= 0.5, 0.54 + 0.46 * (2 * torch.pi * positions).cos(), 0)


def compute_hann_powers(values: Tensor) -> Tensor:
    """Compute the power of range profiles as if their frequency samples had a Hann window.

    Args:
        values: complex, with range cells along axis 1.

    Returns:
        (2, *values.shape). Index 0 has the window's peak on the first frequency sample, and
        index 1 on the middle one. White noise keeps its power.
    """
    neighbors = (values.roll(1, 1) + values.roll(-1, 1)) / 2
    return compute_power(torch.stack([values + neighbors, values - neighbors])) / _HANN_NOISE_GAIN
