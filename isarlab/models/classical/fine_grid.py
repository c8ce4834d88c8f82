"""Solving for a sparse image on a finer Doppler grid, where an off-grid scatterer is sparser."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor
from torch.nn import functional

from isarlab.models.estimate import Estimate
from isarlab.models.parts.scaling import normalize_by_peak
from isarlab.physics.aperture import Aperture, is_aperture
from isarlab.physics.operator import Operator
from isarlab.signal.fourier import convert_from_fine_grid, convert_to_fine_grid

# Upper bound on a model's `fineness` setting, the fine cells per Doppler cell.
MAX_FINENESS = 8


def solve_on_fine_grid(
    solve: Callable[[Tensor, Operator], Estimate],
    data: Tensor,
    operator: Operator,
    grid_factor: int,
) -> Estimate:
    """Run `solve` on a Doppler grid `grid_factor` times finer, and return its estimate on the
    grid of `data`. Both `data` and the first argument of `solve` are A⁺y, scaled to a peak of 1.

    A grid k times finer is that of a recording k times longer, whose later pulses are missing.
    `solve` runs on the grid of `data` for an oversampled aperture, which is fine already, and for
    any other operator, which has no Doppler grid.
    """
    if grid_factor == 1 or not is_aperture(operator) or operator.oversample > 1:
        return solve(data, operator)
    cell_count, pulse_count = operator.shape
    mask = functional.pad(operator.mask, (0, (grid_factor - 1) * pulse_count))
    extended_aperture = Aperture(mask, (cell_count, grid_factor * pulse_count), operator.domain)
    fine_data, peak = normalize_by_peak(convert_to_fine_grid(data, grid_factor))
    estimate = solve(fine_data, extended_aperture)
    return replace(estimate, image=convert_from_fine_grid(estimate.image * peak, pulse_count))
