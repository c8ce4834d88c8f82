"""Standard errors of scattering centers, from the noise and from disjoint parts of the samples."""

import torch
from torch import Tensor

from isarlab.scatterers.fit import Fit
from isarlab.scatterers.model import CHIRP, DOPPLER, FIRST_FADING, RANGE, compute_envelopes
from isarlab.scatterers.neighborhoods import measure_ambiguities
from isarlab.scatterers.residual_image import ResidualImage
from isarlab.signal.power import compute_power
from isarlab.solvers.normal_equations import invert_normal_matrix

# Above this fraction of unexplained power, the target is not a rigid set of scattering centers.
MAX_UNEXPLAINED_FRACTION = 0.1


def compute_total_errors(fit: Fit, image: ResidualImage, unexplained_fraction: float) -> Tensor:
    """Return `compute_standard_errors`, (3, centers), with the errors of the model itself added.

    `unexplained_fraction` is from `compute_unexplained_fraction`.
    """
    variances = compute_standard_errors(fit, image).square()
    # Either model of an ambiguous center lies within two standard errors.
    variances[1:] += (measure_ambiguities(fit, image).T / 2).square()
    # The two halves of the aperture see a center that does not move rigidly at D ± δ / 2. Where
    # most centers do so, the others are unlikely to be exempt.
    chirps = fit.centers.parameters[:, CHIRP].square()
    variances[2] += torch.maximum(chirps, chirps.nanmedian()) / 4
    if unexplained_fraction > MAX_UNEXPLAINED_FRACTION:
        # The model error may be coherent with any center, and then does not average out.
        variances += unexplained_fraction / 4
    return variances.sqrt()


def compute_standard_errors(fit: Fit, image: ResidualImage) -> Tensor:
    """Return the (3, centers) standard errors that follow from the noise in the residual's `image`.

    The rows are for the amplitude's modulus, as a fraction of it, and for R and D, in cells.
    """
    centers = fit.centers
    covariance = invert_normal_matrix(fit.compute_normal_equations(image.noise_power)[0]).double()
    indices = centers.flat_indices[:, : DOPPLER + 1]
    noise_powers = torch.maximum(
        image.compute_local_noise(centers.positions), measure_disagreement(fit)
    )
    blocks = covariance[indices[:, :, None], indices[:, None]] * noise_powers[:, None, None] / 2
    directions = torch.view_as_real(1 / centers.amplitudes.conj())
    modulus = torch.einsum("ki,kij,kj->k", directions, blocks[:, :RANGE, :RANGE], directions)
    return torch.stack([modulus, blocks[:, RANGE, RANGE], blocks[:, DOPPLER, DOPPLER]]).sqrt()


def measure_disagreement(fit: Fit) -> Tensor:
    """Return the (centers,) noise powers implied by disagreement between parts of the samples.

    The parts are two sub-bands by two sub-apertures. Each gives its own amplitude, phase, range and
    Doppler: 16 real values, of which the fit has used 4.
    """
    grid, centers = fit.grid, fit.centers
    fading = compute_envelopes(grid.fading_basis, centers.parameters[:, FIRST_FADING:])
    time_functions, time_norms = _split_axis(grid.times, grid.time_weights * fading.T.square())
    spectral_weights = grid.frequency_gains.square()[None]
    frequency_functions, frequency_norms = _split_axis(grid.frequencies, spectral_weights)
    correlations = fit.correlate_residual(frequency_functions[0]).to(torch.complex128)
    scores = torch.einsum("kin,jnk->kij", time_functions.to(correlations), correlations)
    # The range weights enter each center's energy as one factor.
    energies = fit.gram_matrix.diagonal().real / time_norms[:, :2].sum(1) / spectral_weights.sum()
    norms = energies[:, None, None] * time_norms[:, :, None] * frequency_norms + 1e-300
    scores = scores / centers.amplitudes.sgn()[:, None, None] / norms.sqrt()
    gains = (
        compute_power(scores[:, :2, :2]) + scores.imag[:, 2:, :2] ** 2 + scores.imag[:, :2, 2:] ** 2
    )
    return gains.sum(dim=(1, 2)) / ((16 - 4) / 2)


def _split_axis(coordinates: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """For (rows, samples) weights: a constant on each half and then a centered ramp on each,
    (rows, 4, samples), and their weighted squared norms."""
    is_first_half = weights.cumsum(dim=1) <= weights.sum(dim=1, keepdim=True) / 2
    halves, weights = torch.stack([is_first_half, ~is_first_half], dim=1).double(), weights[:, None]
    totals = (halves * weights).sum(dim=2, keepdim=True) + 1e-300
    means = (halves * weights * coordinates).sum(dim=2, keepdim=True) / totals
    functions = torch.cat([halves, halves * (coordinates - means)], dim=1)
    return functions, (functions.square() * weights).sum(dim=2)
