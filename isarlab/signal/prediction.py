"""Tests of whether rows of a matrix are predicted by other rows, against complex Gaussian noise.

`rows` is complex (rows, samples), and `predictors` is complex (predictors, samples). `neighbors` is
(rows, count), with indices into `predictors`, or -1 for none. Under the null hypothesis a row is
noise, except for a fraction of its energy, `known_fractions`, (rows,).
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from isarlab.signal.power import compute_power

_ROWS_PER_BLOCK = 128  # bounds the memory of the gathered predictors
_RIDGE = 1e-4  # of unit-norm predictors; keeps a rank-deficient solve stable in single precision
_SHIFT_OVERSAMPLING = 4  # a shift between two of those tried loses at most 5% of the coherence
_EPSILON = 1e-30  # in place of a zero divisor


def find_nearest_indices(indices: Tensor, pool: Tensor, count: int, guard: int = 0) -> Tensor:
    """Return, for each of `indices`, the `count` nearest of the sorted `pool` that are over
    `guard` away, as (indices, count). -1 fills a row where the pool has too few."""
    radius = count + guard
    offsets = torch.arange(2 * radius + 1, device=pool.device)
    starts = torch.searchsorted(pool, indices)[:, None]
    nearby = pad(pool, (radius, radius + 1), value=-1)[starts + offsets]
    distances = (nearby - indices[:, None]).abs()
    nearby = nearby.masked_fill(distances <= guard, -1)
    order = distances.float().masked_fill(nearby < 0, torch.inf).argsort(dim=1, stable=True)
    return nearby.gather(1, order[:, :count])


def compute_coherence_log_p(
    rows: Tensor,
    predictors: Tensor,
    neighbors: Tensor,
    known_fractions: Tensor,
    *,
    max_shift: float,
    efficiency: float,
    min_counts: Tensor,
) -> Tensor:
    """Test each row against each of its predictors alone, with a linear phase of up to `max_shift`
    cycles, on the samples that are nonzero in both. Returns (rows,) log p-values.

    The squared coherence of noise follows Beta(1, n - 1). n is the pair's effective sample count,
    which is small if both rows concentrate their energy in the same samples. It is scaled
    by `efficiency`, for samples that are correlated, and is at least the row's `min_counts`.
    """
    rows, predictors = normalize(rows, eps=_EPSILON), normalize(predictors, eps=_EPSILON)
    sample_count, results = rows.shape[1], []
    length = _SHIFT_OVERSAMPLING * sample_count
    is_tried = torch.fft.fftfreq(length, 1 / sample_count, device=rows.device).abs() <= max_shift
    for block, indices, known, min_count in zip(
        *(
            values.split(_ROWS_PER_BLOCK)
            for values in (rows, neighbors, known_fractions, min_counts)
        ),
        strict=True,
    ):
        basis = predictors[indices] * (indices >= 0)[..., None]
        row_powers, basis_powers = compute_power(block)[:, None], compute_power(basis)
        energies = (row_powers * (basis_powers > 0)).sum(dim=2)
        energies *= (basis_powers * (row_powers > 0)).sum(dim=2)
        counts = energies / (row_powers * basis_powers).sum(dim=2).clamp_min(_EPSILON)
        counts = torch.maximum(efficiency * counts, min_count[:, None])
        shifted = torch.fft.fft(block[:, None] * basis.conj(), length)
        coherences = (compute_power(shifted) * is_tried).amax(dim=2) / energies.clamp_min(_EPSILON)
        # At worst the known part is wholly coherent, and its amplitude adds to that of the noise.
        excess = _compute_amplitude_ratios(coherences) - _compute_amplitude_ratios(known[:, None])
        results.append(((1 - counts) * excess.clamp_min(0).square().log1p()).amin(dim=1))
    return torch.cat(results) + math.log(neighbors.shape[1] * min(sample_count, 2 * max_shift + 1))


def compute_regression_log_p(
    rows: Tensor,
    predictors: Tensor,
    neighbors: Tensor,
    known_fractions: Tensor,
    sample_count: float,
) -> Tensor:
    """Test each row against all its predictors, by least squares. Returns (rows,) log p-values.

    The explained fraction of noise with `sample_count` independent samples follows
    Beta(count, sample_count - count).
    """
    rows, predictors = normalize(rows, eps=_EPSILON), normalize(predictors, eps=_EPSILON)
    count, fractions = neighbors.shape[1], []
    ridge = _RIDGE * torch.eye(count, device=rows.device)
    for block, indices in zip(
        rows.split(_ROWS_PER_BLOCK), neighbors.split(_ROWS_PER_BLOCK), strict=True
    ):
        basis = predictors[indices] * (indices >= 0)[..., None]
        correlations = basis @ block.conj()[..., None]
        weights = torch.linalg.solve(basis @ basis.mH + ridge, correlations)
        fractions.append((correlations.conj() * weights).real.sum(dim=(1, 2)))
    explained = torch.cat(fractions).double()
    excess = ((explained - known_fractions) / (1 - known_fractions + _RIDGE)).clamp(
        _EPSILON, 1 - _RIDGE
    )
    # The tail of that Beta distribution is a binomial sum.
    trials = torch.distributions.Binomial(max(round(sample_count) - 1, count), excess[:, None])
    return trials.log_prob(torch.arange(count).to(excess)).logsumexp(dim=1).float()


def compute_serial_log_p(
    rows: Tensor, predictors: Tensor, lags: range, known_fractions: Tensor, column_count: float
) -> float:
    """Test the correlation down each column with the `predictors` that are one of `lags` earlier.

    Returns one log p-value for all rows. Rows of zeros count as missing, and `known_fractions` is
    per column.

    For noise, a column's squared correlation over its variance is exponential, and the mean over
    `column_count` independent columns has a gamma distribution.
    """
    rows, predictors = normalize(rows, eps=_EPSILON), normalize(predictors, eps=_EPSILON)
    largest = rows.real.new_zeros((), dtype=torch.float64)
    for lag in lags:
        products = rows[lag:] * predictors[:-lag].conj()
        variances, pair_counts = compute_power(products).sum(dim=0), products.count_nonzero(0)
        statistics = compute_power(products.sum(dim=0)) / variances
        statistics -= pair_counts * known_fractions.square()
        largest = torch.fmax(largest, statistics[variances > 0].mean())
    shape = largest.new_tensor(column_count)
    return float((len(lags) * torch.special.gammaincc(shape, shape * largest)).log())


def count_effective_samples(variances: Tensor) -> float:
    """Return the number of equal `variances` whose sum has the same relative spread, by
    Satterthwaite's approximation."""
    return float(variances.sum().square() / variances.square().sum())


def _compute_amplitude_ratios(fractions: Tensor) -> Tensor:
    """Return the amplitude of a component with this fraction of the energy, over the rest."""
    return (fractions / (1 - fractions).clamp_min(_RIDGE)).sqrt()
