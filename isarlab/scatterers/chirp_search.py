"""A grid search for the departure δ of a scattering center from rigid motion."""

import math

import torch
from torch import Tensor

from isarlab.scatterers.fit import Fit
from isarlab.scatterers.model import CHIRP, DOPPLER, Centers
from isarlab.signal.phasors import make_phasor
from isarlab.signal.power import compute_power

# In Doppler cells at the ends of the aperture. Steps of one cell lose at most 0.3 dB.
_MAX_CHIRP = 16


def match_chirps(fit: Fit, points: Centers, min_ratio: float) -> tuple[Centers, Tensor]:
    """Set δ and a new D for each point that lies on a defocused center in the fit's residual.

    Args:
        points: ideal points of zero amplitude.
        min_ratio: a chirp is accepted if its power is this many times that of the best ideal point
            nearby.

    Returns:
        The updated points, and the (points,) factors by which their gains have grown.
    """
    aspects = points.compute_aspects(fit.grid.times).float()[:, None]
    signals = Fit(fit.residual, fit.grid, points).correlations[0].T
    steps = torch.arange(-_MAX_CHIRP, _MAX_CHIRP + 1, device=aspects.device)
    chirps, shifts = (make_phasor(-math.tau * steps * shape) for shape in (aspects**2, aspects / 2))
    powers = compute_power(signals @ (chirps[:, :, None] * shifts[:, None]).flatten(1))
    max_powers, indices = powers.max(dim=1)
    unchirped_powers = powers.unflatten(1, (len(steps), len(steps)))[:, _MAX_CHIRP]
    is_chirp = max_powers > min_ratio * unchirped_powers.amax(dim=1)
    parameters, is_free = points.parameters.clone(), points.is_free.clone()
    parameters[is_chirp, CHIRP] = steps[indices[is_chirp] // len(steps)].double()
    parameters[is_chirp, DOPPLER] += steps[indices[is_chirp] % len(steps)] / 2
    is_free[:, CHIRP] = is_chirp
    ratios = torch.where(is_chirp, max_powers / unchirped_powers[:, _MAX_CHIRP], 1)
    return Centers(parameters, is_free, points.motion), ratios
