"""The weighted least-squares fit of scattering centers to the received samples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from isarlab.scatterers.model import (
    CHIRP,
    CURVATURE,
    DOPPLER,
    FADING_ORDER,
    FIRST_FADING,
    FRACTIONAL_BANDWIDTH,
    PARAMETER_COUNT,
    RANGE,
    SLOPE,
    Centers,
    compute_envelopes,
)
from isarlab.scatterers.samples import Grid
from isarlab.signal.phasors import convert_cycles_to_radians, make_phasor, make_tones
from isarlab.solvers.normal_equations import solve_normal_equations

# Each column of the Jacobian is a center's echo times a coefficient, a function of time (1 to q³,
# or a fading polynomial) and a power of p. The last two columns are a range walk and a cubic phase,
# which only the shared motion changes.
_WALK = PARAMETER_COUNT
_MOTION_COLUMNS = [CHIRP, _WALK, _WALK + 1]
_TIME_FUNCTIONS = (0, 0, 0, 1, 2, 0, *range(4, 4 + FADING_ORDER), 1, 3)
_FREQUENCY_POWERS = (0, 0, 1, 0, 0, 1, *[0] * FADING_ORDER, 1, 0)
# Prior standard deviations of a center's parameters, each in its own unit. They matter only where
# the samples cannot separate two parameters.
_PARAMETER_SCALES = (math.inf, math.inf, 1, 1, 4, 2, *[2] * FADING_ORDER)
# Prior standard deviations of the elements of `Centers.motion`.
_MOTION_SCALES = (0.1, 0.3, 0.2, 3, 1)
# The bound on one step of a center's parameter, as a fraction of its `_PARAMETER_SCALES`.
_MAX_STEP_FRACTION = 0.4
# Levenberg-Marquardt damping and its limits, as fractions of the normal matrix's diagonal.
_INITIAL_DAMPING = 1e-4
_MIN_DAMPING = 1e-8
_MAX_DAMPING = 10
# The fraction of the cost above the noise that is added to the noise power in the stopping test.
_RELATIVE_TOLERANCE = 0.02
# In centers. In a larger fit the normal equations dominate the run time, and use single precision.
SMALL_FIT_SIZE = 40
# Work limit: Levenberg-Marquardt steps in one refinement of a larger fit.
_LARGE_FIT_STEPS = 2
# Complex values in one block of pulses, which then fits the processor's cache.
_BLOCK_SIZE = 2**18


@dataclass(frozen=True)
class Fit:
    """Centers and the samples that they are fitted to. It is immutable, and caches its residual.

    A "gain" in this package is a decrease of `cost`. To construct a fit from a spectrum, pass the
    results of `samples.prepare_samples` to `initial_motion.create_empty_fit`, and add centers with
    `extraction.ScattererExtractor` or `replace_centers`.

    Attributes:
        values: complex64 (received pulses, frequencies), zero where `grid.mask` is false.
        free_motion: the indices of the elements of `centers.motion` that the fit may change.
        damping: the damping of the last accepted Levenberg-Marquardt step.
    """

    values: Tensor
    grid: Grid
    centers: Centers
    free_motion: tuple[int, ...] = ()
    damping: float = _INITIAL_DAMPING

    @property
    def residual(self) -> Tensor:
        """`values` minus the centers' echo."""
        return self._evaluation[0]

    @property
    def cost(self) -> float:
        """The residual's weighted energy."""
        return self._evaluation[1]

    @property
    def correlations(self) -> Tensor:
        """Σₚ pⁱ · conj(unit echo) · weighted residual for i = 0, 1: (2, pulses, centers)."""
        return self._evaluation[2]

    def replace_free_parameters(self, is_free: Tensor, free_motion: tuple[int, ...]) -> "Fit":
        """Return the fit with new `centers.is_free` and `free_motion`.

        No value changes, so all cached results are kept.
        """
        fit = replace(self, centers=replace(self.centers, is_free=is_free), free_motion=free_motion)
        vars(fit).update(vars(self) | vars(fit))
        return fit

    def replace_centers(self, centers: Centers) -> "Fit":
        """Return the fit of `centers` to the same samples, without refining them."""
        return replace(self, centers=centers)

    def isolate_centers(self, is_selected: Tensor) -> "Fit":
        """Return the subproblem of the centers in the (centers,) mask `is_selected`.

        The other centers are subtracted from the samples, and the motion is fixed.
        """
        centers = self.centers[is_selected]
        return Fit(self.residual + synthesize_echo(centers, self.grid), self.grid, centers)

    def limit_steps(self, step_count: int) -> int:
        """Return `step_count` for a small fit, and `_LARGE_FIT_STEPS` otherwise."""
        return step_count if len(self.centers) <= SMALL_FIT_SIZE else _LARGE_FIT_STEPS

    def refine_parameters(self, noise_power: float, max_steps: int, tolerance: float) -> "Fit":
        """Return the fit after at most `max_steps` Levenberg-Marquardt steps.

        Args:
            noise_power: per weighted sample.
            tolerance: a step that gains less than this many noise powers is the last. The limit
                grows with the cost that the fit leaves above the noise.
        """
        fit, noise_energy = self, noise_power * self.grid.sample_count
        damping = self.damping if len(self.centers) > SMALL_FIT_SIZE else _INITIAL_DAMPING
        for _ in range(max_steps if len(self.centers) else 0):
            normal, gradient = fit.compute_normal_equations(noise_power)
            excess = _RELATIVE_TOLERANCE * max(0, fit.cost - 2 * noise_energy)
            min_gain = tolerance * (noise_power + excess)
            while damping < _MAX_DAMPING:
                step = solve_normal_equations(normal, gradient, damping)
                if float(step @ gradient) < min_gain / 4:
                    return fit
                trial = replace(fit, centers=fit._apply_step(step.double()), damping=damping)
                if trial.cost < fit.cost:
                    break
                damping *= 10
            else:
                break
            fit, gain, damping = trial, fit.cost - trial.cost, max(damping / 10, _MIN_DAMPING)
            if gain < min_gain:
                break
        return fit

    def refit_amplitudes(self, damping: float = 1e-2) -> "Fit":
        """Return the fit after one linear least-squares step on the amplitudes.

        `gram_matrix` is inaccurate under strong migration, so a step that raises the cost is
        shortened by an exact line search. `damping` is a fraction of that matrix's diagonal.
        """
        gradient = self.correlations[0].sum(dim=0).to(self.gram_matrix)
        step = solve_normal_equations(self.gram_matrix, gradient, damping)
        amplitudes, slope = self.centers.amplitudes, float(torch.vdot(step, gradient).real)
        trial = self.replace_centers(self.centers.replace_amplitudes(amplitudes + step))
        if trial.cost < self.cost:
            return trial
        alpha = slope / (trial.cost - self.cost + 2 * slope + 1e-30)
        return self.replace_centers(self.centers.replace_amplitudes(amplitudes + alpha * step))

    @cached_property
    def gram_matrix(self) -> Tensor:
        """The weighted inner products of the centers' unit echoes, (centers, centers)."""
        count, carriers = len(self.centers), self._carriers
        time_products = carriers.mH @ (self.grid.time_weights.to(carriers)[:, None] * carriers)
        return time_products * self._frequency_gram[:count, :count]

    @property
    def correlation_matrix(self) -> Tensor:
        """The moduli of `gram_matrix`, normalized to a unit diagonal."""
        scales = self.gram_matrix.diagonal().real.rsqrt()
        return self.gram_matrix.abs() * scales * scales[:, None]

    def compute_normal_equations(self, noise_power: float) -> tuple[Tensor, Tensor]:
        """Return Re JᴴWJ and Re JᴴW r, for the free parameters row by row and then the motion.

        The matrix includes the parameters' prior precisions, times `noise_power` / 2. In the matrix
        alone, all centers are taken to migrate alike, which makes each element a product of one sum
        over time and one over frequency. That is exact for neighbors.
        """
        centers, count, is_free = self.centers, len(self.centers), self.centers.is_free
        center_indices, columns = is_free.nonzero().T
        local_count, gradient = len(center_indices), self.gradients[:, :_WALK][is_free]
        scales = centers.motion.new_tensor(_PARAMETER_SCALES)[columns]
        if self.free_motion:
            indices = torch.arange(count, device=center_indices.device)
            center_indices = torch.cat([center_indices, indices.repeat(len(_MOTION_COLUMNS))])
            columns = torch.cat([columns, *(torch.full_like(indices, c) for c in _MOTION_COLUMNS)])
        normal = self._compute_column_products(center_indices, columns)
        if self.free_motion:
            motion_jacobian = self._compute_motion_jacobian()[:, list(self.free_motion)]
            gradient = torch.cat(
                [gradient, self.gradients[:, _MOTION_COLUMNS].T.flatten() @ motion_jacobian]
            )
            scales = torch.cat([scales, scales.new_tensor(_MOTION_SCALES)[list(self.free_motion)]])
            for _ in range(2):
                shared = motion_jacobian.T.to(normal) @ normal[local_count:]
                normal = torch.cat([normal[:local_count], shared]).T
        normal.diagonal().add_((noise_power / 2 / scales.square()).to(normal))
        return normal, gradient.to(normal)

    def compute_diagonal_blocks(self, noise_power: float) -> Tensor:
        """Return each center's block of the normal matrix, with all its parameters free.

        The shape is (centers, PARAMETER_COUNT, PARAMETER_COUNT).
        """
        count, device = len(self.centers), self.values.device
        times, powers = (
            torch.tensor(index[:_WALK], device=device)
            for index in (_TIME_FUNCTIONS, _FREQUENCY_POWERS)
        )
        weights = self._envelopes.T.square() * self.grid.time_weights
        time_products = (self._time_functions * weights[:, None]) @ self._time_functions.mT
        frequency_products = self._frequency_gram.view(2, count, 2, count).diagonal(0, 1, 3)
        frequency_products = frequency_products[powers][:, powers].permute(2, 0, 1)
        products = time_products[:, times][..., times] * frequency_products
        coefficients = self._coefficients[:, :_WALK]
        blocks = (coefficients.conj()[..., None] * products * coefficients[:, None]).real
        return blocks + torch.diag(noise_power / 2 / blocks.new_tensor(_PARAMETER_SCALES).square())

    @cached_property
    def gradients(self) -> Tensor:
        """Re JᴴW r for every column of every center, (centers, PARAMETER_COUNT + 2)."""
        bandwidth, curvature = self.centers.motion[[FRACTIONAL_BANDWIDTH, CURVATURE]].tolist()
        correlations = torch.view_as_real(self.correlations.permute(2, 1, 0)).flatten(2).double()
        sums = torch.view_as_complex((self._time_functions @ correlations).unflatten(2, (2, 2)))
        columns = sums[:, _TIME_FUNCTIONS, _FREQUENCY_POWERS]
        # A change of ψ also moves the center in range, and one of R also changes ψ.
        columns[:, DOPPLER : CHIRP + 1] += bandwidth * sums[:, 1:3, 1]
        columns[:, RANGE] -= curvature * columns[:, CHIRP]
        return (self._coefficients.conj() * columns).real

    def correlate_residual(self, frequency_weights: Tensor) -> Tensor:
        """Return `correlations` with the rows of `frequency_weights`, (rows, frequencies), in place
        of 1 and p: (rows, pulses, centers)."""
        return self._compute_residual(frequency_weights)[2]

    @cached_property
    def _evaluation(self) -> tuple[Tensor, float, Tensor]:
        frequencies = self.grid.frequencies
        return self._compute_residual(torch.stack([torch.ones_like(frequencies), frequencies]))

    def _compute_residual(self, frequency_weights: Tensor) -> tuple[Tensor, float, Tensor]:
        """Return `residual`, `cost` and `correlate_residual(frequency_weights)` in one pass."""
        grid, frequency_count, residuals, correlations = self.grid, self.values.shape[1], [], []
        frequency_weights = (frequency_weights * grid.gains).float()
        amplitudes, cost = self.centers.amplitudes.to(self.values), 0.0
        for pulses, coarse, fine in _iterate_factors(self.centers, grid):
            echo = ((coarse * amplitudes) @ fine.mT).flatten(1)[:, :frequency_count]
            residuals.append((self.values[pulses] - echo * grid.gains) * grid.mask[pulses])
            weighted = grid.weight_samples(residuals[-1], pulses).conj()
            cost += float((weighted * residuals[-1]).real.sum(dtype=torch.float64))
            padded = echo.new_zeros(
                len(echo), len(frequency_weights), coarse.shape[1] * fine.shape[1]
            )
            padded[..., :frequency_count] = weighted[:, None] * frequency_weights
            sums = padded.view(len(echo), -1, fine.shape[1]) @ fine
            correlations.append(
                sums.unflatten(1, (-1, coarse.shape[1])).mul_(coarse[:, None]).sum(2)
            )
        return torch.cat(residuals), cost, torch.cat(correlations).conj_physical().transpose(0, 1)

    @cached_property
    def _envelopes(self) -> Tensor:
        return compute_envelopes(self.grid.fading_basis, self.centers.parameters[:, FIRST_FADING:])

    @cached_property
    def _carriers(self) -> Tensor:
        """E exp(j2πφ), (pulses, centers)."""
        cycles = self.centers.compute_histories(self.grid.times)[0]
        dtype = torch.complex128 if len(self.centers) <= SMALL_FIT_SIZE else torch.complex64
        return (self._envelopes * make_phasor(math.tau * cycles)).to(dtype)

    @cached_property
    def _time_functions(self) -> Tensor:
        """(centers, functions, pulses). The fading polynomials leave the mean of E at 1."""
        q, basis = self.centers.compute_aspects(self.grid.times), self.grid.fading_basis
        fading = basis.T - (self._envelopes.T @ basis / len(basis))[..., None]
        powers = torch.stack([torch.ones_like(q), q, q**2, q**3]).expand(len(fading), -1, -1)
        return torch.cat([powers, fading], dim=1)

    @cached_property
    def _frequency_gram(self) -> Tensor:
        """The (2 centers, 2 centers) Gram matrix of the spectra, followed by those times p."""
        p, parameters = self.grid.frequencies, self.centers.parameters
        spectra = make_phasor(-math.tau * parameters[:, RANGE, None] * p)
        spectra = spectra * ((parameters[:, SLOPE, None] * p).exp() * self.grid.frequency_gains)
        spectra = torch.cat([spectra, spectra * p]).to(self._carriers.dtype)
        return spectra.conj() @ self.grid.weight_ranges(spectra).T

    @cached_property
    def _coefficients(self) -> Tensor:
        """The factor of each Jacobian column, (centers, PARAMETER_COUNT + 2)."""
        amplitudes, j_tau = self.centers.amplitudes[:, None], math.tau * 1j
        factors = amplitudes.new_tensor(
            [-j_tau, j_tau, j_tau, *[1] * (1 + FADING_ORDER), j_tau, j_tau]
        )
        linear = amplitudes.new_tensor([1, 1j]).expand(len(amplitudes), 2)
        return torch.cat([linear, amplitudes * factors], dim=1)

    def _compute_column_products(self, center_indices: Tensor, columns: Tensor) -> Tensor:
        """Return Re JᴴWJ, where column k of J is `columns[k]` of the center `center_indices[k]`."""
        count, carriers = len(self.centers), self._carriers
        keys = center_indices.new_tensor(_TIME_FUNCTIONS)[columns] * count + center_indices
        keys, time_indices = keys.unique(return_inverse=True)
        signals = self._time_functions[keys % count, keys // count] * self.grid.time_weights.sqrt()
        signals = signals.to(carriers.real) * carriers.T[keys % count]
        frequency_indices = (
            center_indices.new_tensor(_FREQUENCY_POWERS)[columns] * count + center_indices
        )
        coefficients = self._coefficients[center_indices, columns].to(carriers)
        time_products, frequency_products = signals.conj() @ signals.T, self._frequency_gram
        products = carriers.real.new_empty(len(center_indices), len(center_indices))
        block_length = max(1, _BLOCK_SIZE // 4 // max(1, len(center_indices)))
        # Blocks of rows up to the diagonal, and their transposes.
        for start in range(0, len(center_indices), block_length):
            rows, lower_columns = slice(start, start + block_length), slice(start + block_length)
            block = time_products[time_indices[rows]] * coefficients[rows, None].conj()
            block = block.gather(1, time_indices[lower_columns].expand(len(block), -1))
            spectral = frequency_products[frequency_indices[rows]]
            block *= spectral.gather(1, frequency_indices[lower_columns].expand(len(block), -1))
            products[rows, lower_columns] = block.mul_(coefficients[lower_columns]).real
            products[:start, rows] = products[rows, :start].T
        return products

    def _compute_motion_jacobian(self) -> Tensor:
        """Return the derivatives of the centers' `_MOTION_COLUMNS`, (3 centers, MOTION_COUNT)."""
        ranges, dopplers = self.centers.positions.T
        bandwidth, curvature = self.centers.motion[[FRACTIONAL_BANDWIDTH, CURVATURE]].tolist()
        zeros, ones = torch.zeros_like(ranges), torch.ones_like(ranges)
        chirps = [zeros, ranges, dopplers, ones, zeros]
        walks = [dopplers, zeros, zeros, zeros, ones]
        cubics = [-curvature / 3 * dopplers, -bandwidth / 3 * dopplers, zeros, zeros, zeros]
        return torch.cat([torch.stack(rows, dim=1) for rows in (chirps, walks, cubics)])

    def _apply_step(self, step: Tensor) -> Centers:
        centers, motion = self.centers, self.centers.motion.clone()
        local_count = len(step) - len(self.free_motion)
        change = torch.zeros_like(centers.parameters).masked_scatter_(centers.is_free, step)
        limits = _MAX_STEP_FRACTION * step.new_tensor(_PARAMETER_SCALES)
        motion[list(self.free_motion)] += step[local_count:]
        return Centers(centers.parameters + change.clamp(-limits, limits), centers.is_free, motion)


def synthesize_echo(centers: Centers, grid: Grid) -> Tensor:
    """Return the centers' complex64 echo, (received pulses, frequencies), zero outside the mask."""
    amplitudes = centers.amplitudes.to(torch.complex64)
    blocks = [
        (coarse * amplitudes) @ fine.mT for _, coarse, fine in _iterate_factors(centers, grid)
    ]
    return torch.cat(blocks).flatten(1)[:, : len(grid.gains)] * (grid.gains * grid.mask)


def _iterate_factors(centers: Centers, grid: Grid) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Blocks of pulses with two (pulses, √frequencies, centers) factors of the unit echoes.

    The frequency index is split as coarse + fine, so that 2√n phasors give all n.
    """
    frequency_count, first_frequency = len(grid.gains), float(grid.frequencies[0])
    fine_count = math.isqrt(frequency_count - 1) + 1
    coarse_count = -(-frequency_count // fine_count)
    cycles, ranges = centers.compute_histories(grid.times)
    carriers = make_phasor(convert_cycles_to_radians(cycles - first_frequency * ranges))
    carriers *= compute_envelopes(grid.fading_basis, centers.parameters[:, FIRST_FADING:]).float()
    rates, slopes = (ranges / -frequency_count).float(), centers.parameters[:, SLOPE].float()
    offsets = torch.arange(fine_count, device=rates.device)[:, None] / frequency_count
    has_slopes = bool(slopes.any())
    block_length = max(1, _BLOCK_SIZE // (fine_count * max(1, len(centers))))
    for start in range(0, len(rates), block_length):
        pulses = slice(start, start + block_length)
        coarse = make_tones(fine_count * rates[pulses], coarse_count, -2) * carriers[pulses, None]
        fine = make_tones(rates[pulses], fine_count, -2)
        if has_slopes:
            coarse *= (slopes * (first_frequency + fine_count * offsets[:coarse_count])).exp()
            fine = fine * (slopes * offsets).exp()
        yield pulses, coarse, fine
