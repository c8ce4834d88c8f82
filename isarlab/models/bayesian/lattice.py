"""Points that lie on the image's own grid, under a mask whose period P divides the N pulses.

Such a mask mixes only the P pixels that are N / P cells apart. Each of those groups is a small
problem of its own, h = G x + noise, so the posterior can be summed over every support S:

    a = (G_SS + σ² / v)⁻¹ h_S,    log evidence = h_Sᴴ a / σ² − log det(1 + v G_SS / σ²) + |S| log p

A pixel holds a point with the chance p, and its value then has the variance v.
"""

import torch
from torch import Tensor
from torch.nn import functional

from isarlab.models.bayesian.tones import Tones
from isarlab.signal.power import compute_power

# In cells. Of tones at any Dopplers, one in ten is so near the grid by chance.
_ON_THE_GRID, _LEAST_TONES = 0.05, 20
# The supports grow with the cube of the period, and long bursts leave little doubt.
_LONGEST_PERIOD, _MOST_POINTS, _GROUPS_AT_ONCE = 16, 3, 256
# In units of the noise: the variance of a pixel whose group shows nothing.
_MISSED = 0.01


def off_the_grid(tones: Tones) -> Tensor:
    """Each tone's distance from the nearest cell's centre, in cells."""
    return ((tones.cycles * tones.pulses + 0.5) % 1 - 0.5).abs()


def lie_on_the_grid(tones: Tones) -> bool:
    offsets = off_the_grid(tones)[tones.used]
    return len(offsets) >= _LEAST_TONES and bool(offsets.median() < _ON_THE_GRID)


def mixes_small_groups(period: int, pulses: int) -> bool:
    return period <= _LONGEST_PERIOD and pulses % period == 0


def over_supports(tones: Tones, data: Tensor, period: int) -> tuple[Tensor, Tensor, Tensor]:
    """The mean and variance for rows of Aᴴy, and the rows that hold nothing but such points."""
    heard = data.to(torch.cdouble).unflatten(1, (period, -1)).mT * tones.noise.rsqrt()
    mask = torch.zeros_like(heard[0].flatten()).index_fill(0, tones.kept, 1)[:period]
    places = torch.arange(period, device=data.device)
    gram = torch.fft.fft(mask, norm="forward")[places[:, None] - places]
    level = tones.pulses * compute_power(tones.fit[2][..., 0][tones.used]).mean() / tones.noise
    chance, by_noise = tones.used.sum() / data.numel(), mask.real.sum() + tones.price

    left = compute_power(heard).sum(dim=2)
    occupied = left > by_noise
    mean, variance = torch.zeros_like(heard), torch.full_like(heard.real, _MISSED)
    for some in occupied.nonzero().split(_GROUPS_AT_ONCE):
        groups = some.unbind(dim=1)
        mean[groups], variance[groups], fit = _posterior(heard[groups], gram, level, chance)
        left[groups] -= fit
    # A tone between two cells spreads over many groups.
    fitting = (occupied.sum(dim=1) <= tones.used.sum(dim=1)) & (left.amax(dim=1) <= by_noise)
    return mean.mT.flatten(1) * tones.noise.sqrt(), variance.mT.flatten(1) * tones.noise, fitting


def _posterior(
    heard: Tensor, gram: Tensor, level: Tensor, chance: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """For groups with σ = 1: the mean, the variance, and the power that the best support takes."""
    places = torch.arange(len(gram), device=gram.device)
    # Smaller supports are padded with a pixel that is not measured, and has no variance.
    supports = torch.cat(
        [
            functional.pad(torch.combinations(places, n), (0, _MOST_POINTS - n), value=len(gram))
            for n in range(1, _MOST_POINTS + 1)
        ]
    )
    real = supports < len(gram)
    heard, gram = functional.pad(heard, (0, 1)), functional.pad(gram, (0, 1, 0, 1))
    system = (
        gram[supports[..., None], supports[:, None]] + torch.ones_like(real).diag_embed() / level
    )
    inverse = torch.linalg.inv(system)
    values = torch.einsum("sij,gsj->gsi", inverse, heard[:, supports])
    fit = (heard[:, supports].conj() * values).real.sum(dim=2)
    evidence = fit - (level * system).slogdet().logabsdet + real.sum(dim=1) * chance.log()
    weights = evidence.softmax(dim=1)[..., None]
    mean, second = (
        terms.new_zeros(heard.shape).index_add(1, supports.flatten(), (weights * terms).flatten(1))
        for terms in (values, compute_power(values) + inverse.diagonal(dim1=1, dim2=2).real)
    )
    return mean[:, :-1], (second - compute_power(mean))[:, :-1].clamp_min(0), fit.amax(dim=1)
