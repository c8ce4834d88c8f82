"""Correction of a greedy search that selected a grating lobe in place of its center.

Under structured gaps a grating lobe is nearly as high as its center, and a neighbor in the same
range cell can raise it higher. The search then adds more lobes to make up the difference. So each
line of centers is extracted again by a beam search, and the fit of lower penalized cost is kept.
"""

from collections.abc import Iterator
from functools import partial

from torch import Tensor

from isarlab.physics.gaps import GapStructure
from isarlab.scatterers.fit import SMALL_FIT_SIZE, Fit
from isarlab.scatterers.model import Centers
from isarlab.scatterers.residual_image import ResidualImage
from isarlab.scatterers.selection import (
    compute_center_threshold,
    compute_penalized_cost,
    compute_penalties,
)

# Work limit: the residual's peaks that are tried on each fit of the beam.
_PEAK_COUNT = 5
# Work limit: the fits that are kept at each depth.
_BEAM_WIDTH = 3
# Work limit: the centers in one line.
_MAX_DEPTH = 4
# Work limit: Levenberg-Marquardt steps for each trial.
_REFINEMENT_STEPS = 3
# More centers than this are an extended target, whose lines hold more than `_MAX_DEPTH`.
_MAX_CENTERS = 2 * SMALL_FIT_SIZE


def resolve_grating_lobes(fit: Fit, gaps: GapStructure, noise_power: float) -> Fit:
    """Return `fit` with each line of centers along the gaps' axis replaced by its best fit.

    A line is a range cell if pulses are missing, and a Doppler cell if `gaps.in_frequency`.
    `noise_power` is per weighted sample.
    """
    if len(fit.centers) > _MAX_CENTERS:
        return fit
    compute_cost = partial(compute_penalized_cost, noise_power=noise_power)
    axis = 1 if gaps.in_frequency else 0
    for first, last in _find_lines(fit.centers.positions[:, axis]):
        coordinates = fit.centers.positions[:, axis]
        is_selected = (coordinates >= first) & (coordinates <= last)
        line = fit.isolate_centers(is_selected)
        penalty = float(compute_penalties(line.centers.is_free, fit.grid).sum())
        depth = min(int(penalty / compute_center_threshold(fit.grid) - 0.5), _MAX_DEPTH)
        if depth < 2:
            continue
        best = min([line, *_search_beam(line, gaps, depth, noise_power)], key=compute_cost)
        if best is not line:
            fit = fit.replace_centers(fit.centers[~is_selected] + best.centers)
    return fit


def _find_lines(coordinates: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The ends of each run of two or more coordinates that are at most a cell apart."""
    ordered = coordinates.sort().values
    runs = ordered.tensor_split(((ordered.diff() > 1).nonzero()[:, 0] + 1).tolist())
    return [(run[0], run[-1]) for run in runs if len(run) > 1]


def _search_beam(line: Fit, gaps: GapStructure, depth: int, noise_power: float) -> Iterator[Fit]:
    """The best fits with one ideal point, two and so on, until the residual has no peak."""
    min_gain = compute_center_threshold(line.grid) * noise_power
    beam = [line.replace_centers(line.centers[:0])]
    for _ in range(depth):
        trials = []
        for fit in beam:
            image = ResidualImage(fit)
            max_gain = float(image.gains.max())
            if fit is beam[0] and max_gain < min_gain:
                return
            for position in image.find_peaks(max_gain / 10, _PEAK_COUNT, gaps)[0]:
                point = Centers.from_positions(position[None], fit.centers.motion)
                trial = fit.replace_centers(fit.centers + point).refit_amplitudes()
                trials.append(trial.refine_parameters(noise_power, _REFINEMENT_STEPS, 1))
        beam = sorted(trials, key=lambda trial: trial.cost)[:_BEAM_WIDTH]
        yield from beam[:1]
