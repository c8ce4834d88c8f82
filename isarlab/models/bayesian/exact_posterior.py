"""The Gaussian posterior under structured gaps, where each pixel has an interference of its own.

With prior variances v, the received samples have the covariance C = A diag(v) Aᴴ + σ² I. Then

    q = Aᴴ C⁻¹ y,   s = diag(Aᴴ C⁻¹ A),   mean = v q,   variance = v − v² s,

and τ = 1 / s − v is the variance of what noise and the other pixels put into each.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from isarlab.physics.aperture import Aperture
from isarlab.signal.fourier import compress_doppler_unshifted, expand_doppler_unshifted
from isarlab.signal.power import compute_power
from isarlab.solvers.cholesky import factor_cholesky, invert_lower_triangular
from isarlab.solvers.conjugate_gradients import LinearSystem, run_conjugate_gradients

# Of a row's power: under this, the noise would be lost in single precision's rounding of C.
_LEAST_NOISE = 2e-5
# Received pulses that are solved exactly: in any mask, and in one that leaves out about half.
_ALWAYS_EXACT, _MOST_EXACT, _SPARSE_RATIO = 144, 272, 0.55
# Up to so many, every row is; beyond, those whose power is so many times the noise's.
_CHEAP, _WEAK = 80, 15
# Chosen on simulated scenes. Under a lower penalty, the network can feed on what the steps leave.
_STEPS, _INTERFERENCE_STEPS, _LEAST_PENALTY = 12, 5, 0.08
_MOST_POWER = 1.5
# Numbers that stay in the cache.
_COVARIANCES_AT_ONCE, _TRANSFORMED_AT_ONCE = 2**19, 2**18


@dataclass(frozen=True)
class ExactPosterior:
    """`prior` is v, `correlation` is q, and `interference` is τ. `noise` is the σ² that was
    assumed."""

    prior: Tensor
    correlation: Tensor
    interference: Tensor
    noise: Tensor

    @classmethod
    def flat(
        cls, data: Tensor, aperture: Aperture, level: Tensor, noise: Tensor
    ) -> "ExactPosterior":
        """Under one variance, `level`, for all the pixels that alias together."""
        total = level + noise
        interference = total / aperture.ratio - level
        return cls(level.expand(data.shape), data / total, interference.expand(data.shape), noise)

    @property
    def image(self) -> Tensor:
        return self.prior * self.correlation

    @property
    def gain(self) -> Tensor:
        """v s: the share of a pixel's prior variance that the echo has explained."""
        return self.prior / (self.prior + self.interference)


def solve(
    data: Tensor, aperture: Aperture, prior: Tensor, noise: Tensor, last: ExactPosterior
) -> ExactPosterior:
    """`data` is Aᴴy. Exact where range cells separate and are short enough, else by iteration."""
    samples = int(aperture.received_pulses.sum(dim=1).max())
    pulses = int(aperture.received_pulses.any(dim=0).nonzero()[-1]) + 1
    most = min(_MOST_EXACT, max(_ALWAYS_EXACT, _SPARSE_RATIO * pulses))
    if not aperture.separates_range_cells or samples > most:
        return iterated(data, aperture, prior, noise, last)
    if samples <= _CHEAP:
        return exact(data, aperture, prior, noise)
    # In a row that is little above the noise, iteration gives the same for far less.
    strong = (prior.mean(dim=2) > _WEAK * noise[:, 0]).any(dim=0)
    parts = [exact(data[:, strong], aperture, prior[:, strong], noise)] if strong.any() else []
    if (weak := ~strong).any():
        before = (part.expand(-1, len(weak), -1)[:, weak] for part in vars(last).values())
        parts.append(
            iterated(data[:, weak], aperture, prior[:, weak], noise, ExactPosterior(*before))
        )
    order = weak.long().argsort(stable=True).argsort()
    fields = zip(*(vars(part).values() for part in parts), strict=True)
    return ExactPosterior(*(torch.cat(values, dim=1)[:, order] for values in fields))


