"""A final phase step against the posterior of a Bayesian model.

The posterior describes the target better than the shrinkage inside a search does.
"""

from dataclasses import replace

from torch import Tensor

from isarlab.models.bayesian.base import BayesianModel
from isarlab.motion.range_cells import count_search_cells
from isarlab.physics.aperture import Aperture
from isarlab.signal.fourier import expand_doppler
from isarlab.signal.phasors import remove_quadratic_trend
from isarlab.signal.pooling import compute_moving_sum
from isarlab.signal.power import compute_energy, compute_power

# The next four values were chosen on simulated validation scenes.
# Ratio of a pixel's power to its posterior variance at which it has a gain of one half.
_VARIANCE_INFLATION = 3
# Over-relaxation factor of the step.
_RELAXATION = 1.5
# Range cells that the step reads, in a recording of ordinary size.
_CELL_COUNT = 48
# Range cells that it reads at least.
_MIN_CELL_COUNT = 24
# The fraction of a range cell's energy that is added to its residual, which bounds its weight.
_RESIDUAL_FLOOR_FRACTION = 0.1


def estimate_residual_phase(model: BayesianModel, echo: Tensor, aperture: Aperture) -> Tensor:
    """Fit the phase of each pulse to the significant pixels of the model's image.

    Args:
        model: gives the posterior mean and standard deviation.
        echo: nearly focused and zero-filled, (batch, range, pulses).
        aperture: the measurement of `echo`.

    Returns:
        The remaining phase error in radians, (batch, pulses). It has no quadratic component, so
        the range that is in focus does not change.
    """
    echo, aperture = _select_strongest_cells(echo, replace(aperture, oversample=1))
    received = aperture.received_pulses.expand(len(echo), -1)
    estimate, profiles = model(echo, aperture), aperture.to_profiles(echo)
    powers = compute_power(estimate.image)
    gains = powers / (powers + _VARIANCE_INFLATION * estimate.std.square() + 1e-30)
    predicted = expand_doppler(estimate.image * gains)
    residual_energies = compute_energy((profiles - predicted) * received[:, None])
    residual_energies += _RESIDUAL_FLOOR_FRACTION * compute_energy(profiles)
    correlations = profiles * predicted.conj() / (residual_energies[..., None] + 1e-30)
    return _RELAXATION * remove_quadratic_trend(correlations.sum(dim=1).angle(), received)


def _select_strongest_cells(echo: Tensor, aperture: Aperture) -> tuple[Tensor, Aperture]:
    """Crop to the strongest runs of range cells, in order of range, if that drops over half.

    The other cells hold little information on the phase.
    """
    profiles = aperture.to_profiles(echo)
    count = max(_MIN_CELL_COUNT, count_search_cells(profiles[0], _CELL_COUNT))
    if not aperture.separates_range_cells or aperture.shape[0] <= 2 * count:
        return echo, aperture
    run_energies = compute_moving_sum(compute_energy(profiles).T.double(), radius=1).T
    cells = run_energies.topk(count).indices.sort().values
    cropped_aperture = replace(aperture, shape=(count, aperture.shape[1]), domain="range")
    return profiles.take_along_dim(cells[..., None], dim=1), cropped_aperture
