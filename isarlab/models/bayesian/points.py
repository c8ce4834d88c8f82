"""Free points: where a scene's range cells are a few pure tones in noise, no grid should bind them.

Sparse Bayesian learning on a fine grid goes on from the model's image, and tones are fitted from
its peaks. A fit that leaves only noise is weighed against that image by their errors.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from isarlab.models.bayesian.collisions import over_collisions, period_of, with_pairs_for_crowds
from isarlab.models.bayesian.exact_posterior import Rows
from isarlab.models.bayesian.fine import FineGrid, blurred
from isarlab.models.bayesian.lattice import lie_on_the_grid, mixes_small_groups, over_supports
from isarlab.models.bayesian.tones import FINENESS, Tones
from isarlab.models.estimate import Estimate
from isarlab.physics.aperture import Aperture
from isarlab.signal.fourier import (
    compress_doppler_unshifted,
    convert_to_fine_grid,
    expand_doppler_unshifted,
)
from isarlab.signal.power import compute_power
from isarlab.signal.windows import make_window

# All chosen on simulated tones and on-grid points, at 20 and 40 dB.
_MOST_TONES, _PULSES_FOR_A_TONE, _RESTARTS = 12, 5, 3
_UPDATES = (2, 2, 2, 2, 1, 1, 1, 1, 1)
# A scene is tried for points on its strongest rows, which must stand so far above the noise.
_PROBED_ROWS, _LEAST_SNR = 10, 100
# What tones read off the model's image, and not yet refined, may leave of a row.
_ROUGH_MISFIT = 0.005
# Between true tones and their imitations of migrating points and of aircraft: the share of tones
# that crowd, and the tones' lead in log evidence, for each pulse, over a smooth spectrum.
_MOST_CROWDED, _LEAST_LEAD = 0.48, 0.4
# On tones, the fine grid's error has up to this share of the model's power.
_FINE_GRID_ERROR = 0.4
# The model has seen few scenes of pure tones, and errs on them by more than it expects.
_DOUBT = 2
# Its noise figure can be low by this factor, which the misfits of many rows then show.
_NOISE_DOUBT = 1.4


def with_free_points(
    estimate: Estimate, data: Tensor, aperture: Aperture, structured: bool
) -> Estimate:
    """`data` is Aᴴy, for an aperture that separates range cells."""
    assert estimate.std is not None and estimate.noise_power is not None
    image, std = estimate.image, estimate.std
    for item, mask in enumerate(aperture.received_pulses.expand(len(data), -1)):
        found = (
            image[item].detach(),
            std[item].detach().square(),
            estimate.noise_power[item].detach(),
        )
        scene = _Scene(data[item].detach(), *found, mask, structured)
        if scene.is_points():
            rows = (scene.levels > 1.5 * scene.noise.item()).nonzero()[:, 0]
            image, std = image.clone(), std.clone()
            # Such a scene has no clutter, which the model leaves some room for.
            image[item] *= compute_power(scene.image) / (
                compute_power(scene.image) + scene.variance
            )
            image[item, rows], variance = scene.sharpened(rows)
            std[item, rows] = variance.sqrt()
    return replace(estimate, image=image, std=std)


@dataclass(frozen=True)
class _Scene:
    data: Tensor
    image: Tensor
    variance: Tensor
    noise: Tensor
    mask: Tensor
    structured: bool

    @property
    def levels(self) -> Tensor:
        return compute_power(self.data).sum(dim=1) / self.mask.sum()

    @property
    def most_tones(self) -> int:
        return min(_MOST_TONES, int(self.mask.sum()) // _PULSES_FOR_A_TONE)

    def is_points(self) -> bool:
        levels, rows = self.levels.topk(min(_PROBED_ROWS, len(self.data)))
        levels, rows = (
            values[levels > _LEAST_SNR * self.noise.item()] for values in (levels, rows)
        )
        if self.most_tones < 2 or self.mask.all() or not len(rows):
            return False
        # One solve turns most scenes away, before any iteration is spent on them.
        tones = self._tones(rows, _spectrum(self.image[rows], windowed=True))
        allowed = _ROUGH_MISFIT * (10 if self.structured else 1)
        if not _mostly(tones.rough_misfit() < 1.5 * self.noise.item() + allowed * levels):
            return False
        tones = tones.settled(self.structured)
        tones = tones.or_better(tones.afresh()) if self.structured else tones
        # Tones that crowd together are imitating one extended or unfocused scatterer.
        if not _mostly(self._explains(tones)) or tones.crowded_share() > _MOST_CROWDED:
            return False
        # With few pulses, enough tones fit anything.
        return _mostly(self._surprise(rows) - tones.surprise() > _LEAST_LEAD * len(tones.kept))

    def _surprise(self, rows: Tensor) -> Tensor:
        """`Tones.surprise` for the rival account: speckle under the image's blurred power."""
        near = (rows[:, None] + torch.arange(-1, 2, device=rows.device)) % len(self.data)
        levels = 2 * compute_power(convert_to_fine_grid(self.image[near])) + self.variance[
            near
        ].repeat_interleave(2, 2)
        smooth = Rows(self.mask, blurred(levels, 1)[:, 1] / self.noise + 1)
        return smooth.surprise(convert_to_fine_grid(self.data[rows]) * self.noise.rsqrt())

    def sharpened(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The rows' image and its variance."""
        tones, explained, fine = self._fitted(rows)
        image, variance = self.image[rows], self.variance[rows]
        # Of their difference, the model's error bars say how much is its own error.
        share = (_DOUBT * _total(variance) / _total(compute_power(fine - image))).clamp_max(1)
        surer = torch.where(_total(compute_power(fine - image)) > 0, _FINE_GRID_ERROR, 1) * variance
        image, variance = _mixed(image, variance, fine, surer, share)
        fitted, its_variance = tones.image()
        # A collision's doubt is the model's too, so it has no say in how the two are weighed.
        share = (explained[:, None] * _total(variance) / _total(variance + its_variance)).float()
        if self.structured and (period := period_of(self.mask)):
            change, doubt = over_collisions(tones, period)
            fitted, its_variance = fitted + change, its_variance + doubt
            share = share.maximum(explained[:, None] * (_total(doubt) > _total(variance) / 10))
            if mixes_small_groups(period, tones.pulses) and lie_on_the_grid(tones):
                mean, doubt, exact = over_supports(tones, self.data[rows], period)
                fitted, its_variance, share = (
                    torch.where(exact[:, None], new, old)
                    for new, old in ((mean, fitted), (doubt, its_variance), (1, share))
                )
        fitted, its_variance = fitted.to(image.dtype), its_variance.to(variance.dtype)
        return _mixed(image, variance, fitted, its_variance, share)

    def _fitted(self, rows: Tensor) -> tuple[Tones, Tensor, Tensor]:
        """The tones, which rows they explain, and the best image without them."""
        if self.structured:
            # A ghost can fit nearly as well as its tone, so the search starts several times.
            levels, image = self._on_a_grid(rows)
            starts = levels, _spectrum(self.image[rows], windowed=True)
            tones = Tones.or_better(
                *(self._tones(rows, start).settled(self.structured) for start in starts)
            )
            for strongest in range(min(_RESTARTS, self.most_tones)):
                tones = tones.or_better(tones.afresh(strongest))
            if lie_on_the_grid(tones):
                # Three ghosts between the cells can stand in for two tones on them.
                levels = self._on_a_grid(rows, fineness=1)[0]
                tones = tones.or_better(self._tones(rows, levels).settled(self.structured))
            if period := period_of(self.mask):
                tones = with_pairs_for_crowds(tones, period)
            return tones, self._explains(tones), image
        image = self.image[rows]
        tones = self._tones(rows, _spectrum(image, windowed=True)).settled(self.structured)
        if not (explained := self._explains(tones)).all():
            image[~explained] = self._on_a_grid(rows[~explained])[1]
        return tones, explained, image

    def _tones(self, rows: Tensor, levels: Tensor) -> Tones:
        noise = self.noise.double().reshape(())
        return Tones.at_peaks(levels, self.most_tones, self.data[rows], self.mask, noise)

    def _explains(self, tones: Tones) -> Tensor:
        chance = 1.2 + 3 / len(tones.kept) ** 0.5
        misfit, noise = tones.misfit(), tones.noise
        if len(misfit) > _PROBED_ROWS:
            noise = misfit.median().clamp(noise, _NOISE_DOUBT * noise)
        return (misfit < chance * noise) & ~tones.used.all(dim=1)

    def _on_a_grid(self, rows: Tensor, fineness: int = FINENESS) -> tuple[Tensor, Tensor]:
        """The power on a grid so many times finer than the image's, and the image."""
        aperture = Aperture(self.mask[None, None], (len(rows), len(self.mask)))
        grid = FineGrid(self.data[None, rows], aperture, self.noise[None], fineness)
        levels = _spectrum(self.image[None, rows], windowed=False)[..., :: FINENESS // fineness]
        prior = levels + levels.mean(dim=2, keepdim=True)
        # IAA's update first, which is slow to settle on a ghost, and then MacKay's.
        for exponent in _UPDATES:
            grid.noise = grid.floor
            grid.update_posterior(prior)
            prior = compute_power(grid.posterior.image) / grid.posterior.gain**exponent
        return compute_power(grid.posterior.image[0]), grid.compute_image()[0]


def _spectrum(image: Tensor, windowed: bool) -> Tensor:
    """The power of each row on the fine grid. A window hides the sidelobes of its peaks."""
    echo, pulses = expand_doppler_unshifted(image), image.shape[-1]
    echo = echo * make_window("hann", pulses, device=image.device) if windowed else echo
    # Zero padding keeps the energy, so the factor restores a peak's power on the plain grid.
    return FINENESS * compute_power(compress_doppler_unshifted(echo, FINENESS * pulses))


def _total(values: Tensor) -> Tensor:
    return values.sum(dim=1, keepdim=True)


def _mixed(
    first: Tensor, its_variance: Tensor, second: Tensor, variance: Tensor, share: Tensor
) -> tuple[Tensor, Tensor]:
    """The mean and variance of an image that is `second` with the chance `share`."""
    spread = share * (1 - share) * compute_power(second - first)
    return first + share * (second - first), its_variance.lerp(variance, share) + spread


def _mostly(flags: Tensor) -> bool:
    return 2 * int(flags.sum()) > len(flags)