def exact(data: Tensor, aperture: Aperture, prior: Tensor, noise: Tensor) -> ExactPosterior:
    noise, correlations, precisions = least_noise(noise, prior), [], []
    masks = aperture.received_pulses.expand(len(data), -1)
    for its_data, mask, total in zip(data, masks, prior + noise, strict=True):
        group = max(1, _COVARIANCES_AT_ONCE // int(mask.sum()) ** 2)
        for some_data, some in zip(its_data.split(group), total.split(group), strict=True):
            rows = Rows(mask, some)
            correlations.append(rows.compute_correlation(some_data))
            precisions.append(rows.precision())
    correlation, precision = (
        torch.cat(parts).view(data.shape) for parts in (correlations, precisions)
    )
    # It does not depend on the pixel's own prior, so little gradient is lost with it.
    interference = (1 / precision - prior.detach()).maximum(noise / aperture.ratio)
    return ExactPosterior(prior, correlation, interference, noise)


def least_noise(noise: Tensor, prior: Tensor) -> Tensor:
    return (noise + _LEAST_NOISE * prior.mean(dim=2, keepdim=True)).detach()


class Rows:
    """One image's range cells. Each has a C = L Lᴴ that is Toeplitz in its pulses' lags, so one
    FFT of `total`, which is v + σ², and a gather build it."""

    def __init__(self, mask: Tensor, total: Tensor) -> None:
        self.kept, self.total, self.cells = mask.nonzero()[:, 0], total, total.shape[1]
        lags = ((self.kept[:, None] - self.kept) % self.cells).flatten().expand(len(total), -1)
        covariance = torch.fft.ifft(total.detach()).gather(1, lags)
        self.lower = factor_cholesky(covariance.unflatten(1, (len(self.kept), -1)))

    def compute_correlation(self, data: Tensor) -> Tensor:
        """q, for Aᴴy on any grid."""
        received = self._samples(data)
        weights = self._solved(received.detach())
        # A step of refinement, which also carries the gradient of C⁻¹ y.
        misfit = received - self._samples(self.total * self._back(weights))
        return self._back(weights + self._solved(misfit))

    def precision(self) -> Tensor:
        """s."""
        return whitened_power(invert_lower_triangular(self.lower), self.kept, self.cells)

    def surprise(self, data: Tensor) -> Tensor:
        """Minus each row's log evidence, less a constant: yᴴ C⁻¹ y + ln det C."""
        received, diagonal = self._samples(data), self.lower.diagonal(dim1=1, dim2=2).real
        return ((received.conj() * self._solved(received)).real + 2 * diagonal.log()).sum(dim=1)

    def _solved(self, values: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(self.lower, values[..., None], upper=False)
        # Conjugating the vector spares a copy of the matrices.
        return torch.linalg.solve_triangular(self.lower.mT, half.conj(), upper=True)[..., 0].conj()

    def _samples(self, image: Tensor) -> Tensor:
        return expand_doppler_unshifted(image)[:, self.kept]

    def _back(self, values: Tensor) -> Tensor:
        spread = values.new_zeros(len(values), self.cells).index_copy(1, self.kept, values)
        return compress_doppler_unshifted(spread)


def whitened_power(whitening: Tensor, kept: Tensor, cells: int) -> Tensor:
    """s = ‖W a‖² for each pixel's column a of A. As a sum of squares it keeps its digits."""
    group = max(1, _TRANSFORMED_AT_ONCE // (len(kept) * cells))
    spread, parts = whitening.new_zeros(group, len(kept), cells), []
    for some in whitening.split(group):
        spread[: len(some), :, kept] = some
        mapped = torch.view_as_real(torch.fft.ifft(spread[: len(some)], norm="forward"))
        parts.append(mapped.square_().sum(dim=1))
    return torch.cat(parts).sum(dim=2) / cells


def iterated(
    data: Tensor, aperture: Aperture, prior: Tensor, noise: Tensor, last: ExactPosterior
) -> ExactPosterior:
    """The mean by conjugate gradients from the last one, and τ by message passing: each pixel
    gets the others' posterior variance, weighted by the power of its sidelobe at their offset."""
    axes, ratio = aperture.aliased_axes or (1, 2), aperture.ratio
    impulse = torch.zeros_like(data[:, :1] if axes == (2,) else data)
    impulse[:, 0, 0] = 1
    sidelobes = compute_power(aperture.project(impulse) - ratio * impulse)
    sidelobes = torch.fft.rfftn(sidelobes / sidelobes.sum(axes, keepdim=True), dim=axes)

    def around(values: Tensor) -> Tensor:
        sizes = [values.shape[axis] for axis in axes]
        spectrum = torch.fft.rfftn(values, dim=axes) * sidelobes
        return torch.fft.irfftn(spectrum, sizes, axes).clamp_min(0)

    # Ghosts that each claim the same echo would otherwise grow from one update to the next.
    most = _MOST_POWER * compute_power(data).mean(dim=axes, keepdim=True) / ratio
    prior = prior * (most / prior.mean(dim=axes, keepdim=True)).clamp(1e-6, 1).detach()
    with torch.no_grad():
        tau = last.interference
        for _ in range(_INTERFERENCE_STEPS):
            gain = prior / (prior + tau)
            tau = (
                noise + (1 - ratio) * around(tau * gain) / (1 - around(gain)).clamp_min(0.02)
            ) / ratio
        # With less noise than this, so few steps would not reach the solution.
        noise = noise.maximum(_LEAST_PENALTY * ratio * tau.mean(dim=axes, keepdim=True))

    system = _CorrelationSystem(aperture, prior, noise, 1 / (ratio * prior + noise), axes)
    q = (last.image + last.interference * last.correlation) / (prior + tau)
    # Grating lobes can also make this start too large, so an exact line search scales it first.
    Aq = system.apply_matrix(q)
    alpha = system.compute_inner_product(q, data) / system.compute_inner_product(q, Aq)
    q, r = run_conjugate_gradients(system, alpha * q, data - alpha * Aq, _STEPS)
    return ExactPosterior(prior, q + system.apply_preconditioner(r), tau, noise)


@dataclass
class _CorrelationSystem(LinearSystem):
    """(P v + σ²) q = Aᴴy, which is self-adjoint under the inner product weighted by v.

    `preconditioner` is the inverse of its diagonal. `axes` are those that the projector P mixes.
    """

    aperture: Aperture
    prior: Tensor
    noise: Tensor
    preconditioner: Tensor
    axes: tuple[int, ...]

    def apply_matrix(self, p: Tensor) -> Tensor:
        return self.aperture.project(self.prior * p) + self.noise * p

    def apply_preconditioner(self, r: Tensor) -> Tensor:
        return self.preconditioner * r

    def compute_inner_product(self, u: Tensor, v: Tensor) -> Tensor:
        return ((self.prior * u).conj() * v).real.sum(dim=self.axes, keepdim=True) + 1e-30
