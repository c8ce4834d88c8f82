"""Joint estimation of a sparse image and the pulses' phases, by an evolutionary search.

A single descent focuses on whichever scatterer dominates it, and leaves that scatterer's own phase
history on the whole target. So a population of candidates descends, and is ranked by Bayesian
evidence. Each generation restarts from means of the best candidates, in which their independent
errors cancel, and from smooth mutations of the best one. The search ends once the best agree.

A candidate is a (pulses,) row of unit phasors exp(−j · phase), which multiplies the echo.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from isarlab.fast import budgets
from isarlab.motion.autofocus.entropy import estimate_phase_by_entropy
from isarlab.motion.quadratic_phase import estimate_reference_phase
from isarlab.motion.range_cells import count_search_cells, find_strongest_cells, is_large_recording
from isarlab.signal.phasors import fit_phase_ramp, make_phasor, remove_phase, remove_quadratic_trend
from isarlab.signal.power import compute_energy, compute_power

# Range cells that the search reads, strongest first. Bounds the time.
_MAX_CELL_COUNT = 96
# The strongest range cells, among which a dominant scatterer is sought as a start.
_DOMINANT_CELL_COUNT = 48
# The quantile of the range cells' powers that estimates the noise.
_NOISE_QUANTILE = 0.25
# Lower bound on that estimate, as a fraction of the strongest range cell's power: −40 dB.
_MIN_NOISE_FRACTION = 1e-4
# Numbers of best candidates whose means are starts of the next generation.
_PARENT_COUNTS = (1, 3, 6, 12)
# Mutations of the best candidate in each generation.
_MUTATION_COUNT = 4
# RMS radians of a mutation.
_MUTATION_RAD = 0.6
# Cosine terms of a mutation.
_MUTATION_TERM_COUNT = 8
# Fraction of the previous phase step that is added to the next.
_MOMENTUM = 0.85
# Nats of evidence: the softmax temperature of the final average over candidates.
_TEMPERATURE = 30.0
# Ratio of a pixel's power to its row's mean residual power at which it has a gain of one half, at
# the start of the first descent.
_INITIAL_THRESHOLD = 30.0
# The same ratio at the end of the first descent, and throughout the later ones.
_FINAL_THRESHOLD = 13.0
# Lower bound on a row's residual over its energy, or one clean scatterer would outweigh all others.
_MIN_RESIDUAL_FRACTION = 0.1
# Candidates that must agree with the best to end the search. Chosen on simulated validation scenes.
_MIN_AGREEING_COUNT = 3
# RMS radians of that agreement. On those scenes, further search changes the result by less.
_AGREEMENT_RAD = 0.03
# Starts that descend before agreement is first tested.
_FIRST_START_COUNT = 5
# Slopes per Doppler cell that are tried in registering two candidates.
_REGISTRATION_OVERSAMPLE = 16
# Power ratio under which a complete echo gets a final entropy minimization, which pools the rows.
_LOW_SNR = 2.0
# Iterations of that minimization.
_ENTROPY_ITERATION_COUNT = 80


class _SearchSettings(NamedTuple):
    """The size of a search.

    Attributes:
        cell_count: range cells on which the population descends.
        start_count: initial candidates from dominant scatterers; `_make_starts` adds two others.
        generation_count: generations after the initial one, at most.
        iteration_count: iterations of each descent.
        finalist_count: best candidates that descend once more, on all range cells.
    """

    cell_count: int
    start_count: int
    generation_count: int
    iteration_count: int
    finalist_count: int = 3


_SPARSE_SEARCH = _SearchSettings(
    cell_count=_MAX_CELL_COUNT, start_count=10, generation_count=3, iteration_count=40
)
# With every pulse, or with some phases known, there are far fewer local optima.
_COMPLETE_SEARCH = _SearchSettings(
    cell_count=32, start_count=3, generation_count=1, iteration_count=20
)
_WARM_START_SEARCH = _SearchSettings(
    cell_count=32, start_count=2, generation_count=0, iteration_count=12, finalist_count=1
)


def estimate_phase_jointly(
    profiles: Tensor, received: Tensor, known_phase: Tensor | None = None
) -> Tensor:
    """Estimate the phase error that gives the sparse image of the highest evidence.

    Args:
        profiles: zero-filled, (range, pulses).
        received: bool (pulses,).
        known_phase: radians, (count,): the error of the first pulses, from the previous frame.

    Returns:
        The phase error in radians, (pulses,), up to a linear phase. It is arbitrary at the missing
        pulses.
    """
    cell_powers = compute_energy(profiles) / received.sum()
    min_noise_power = _MIN_NOISE_FRACTION * cell_powers.max()
    noise_power = cell_powers.quantile(_NOISE_QUANTILE).maximum(min_noise_power) + 1e-30
    rows = profiles[find_strongest_cells(profiles, _MAX_CELL_COUNT)] * noise_power.rsqrt()
    settings = _choose_settings(profiles, received, is_warm_start=known_phase is not None)
    starts = _make_starts(rows, received, settings.start_count)
    if known_phase is not None:
        starts = _insert_known_phase(starts, known_phase, received)
    candidates, costs = _search_candidates(rows, received, starts, settings)

    # Candidates of similar evidence are averaged.
    weights = torch.softmax(-costs / _TEMPERATURE, dim=0)[:, None]
    registered = _register_candidates(candidates, candidates[costs.argmin()], received)
    phase = -(weights * registered).sum(dim=0).angle()
    if known_phase is None and received.all() and cell_powers.mean() < (1 + _LOW_SNR) * noise_power:
        focused = remove_phase(profiles, phase)
        phase = phase + estimate_phase_by_entropy(focused, received, _ENTROPY_ITERATION_COUNT)
    return phase + estimate_reference_phase(remove_phase(profiles, phase))


def _choose_settings(profiles: Tensor, received: Tensor, is_warm_start: bool) -> _SearchSettings:
    if is_warm_start:
        settings = _WARM_START_SEARCH
    elif received.all():
        settings = _COMPLETE_SEARCH
    else:
        settings = _SPARSE_SEARCH
    if not is_large_recording(profiles):
        return settings
    cell_count = count_search_cells(profiles, settings.cell_count)
    return settings._replace(cell_count=cell_count, generation_count=0, finalist_count=1)


def _search_candidates(
    rows: Tensor, received: Tensor, starts: Tensor, settings: _SearchSettings
) -> tuple[Tensor, Tensor]:
    """Evolve `starts`, and return the final (count, pulses) candidates and their (count,) costs."""

    def run_descent(initial: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
        search_rows = rows[: settings.cell_count]
        return _run_descent(search_rows, received, initial, threshold, settings.iteration_count)

    candidates, costs = run_descent(starts[:_FIRST_START_COUNT], _INITIAL_THRESHOLD)
    if len(starts) > _FIRST_START_COUNT and not _has_converged(candidates, costs, received):
        others, other_costs = run_descent(starts[_FIRST_START_COUNT:], _INITIAL_THRESHOLD)
        candidates, costs = torch.cat([candidates, others]), torch.cat([costs, other_costs])
    generator = torch.Generator().manual_seed(0)
    for _ in range(settings.generation_count):
        if _has_converged(candidates, costs, received):
            break
        costs, order = costs.sort()
        parents = _register_candidates(candidates[order], candidates[order[0]], received)
        children, child_costs = run_descent(_make_offspring(parents, generator), _FINAL_THRESHOLD)
        # The first child continues the best parent, and so replaces it.
        candidates, costs = torch.cat([children, parents[1:]]), torch.cat([child_costs, costs[1:]])
    if len(rows) <= settings.cell_count:
        return candidates, costs
    finalists = candidates[costs.argsort()[: settings.finalist_count]]
    return _run_descent(rows, received, finalists, _FINAL_THRESHOLD, settings.iteration_count)


def _register_candidates(candidates: Tensor, reference: Tensor, received: Tensor) -> Tensor:
    """Give each candidate the constant phase and the Doppler shift of `reference`."""
    ramps = fit_phase_ramp(candidates * reference.conj() * received, _REGISTRATION_OVERSAMPLE)
    return candidates * make_phasor(-ramps)


def _has_converged(candidates: Tensor, costs: Tensor, received: Tensor) -> bool:
    """Test whether the best candidates agree up to a quadratic phase, which
    `estimate_reference_phase` determines afterwards."""
    best = candidates[costs.argsort()[: 1 + _MIN_AGREEING_COUNT]]
    differences = (_register_candidates(best, best[0], received) * best[0].conj()).angle()
    variances = remove_quadratic_trend(differences, received).square().sum(dim=1) / received.sum()
    return len(best) > _MIN_AGREEING_COUNT and bool(variances.max() < _AGREEMENT_RAD**2)


def _insert_known_phase(starts: Tensor, known_phase: Tensor, received: Tensor) -> Tensor:
    """Replace the first pulses of each start by `known_phase`, with a continuous slope."""
    known_count = len(known_phase)
    indices = torch.arange(len(received), device=received.device)
    reference = functional.pad(make_phasor(-known_phase), (0, len(received) - known_count))
    registered = _register_candidates(starts, reference, received & (indices >= known_count // 2))
    return torch.where(indices < known_count, reference, registered)


def _make_starts(rows: Tensor, received: Tensor, count: int) -> Tensor:
    """Return the initial candidates: no error, a constant Doppler centroid, and the phases of the
    `count` rows of the most constant amplitude, each taken as one dominant scatterer."""
    strongest = rows[:_DOMINANT_CELL_COUNT]
    constancy = strongest.abs().sum(dim=1).square() / (compute_power(strongest).sum(dim=1) + 1e-30)
    dominant = strongest[constancy.topk(min(count, len(strongest))).indices]
    samples = rows[:, received]
    correlations = (samples[:, 1:] * samples[:, :-1].conj()).sum(dim=0)
    increments = torch.zeros_like(rows[0].real)
    increments[received.nonzero()[1:, 0]] = correlations.angle()
    global_phases = torch.stack([torch.zeros_like(increments), increments.cumsum(dim=0)])
    return make_phasor(-torch.cat([global_phases, dominant.angle()]))


def _make_offspring(parents: Tensor, generator: torch.Generator) -> Tensor:
    """Return means and mutations of `parents`, which are registered and sorted by cost."""
    orders = torch.arange(1, _MUTATION_TERM_COUNT + 1)[:, None]
    basis = torch.cos(orders * torch.linspace(0, torch.pi, parents.shape[1]))
    weights = torch.randn(_MUTATION_COUNT, _MUTATION_TERM_COUNT, generator=generator)
    mutations = weights @ basis * (_MUTATION_RAD * (2 / _MUTATION_TERM_COUNT) ** 0.5)
    sums = parents.cumsum(dim=0)[[min(count, len(parents)) - 1 for count in _PARENT_COUNTS]]
    mutants = parents[0] * make_phasor(mutations.to(parents.device))
    return torch.cat([make_phasor(sums.angle()), mutants])


def _run_descent(
    rows: Tensor,
    received: Tensor,
    candidates: Tensor,
    initial_threshold: float,
    iteration_count: int,
) -> tuple[Tensor, Tensor]:
    """Alternate one shrinkage of the image with one phase step, for each candidate.

    Args:
        rows: zero-filled (cells, pulses), in units of the noise's standard deviation.
        received: bool (pulses,).
        candidates: (count, pulses).
        initial_threshold: falls geometrically to `_FINAL_THRESHOLD` over the iterations.
        iteration_count: at least 1.

    Returns:
        The updated candidates, and their (count,) costs: the negative log evidence in nats.
    """
    batch_size = max(1, budgets.AUTOFOCUS_STARTS.get_limit(rows) // rows.numel())
    if len(candidates) > batch_size:
        results = [
            _run_descent(rows, received, batch, initial_threshold, iteration_count)
            for batch in candidates.split(batch_size)
        ]
        batches, costs = zip(*results, strict=True)
        return torch.cat(batches), torch.cat(costs)
    received_count, missing = received.sum(), (~received).to(rows.dtype)
    # Each row's energy, and that of its residual, is a sum over the received pulses.
    energies, conjugate_rows = compute_energy(rows), rows.conj_physical()
    min_residuals = (_MIN_RESIDUAL_FRACTION * energies).maximum(received_count)
    residuals = energies.maximum(min_residuals)
    imputed, step = rows.new_zeros(()), torch.zeros_like(candidates.real)
    for progress in torch.linspace(0, 1, iteration_count).tolist():
        threshold = initial_threshold ** (1 - progress) * _FINAL_THRESHOLD**progress
        # Unshifted for speed. Unnormalized, so that a residual is also its mean power per pixel.
        image = torch.fft.fft(torch.addcmul(imputed, rows, candidates[:, None]))
        powers = compute_power(image)
        gains = powers / (powers + threshold * residuals[..., None])
        predicted = torch.fft.ifft(image * gains)
        imputed, products = predicted * missing, predicted * conjugate_rows
        correlations = (candidates.conj()[:, None] @ products.mT)[:, 0].real
        residuals = (
            energies - 2 * correlations + compute_energy(predicted) - compute_energy(imputed)
        ).maximum(min_residuals)
        weighted_sums = (residuals.reciprocal().to(products.dtype)[:, None] @ products)[:, 0]
        step = _MOMENTUM * step + (weighted_sums * candidates.conj()).angle() * received
        candidates = candidates * make_phasor(step)
    complexity = -(1 - gains).clamp_min(1e-7).log().sum(dim=(1, 2))
    return candidates, received_count * (residuals / received_count).log().sum(dim=1) + complexity
