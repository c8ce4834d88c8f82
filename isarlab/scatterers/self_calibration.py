"""Errors that all scattering centers share, estimated from the centers themselves."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from isarlab.scatterers.fit import Fit, synthesize_echo
from isarlab.scatterers.selection import compute_gain_threshold
from isarlab.signal.phasors import make_phasor
from isarlab.signal.power import compute_power
from isarlab.solvers.normal_equations import solve_normal_equations

# A Blackman or Taylor window needs three harmonics beside the constant.
_HARMONIC_COUNT = 3
_GAIN_TERM_COUNT = 1 + 2 * _HARMONIC_COUNT
# Work limit: the strongest centers, from which the taper is fitted.
_MAX_GAIN_CENTERS = 16
# As a fraction of the mean pulse energy. A pulse in which the centers cancel is then not shifted.
_PULSE_RIDGE = 0.003


def refit_pulse_errors(fit: Fit) -> Fit:
    """Return the fit with a phase and a range shift applied to each pulse of its `values`.

    They are one Gauss-Newton step towards the centers' echo.
    """
    echo, frequencies = fit.values - fit.residual, fit.grid.frequencies.float()
    basis, weights = torch.stack([torch.ones_like(frequencies), frequencies]), compute_power(echo)
    normal = torch.einsum("nm,im,jm->nij", weights, basis, basis)
    ridge = _PULSE_RIDGE * weights.sum(dim=1).mean() + 1e-30
    steps = solve_normal_equations(normal, (echo.conj() * fit.residual).imag @ basis.T, ridge=ridge)
    return replace(fit, values=fit.values * make_phasor(-steps @ basis))


def refit_receiver_gains(fit: Fit, noise_power: float) -> Fit:
    """Return the fit with a smooth taper over the band in `grid.gains`, if that lowers its cost.

    Two close centers look like one under a taper. So unless the noise has shown that there is one,
    the taper found on half of the centers must also improve the other half, significantly for
    `noise_power`.
    """
    grid, in_band = fit.grid, (fit.grid.taper > 0).nonzero()[:, 0]
    has_taper = bool((grid.gains * grid.taper)[grid.gains > 0].diff().any())
    if len(in_band) < 2 * _GAIN_TERM_COUNT or len(fit.centers) < (1 if has_taper else 2):
        return fit
    positions = (
        (grid.frequencies - grid.frequencies[in_band].mean()) * len(grid.gains) / len(in_band)
    )
    angles = (
        math.tau
        * torch.arange(1, _HARMONIC_COUNT + 1, device=positions.device)[:, None]
        * positions
    )
    basis = torch.cat([torch.ones_like(positions)[None], angles.cos(), angles.sin()])
    basis = torch.where(grid.gains > 0, basis / grid.taper, 0)
    flat_grid = replace(grid, gains=(grid.gains > 0).to(grid.gains))
    strongest_centers = fit.centers[
        compute_power(fit.centers.amplitudes).argsort()[-_MAX_GAIN_CENTERS:]
    ]
    residual = grid.weight_samples(fit.residual)

    def compute_equations(echo: Tensor) -> tuple[Tensor, Tensor]:
        energies = (echo.conj() * grid.weight_samples(echo)).real.sum(dim=0).abs().double()
        return (basis * energies) @ basis.T, basis @ (echo.conj() * residual).real.sum(0).double()

    halves = [
        compute_equations(synthesize_echo(strongest_centers[k::2], flat_grid)) for k in range(2)
    ]
    steps = [solve_normal_equations(*half) for half in halves]
    held_out_gains = [
        float(step @ (2 * gradient - normal @ step))
        for step, (normal, gradient) in zip(reversed(steps), halves, strict=True)
    ]
    if (
        not has_taper
        and min(held_out_gains) < compute_gain_threshold(_GAIN_TERM_COUNT) * noise_power
    ):
        return fit
    step = solve_normal_equations(*(first + second for first, second in zip(*halves, strict=True)))
    gains = torch.where(grid.gains > 0, (grid.gains + step @ basis).clamp_min(1e-6), 0).float()
    scale = (gains @ grid.taper) / (grid.gains @ grid.taper)
    centers = fit.centers.replace_amplitudes(fit.centers.amplitudes * scale)
    trial = replace(fit, grid=replace(grid, gains=gains / scale), centers=centers)
    return min(fit, trial, key=lambda candidate: candidate.cost)
