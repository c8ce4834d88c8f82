"""Selection of the range cells from which motion is estimated."""

import torch
from torch import Tensor

from isarlab.signal.convolution import convolve_circularly
from isarlab.signal.fourier import expand_range
from isarlab.signal.power import compute_energy, compute_power

# Range cells that a search reads in a recording of ordinary size.
_DEFAULT_CELL_COUNT = 96
# Range cells of such a recording.
_REFERENCE_CELL_COUNT = 256
# Range cells that a search reads at least.
_MIN_CELL_COUNT = 12
# Samples in the searched cells, over which a recording is large. Bounds the time.
_MAX_SEARCH_SAMPLE_COUNT = 2**18
# Range cells to each side of a scatterer that count as its main lobe.
_MAIN_LOBE_RADIUS = 1.5
# Ratio of a cell's energy to the other cells' sidelobes in it, from which it holds a scatterer.
_MIN_SIDELOBE_RATIO = 3


def find_strongest_cells(profiles: Tensor, count: int) -> Tensor:
    """Return the indices of 1 to `count` range cells of (range, pulses) `profiles`, by falling
    energy.

    Cells that hold only other cells' sidelobes are omitted. They all repeat the signal at the
    band's edges, and would dominate an estimate by their number.
    """
    energies, cell_count = compute_energy(profiles), len(profiles)
    distances = torch.fft.fftfreq(cell_count, 1 / cell_count, device=profiles.device).abs()
    # The envelope of the squared Dirichlet kernel.
    envelope = (cell_count * (torch.pi * distances / cell_count).sin()) ** -2
    sidelobes = torch.where(distances > _MAIN_LOBE_RADIUS, envelope, 0)
    sidelobe_energies = convolve_circularly(energies, sidelobes)
    # The first and the last frequency, in the rising and in the baseband order.
    edge_signals = expand_range(profiles)[[0, -1, cell_count // 2 - 1, cell_count // 2]]
    edge_energies = compute_power(profiles @ torch.linalg.qr(edge_signals.mH).Q).sum(dim=-1)
    has_scatterer = energies >= _MIN_SIDELOBE_RATIO * sidelobe_energies
    has_scatterer |= edge_energies < energies / 2
    return (energies * has_scatterer).topk(max(1, min(count, int(has_scatterer.sum())))).indices


def is_large_recording(profiles: Tensor) -> bool:
    """Test whether (range, pulses) `profiles` are so large that searches must be reduced."""
    return min(len(profiles), _DEFAULT_CELL_COUNT) * profiles.shape[1] > _MAX_SEARCH_SAMPLE_COUNT


def count_search_cells(profiles: Tensor, count: int) -> int:
    """Return how many range cells of (range, pulses) `profiles` a search should read.

    That is `count`, except in a large recording with under 256 range cells. There it is reduced in
    proportion, so that the time per sample does not grow.
    """
    if not is_large_recording(profiles):
        return count
    scaled_count = count * min(len(profiles), _REFERENCE_CELL_COUNT) // _REFERENCE_CELL_COUNT
    return max(_MIN_CELL_COUNT, scaled_count)
