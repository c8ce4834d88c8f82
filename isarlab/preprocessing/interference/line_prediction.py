"""Tests for a target in raised lines: unlike interference, it is predicted by other lines."""

import math

import torch
from torch import Tensor

from isarlab.preprocessing.interference.lines import MIN_RELATIVE_POWER, Lines
from isarlab.signal.power import compute_power
from isarlab.signal.prediction import (
    compute_coherence_log_p,
    compute_regression_log_p,
    compute_serial_log_p,
    count_effective_samples,
    find_nearest_indices,
)

_NEIGHBOR_COUNT = 4  # predictors of each of three kinds; 12 in all leave 16 cells a residual


class LinePredictor:
    """Predicts raised lines from other lines. Each per-line tensor has one entry for each of
    `lines.indices`.

    Args:
        is_reference: bool, true for the lines that are taken to be free of interference.
        raised: bool, true for the lines whose floor is above `baseline`.
        baseline: each line's log floor without its rise.

    Attributes:
        target_fractions: the fraction of each line's energy that `baseline` accounts for.
    """

    def __init__(
        self, lines: Lines, is_reference: Tensor, raised: Tensor, baseline: Tensor
    ) -> None:
        self.lines, self.raised = lines, raised
        # Cells in which the target dominates every line get a lower weight.
        self.cell_levels = lines.powers[is_reference].mean(dim=0)
        received = lines.powers.any(dim=0)
        typical = self.cell_levels[received].median() + MIN_RELATIVE_POWER * lines.powers.mean()
        weights = typical / self.cell_levels.clamp_min(typical)
        self.weighted = lines.samples * weights.sqrt()
        self.regression_predictors = lines.make_regression_predictors(self.weighted)
        self.coherence_rows, self.coherence_predictors = lines.make_coherence_pair(self.weighted)

        energies = (lines.powers @ weights).log()
        expected = baseline + (energies - lines.floors)[is_reference].median()
        self.target_fractions = (expected - energies).clamp_max(0).exp()

        # Uneven weights leave fewer independent cells.
        self.efficiency = count_effective_samples(weights[received]) / int(received.sum())

    def is_predicted(self, tested: Tensor, excluded: Tensor, probability: float) -> Tensor:
        """Return a mask of the `tested` lines whose predicted energy exceeds `target_fractions`
        with a p-value under `probability`. The `excluded` lines are not used as predictors."""
        lines, predicted = self.lines, torch.zeros_like(tested)
        if tested.any():
            rows, known = lines.indices[tested], self.target_fractions[tested]
            neighbors = self._select_neighbors(tested, excluded)
            single = compute_coherence_log_p(
                self.coherence_rows[rows],
                self.coherence_predictors,
                neighbors,
                known,
                max_shift=lines.max_shift,
                efficiency=self.efficiency,
                min_counts=lines.get_min_counts()[tested],
            )
            count = self.efficiency * lines.independent_count
            joint = compute_regression_log_p(
                self.weighted[rows], self.regression_predictors, neighbors, known, count
            )
            predicted[tested] = torch.minimum(single, joint) < math.log(probability)
        return predicted

    def is_serially_correlated(self, tested: Tensor, probability: float) -> bool:
        """Whether the `tested` lines together are correlated from line to line within the cells.
        That shows a scene too crowded for any one line to be predicted."""
        lines = self.lines
        selected = torch.zeros_like(self.weighted[:, :1].real)
        selected[lines.indices[tested]] = 1
        spectrum = compute_power(torch.fft.fft(lines.samples[lines.indices[tested]]))
        spectrum = (spectrum / spectrum.sum(dim=1, keepdim=True)).sum(dim=0)
        log_p = compute_serial_log_p(
            self.weighted * selected,
            self.regression_predictors * selected,
            range(lines.guard + 1, lines.guard + 1 + _NEIGHBOR_COUNT),
            (self.cell_levels / lines.powers[tested].mean(dim=0)).nan_to_num(1).clamp_max(1),
            min(lines.independent_count, count_effective_samples(spectrum)),
        )
        return log_p < math.log(probability)

    def _select_neighbors(self, tested: Tensor, excluded: Tensor) -> Tensor:
        """The nearest lines, the nearest that are not raised, and the nearest in level: the lobes
        of a lattice are far apart, and equally strong."""
        indices, guard = self.lines.indices, self.lines.guard
        usable = ~self.lines.expand_by_guard(excluded)
        neighbors = [
            find_nearest_indices(indices[tested], indices[pool], _NEIGHBOR_COUNT, guard)
            for pool in (usable, usable & ~self.raised)
        ]
        order = self.lines.floors.argsort()
        ranks = order.argsort()
        nearest = find_nearest_indices(ranks[tested], ranks[usable].sort().values, _NEIGHBOR_COUNT)
        similar_lines = indices[order[nearest]]
        is_apart = (nearest >= 0) & ((similar_lines - indices[tested, None]).abs() > guard)
        return torch.cat([*neighbors, torch.where(is_apart, similar_lines, -1)], dim=1)
