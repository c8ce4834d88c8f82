"""A few pure tones in each range cell, at any Dopplers, fitted to the received pulses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from isarlab.signal.fourier import compress_doppler_unshifted, expand_doppler_unshifted
from isarlab.signal.phasors import make_phasor
from isarlab.signal.power import compute_power
from isarlab.solvers.gauss_newton import compute_gauss_newton_step
from isarlab.solvers.pruning import prune_terms

FINENESS = 4
_ROUNDS, _STEPS, _ROWS_TO_SPLIT = 3, 2, 40
# Over ln N: noise alone gives a tone that explains this much in about one row of fifty.
_SIGNIFICANCE = 5


@dataclass(frozen=True)
class Tones:
    """`cycles` per pulse and whether each is `used`, (rows, tones), for `samples` taken at the
    pulses `kept` out of `pulses`."""

    samples: Tensor
    kept: Tensor
    pulses: int
    noise: Tensor
    cycles: Tensor
    used: Tensor

    @classmethod
    def at_peaks(
        cls, levels: Tensor, count: int, data: Tensor, mask: Tensor, noise: Tensor
    ) -> "Tones":
        """At the highest peaks of each row of `levels`, a spectrum on any grid. `data` is Aᴴy."""
        is_peak = (levels >= levels.roll(1, 1)) & (levels > levels.roll(-1, 1))
        cycles, kept = (
            (levels * is_peak).topk(count).indices / levels.shape[1],
            mask.nonzero()[:, 0],
        )
        samples = expand_doppler_unshifted(data)[:, kept].to(torch.cdouble)
        return cls(samples, kept, len(mask), noise, cycles.double(), cycles >= 0)

    @property
    def times(self) -> Tensor:
        return self.kept - self.kept.double().mean()

    @property
    def price(self) -> float:
        """What a tone must explain, in units of the noise."""
        return math.log(self.pulses) + _SIGNIFICANCE

    def settled(self, among_ghosts: bool) -> "Tones":
        """Refined, less the tones that noise could explain, and with those that were missing.

        Without grating lobes (`among_ghosts` false), insignificant tones are pruned before the
        first step, and each round takes one Gauss-Newton step fewer.
        """
        threshold = self.price * self.noise
        tones = self if among_ghosts else self._pruned(threshold)
        for done in range(1, _ROUNDS + 1):
            cycles, used = tones.cycles.clone(), torch.zeros_like(tones.used)
            for rows, columns, few in tones._narrowed(spare=1):
                for _ in range(_STEPS + 1 if among_ghosts else _STEPS):
                    few = few._refined()
                few = few._pruned(threshold)
                few = few._extended() if done < _ROUNDS else few._refined()
                cycles[rows, columns], used[rows, columns] = few.cycles, few.used
            tones = replace(tones, cycles=cycles, used=used)
        return tones

    def _narrowed(self, spare: int) -> Iterator[tuple[Tensor, Tensor, "Tones"]]:
        """Groups of rows, with only the columns that they use and some to `spare`; and where those
        lie. The work grows with the square of the tones, and most rows use only a few."""
        ranked = self.used.sum(dim=1).argsort()
        order = (~self.used).byte().argsort(stable=True)
        split_indices = [len(ranked) * 3 // 4] if len(ranked) > _ROWS_TO_SPLIT else []
        for rows in ranked.tensor_split(split_indices):
            columns = order[rows, : max(1, int(self.used[rows].sum(dim=1).max()) + spare)]
            cycles, used = (values[rows].gather(1, columns) for values in (self.cycles, self.used))
            few = replace(self, samples=self.samples[rows], cycles=cycles, used=used)
            yield rows[:, None], columns, few

    def rows(self, chosen: Tensor) -> "Tones":
        samples, cycles, used = (v[chosen] for v in (self.samples, self.cycles, self.used))
        return replace(self, samples=samples, cycles=cycles, used=used)

    def afresh(self, strongest: int = 0) -> "Tones":
        """Found one by one from the misfit, after only the `strongest` few of these."""
        rank = (compute_power(self.fit[2][..., 0]) * self.used).argsort(descending=True).argsort()
        tones = replace(self, used=self.used & (rank < strongest))
        threshold = self.price * self.noise
        for _ in range(self.used.shape[1] - strongest):
            before, tones = tones, tones._extended()._refined()._refined()._pruned(threshold)
            if torch.equal(tones.used, before.used):
                break
        return tones._refined()

    def misfit(self) -> Tensor:
        """Each row's, for each degree of freedom: a tone takes one and a half."""
        return compute_power(self.fit[3]).sum(dim=1) / (len(self.kept) - 1.5 * self.used.sum(dim=1))

    def crowded_share(self) -> float:
        """Of the tones that have another within three cells, or a main lobe and a half."""
        apart = ((self.cycles[:, None] - self.cycles[..., None] + 0.5) % 1 - 0.5).abs()
        reach = max(3 / self.pulses, 1.5 / int(self.kept[-1] - self.kept[0]))
        near = (apart < reach) & self.used[:, None]
        return float(((near.sum(dim=2) > 1) & self.used).sum() / self.used.sum().clamp_min(1))

    def surprise(self) -> Tensor:
        """Minus each row's log evidence, less a constant: the misfit, and what it takes to state
        each tone's amplitude and Doppler as finely as the noise allows."""
        _, _, amplitudes, left = self.fit
        snr = len(self.kept) * compute_power(amplitudes[..., 0]) / self.noise
        stated = self.used * (1 + math.log(self.pulses) + 1.5 * snr.log1p())
        return compute_power(left).sum(dim=1) / self.noise + stated.sum(dim=1)

    def cost(self) -> Tensor:
        """The misfit with one price for every tone, which ranks fits of the same row."""
        left = compute_power(self.fit[3]).sum(dim=1) / self.noise
        return left + self.price * self.used.sum(dim=1)

    def or_better(self, other: "Tones") -> "Tones":
        theirs = (other.cost() < self.cost())[:, None]
        cycles, used = other.cycles.where(theirs, self.cycles), other.used.where(theirs, self.used)
        return replace(self, cycles=cycles, used=used)

    def rough_misfit(self) -> Tensor:
        """`misfit` in one solve, for tones that are still a little off their places."""
        basis = self._with_slopes(self.times)
        gram = basis.mH @ basis + 1e-4 * torch.eye(basis.shape[2], device=basis.device)
        fitted = basis @ torch.linalg.solve_ex(gram, basis.mH @ self.samples[..., None]).result
        return compute_power(self.samples - fitted[..., 0]).sum(dim=1) / (
            basis.shape[1] - basis.shape[2]
        )

    def image(self) -> tuple[Tensor, Tensor]:
        """The tones over every pulse as an image, and its variance to first order."""
        image = self.samples.new_empty(len(self.used), self.pulses)
        variance = torch.empty_like(image.real)
        for rows, _, few in self._narrowed(spare=0):
            image[rows[:, 0]], variance[rows[:, 0]] = few._image()
        return image, variance

    def _image(self) -> tuple[Tensor, Tensor]:
        times = torch.arange(self.pulses, device=self.kept.device) - self.kept.double().mean()
        amplitudes, seen = self.fit[2], self._with_slopes(self.times)
        ridge = self.noise / compute_power(amplitudes[..., 0]).clamp_min(self.noise).repeat(1, 2)
        lower = torch.linalg.cholesky_ex(seen.mH @ seen + (ridge + 1e-9).diag_embed()).L
        basis = self._with_slopes(times)
        modes = torch.linalg.solve_triangular(lower.mH, basis, upper=True, left=False).to(
            torch.cfloat
        )
        # Tones under the threshold are missed.
        spread = compute_power(compress_doppler_unshifted(modes.mT)).sum(dim=1) + 0.01
        echo = (basis[..., : self.used.shape[1]] @ amplitudes)[..., 0]
        return compress_doppler_unshifted(echo), self.noise * spread.double()

    def _with_slopes(self, times: Tensor) -> Tensor:
        atoms = self._atoms(times)
        return torch.cat([atoms, atoms * (times / self.times.std())[:, None]], dim=2)

    def _atoms(self, times: Tensor) -> Tensor:
        angle = (math.tau * self.cycles[:, None] * times[:, None]).float()
        return (make_phasor(angle) * self.used[:, None]).to(torch.cdouble)

    @cached_property
    def fit(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The atoms A, (AᴴA + ridge)⁻¹, the amplitudes and what they leave of the samples."""
        atoms = self._atoms(self.times)
        ridge = (
            self.noise / compute_power(self.samples).mean(dim=1, keepdim=True) + 1e-9 + ~self.used
        )
        inverse = torch.linalg.inv_ex(atoms.mH @ atoms + ridge.diag_embed()).inverse
        amplitudes = inverse @ (atoms.mH @ self.samples[..., None])
        return atoms, inverse, amplitudes, self.samples - (atoms @ amplitudes)[..., 0]

    def _refined(self) -> "Tones":
        """One Gauss-Newton step, with the amplitudes projected out."""
        (atoms, inverse, amplitudes, residual), span = self.fit, self.times[-1] - self.times[0]
        jacobian = 1j * math.tau * self.times[:, None] * atoms * amplitudes.mT
        jacobian = jacobian - atoms @ (inverse @ (atoms.mH @ jacobian))
        step = compute_gauss_newton_step(jacobian, residual, self.noise * span**2, 0.3 / span)
        return replace(self, cycles=self.cycles + step)

    def _pruned(self, threshold: Tensor) -> "Tones":
        """Without the tones that lower the squared residual by less than `threshold`."""
        _, inverse, amplitudes, _ = self.fit
        return replace(self, used=prune_terms(amplitudes[..., 0], inverse, self.used, threshold)[1])

    def _extended(self) -> "Tones":
        """With the strongest tone of the misfit, in rows that have room for it."""
        kept, pulses = self.kept, self.pulses
        spread = self.samples.new_zeros(len(self.used), pulses).index_copy(1, kept, self.fit[3])
        spectrum = compress_doppler_unshifted(spread.to(torch.cfloat), FINENESS * pulses)
        best = compute_power(spectrum).argmax(dim=1, keepdim=True)
        free = ~self.used & ((~self.used).cumsum(dim=1) == 1)
        cycles = torch.where(free, best / (FINENESS * pulses), self.cycles)
        return replace(self, cycles=cycles, used=self.used | free)
