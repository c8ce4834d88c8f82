"""Orthogonal matching pursuit."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from isarlab.errors import require_integer, require_number
from isarlab.models.estimate import Estimate
from isarlab.models.parts.scaling import compute_normalized_image
from isarlab.models.registry import register_model
from isarlab.physics.aperture import Aperture, require_aperture
from isarlab.physics.operator import Operator
from isarlab.signal.power import compute_power

# Total entries of the Cholesky factors at which the pursuit stops unconverged, to bound memory.
_MAX_FACTOR_ENTRIES = 2**25
# The smallest correlation that adds a pixel, as a fraction of the zero-filled peak: −60 dB.
_MIN_CORRELATION = 1e-3
# The fraction of a new atom's energy that must lie outside the span of the selected ones.
_MIN_ORTHOGONAL_FRACTION = 1e-3
# The pulse count for which `caution` is stated.
_REFERENCE_PULSE_COUNT = 256


@register_model("omp")
class Omp(nn.Module):
    """Adds the pixel that correlates best with the residual, and refits all selected ones exactly.

    Range cells that separate are pursued in parallel. A pursuit ends when the best correlation has
    under `caution` times the residual's mean power, or is 60 dB under the zero-filled peak.
    `caution` is for range cells of 256 pulses. In longer ones it rises as the noise's peaks do.
    """

    def __init__(self, caution: float = 8.0, max_steps: int = 1500) -> None:
        super().__init__()
        require_number("caution", caution)
        require_integer("max_steps", max_steps)
        self.caution = caution
        self.max_steps = max_steps

    @torch.no_grad()
    def forward(self, echo: Tensor, operator: Operator) -> Estimate:
        aperture = require_aperture(operator, "omp")
        data, peak = compute_normalized_image(echo, aperture)
        items = torch.arange(len(data), device=data.device)[:, None]
        results = [self._run_pursuit(data[item], aperture.select(item)) for item in items]
        images, converged, step_counts = zip(*results, strict=True)
        return Estimate(
            torch.cat(images) * peak, items.new_tensor(converged) > 0, items.new_tensor(step_counts)
        )

    def _run_pursuit(self, data: Tensor, aperture: Aperture) -> tuple[Tensor, bool, int]:
        """Return the image for `data`, (1, range, Doppler), whether it converged, and the steps."""
        row_count, column_count = data.shape[1:]
        problem_count, power_ratio = 1, self.caution
        if aperture.separates_range_cells:
            problem_count = row_count
            power_ratio += math.log(max(column_count / _REFERENCE_PULSE_COUNT, 1))
        image, impulse = torch.zeros_like(data).view(problem_count, -1), torch.zeros_like(data)
        impulse[0, 0, 0] = 1
        point_spread = aperture.project(impulse)[0]
        atom_energy = point_spread[0, 0].real
        # The tensors below have one row for each active problem.
        active = torch.arange(problem_count, device=data.device)
        support = active.new_empty(problem_count, 0)
        # The inverse Cholesky factor of the support's Gram matrix, with spare capacity.
        factor = data.new_empty(problem_count, 0, 0)
        # The data minus the image. Its projection is the residual.
        difference = data.view(problem_count, -1).clone()
        for step in range(self.max_steps):
            residual = aperture.project(difference.view(1, -1, column_count))
            residual = residual.reshape(len(active), -1)
            powers = compute_power(residual)
            best_power, best_index = powers.max(dim=1, keepdim=True)
            row_offsets = support // column_count - best_index // column_count
            gram_column = point_spread[row_offsets, (support - best_index) % column_count]
            coefficients = (factor[:, :step, :step] @ gram_column[..., None]).mH
            orthogonal_energy = atom_energy - compute_power(coefficients).sum(dim=2)
            min_power = (power_ratio * powers.mean(1, keepdim=True)).clamp_min(_MIN_CORRELATION**2)
            is_independent = orthogonal_energy > _MIN_ORTHOGONAL_FRACTION * atom_energy
            continues = ((best_power > min_power) & is_independent)[:, 0]
            if not continues.any() or len(active) * step**2 > _MAX_FACTOR_ENTRIES:
                return image.view_as(data), not continues.any(), step
            new_row = -(coefficients @ factor[:, :step, :step])[:, 0]
            new_row = functional.pad(new_row, (0, 1), value=1) * orthogonal_energy.rsqrt()
            support = torch.cat([support, best_index], dim=1)
            if step == factor.shape[1]:
                factor = functional.pad(factor, (0, step // 2 + 4) * 2)
            factor[:, step, : step + 1] = new_row
            update = new_row.conj() * residual.gather(1, best_index) * orthogonal_energy.rsqrt()
            if not continues.all():
                state = active, support, factor, update, difference
                active, support, factor, update, difference = (rows[continues] for rows in state)
            image[active[:, None], support] += update
            difference.scatter_add_(1, support, -update)
        return image.view_as(data), False, self.max_steps
