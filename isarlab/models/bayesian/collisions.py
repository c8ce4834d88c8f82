"""Two tones that lie on each other's ghosts, under a mask that repeats every P pulses.

Each could as well be at any of P Dopplers, 1 / P apart, and with short bursts many such pairs fit.
The least error is that of the mean over all P² pairs, each weighted by its evidence.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from isarlab.models.bayesian.lattice import lie_on_the_grid, off_the_grid
from isarlab.models.bayesian.tones import Tones
from isarlab.signal.fourier import compress_doppler_unshifted
from isarlab.signal.phasors import make_phasor
from isarlab.signal.power import compute_power

_LONGEST_PERIOD, _NEAR_GHOSTS, _MOST_CROWDS = 40, 9, 8
# In cells: further from the grid than noise moves a tone.
_STRAY = 0.12


def period_of(mask: Tensor) -> int | None:
    lengths = range(2, min(_LONGEST_PERIOD, len(mask) // 3) + 1)
    return next((n for n in lengths if torch.equal(mask[n:], mask[:-n])), None)


def with_pairs_for_crowds(tones: Tones, period: int) -> Tones:
    """Three ghosts can stand in for two tones. So where three collide, each pair is tried."""
    level, on_the_grid = (
        compute_power(tones.fit[2][..., 0][tones.used]).mean(),
        lie_on_the_grid(tones),
    )

    def costs(some: Tones) -> Tensor:
        """Among so many trials, some fit by huge amplitudes that cancel, or by leaving the grid."""
        strays = some.price * (off_the_grid(some) > _STRAY) if on_the_grid else 0
        return some.cost() + (
            some.used * (compute_power(some.fit[2][..., 0]) / level + strays)
        ).sum(dim=1)

    crowds = _colliding(tones, period) & tones.used[:, None]
    sizes = tones.fit[2][..., 0].abs() * tones.used * (crowds.sum(dim=2) > 2)
    size, anchors = sizes.max(dim=1)
    places = torch.arange(min(period, _NEAR_GHOSTS), device=size.device) - _NEAR_GHOSTS // 2
    pairs = torch.combinations(places) / period
    cycles, used, to_beat = tones.cycles.clone(), tones.used.clone(), costs(tones)
    for row in size.topk(min(_MOST_CROWDS, int(size.count_nonzero()))).indices.tolist():
        crowd = crowds[row, anchors[row]].nonzero()[:, 0]
        trials = tones.rows(torch.full_like(pairs[:, 0], row, dtype=torch.long))
        trials.cycles[:, crowd[:2]] = tones.cycles[row, anchors[row]] + pairs.double()
        trials.used[:, crowd[2:]] = False
        trials = trials.settled(among_ghosts=True)
        cost, best = costs(trials).min(dim=0)
        if cost < to_beat[row]:
            cycles[row], used[row] = trials.cycles[best], trials.used[best]
    return replace(tones, cycles=cycles, used=used)


def _colliding(tones: Tones, period: int) -> Tensor:
    """Whether one tone is within a cell of another or of its ghost, (rows, tones, tones)."""
    apart = (period * (tones.cycles[:, None] - tones.cycles[..., None]) + 0.5) % 1 - 0.5
    return apart.abs() * tones.pulses < period


def over_collisions(tones: Tones, period: int) -> tuple[Tensor, Tensor]:
    """What that mean adds to `tones.image()`, and to its variance, for a row's strongest pair."""
    atoms, _, amplitudes, left = tones.fit
    sizes = amplitudes[..., 0].abs() * tones.used
    collide = _colliding(tones, period)
    strength, best = (sizes[:, None] * sizes[..., None] * collide).triu(1).flatten(1).max(dim=1)
    rows, whole = strength.nonzero(), left.new_zeros(len(sizes), tones.pulses)
    if not len(rows):
        return whole, whole.real
    pair = torch.stack([best // sizes.shape[1], best % sizes.shape[1]], dim=1)[rows[:, 0]]
    theirs = amplitudes[rows, pair]
    samples = left[rows[:, 0]] + (atoms.mT[rows, pair] * theirs).sum(dim=1)

    times = torch.arange(tones.pulses, device=rows.device) - tones.kept.double().mean()
    shifts = torch.arange(period, device=rows.device) / period
    waves = make_phasor(math.tau * (tones.cycles[rows, pair, None] + shifts)[..., None] * times)
    first, second = waves[..., tones.kept].unbind(dim=1)
    # The posterior of two amplitudes whose prior variance is that of a typical tone.
    own = len(tones.kept) + tones.noise / sizes[tones.used].square().mean()
    cross = first.conj() @ second.mT
    heard = first.conj() @ samples[..., None], (second.conj() @ samples[..., None]).mT
    determinant = own**2 - compute_power(cross)
    a = (own * heard[0] - cross * heard[1]) / determinant
    b = (own * heard[1] - cross.conj() * heard[0]) / determinant
    evidence = (heard[0].conj() * a + heard[1].conj() * b).real / tones.noise - determinant.log()
    weights = evidence.flatten(1).softmax(dim=1).view_as(evidence)
    mean = torch.stack([(weights * a).sum(dim=2), (weights * b).sum(dim=1)], dim=1)
    spread = torch.stack(
        [(weights * compute_power(a)).sum(dim=2), (weights * compute_power(b)).sum(dim=1)], dim=1
    )

    images = compress_doppler_unshifted(waves)
    change = (mean[..., None] * images).sum(dim=(1, 2)) - (theirs * images[:, :, 0]).sum(dim=1)
    variance = ((spread - compute_power(mean))[..., None] * compute_power(images)).sum(dim=(1, 2))
    return whole.index_copy(0, rows[:, 0], change), whole.real.index_copy(0, rows[:, 0], variance)
