"""Resolving point scatterers below the cell size, for images on a finer grid.

Around each strong peak, one and then two points of any position are fitted to the image. Where
they explain it to within its error they are drawn as points; all else is interpolated.
"""

import torch
from torch import Tensor
from torch.nn import functional

from isarlab.signal.fourier import interpolate_image
from isarlab.signal.phasors import make_phasor
from isarlab.signal.power import compute_power
from isarlab.solvers.gauss_newton import compute_gauss_newton_step
from isarlab.solvers.normal_equations import solve_normal_equations

_REACH = 3
_MOST_PEAKS = 128
_LEAST_PEAK_TO_ERROR = 10
# The misfit allowed on top of the error bars; one point misses two that are 0.6 apart by -17 dB.
_MISFIT_SHARE = 10 ** (-27 / 10)
# Closer than this, or much brighter than their peak, two points only imitate a smear.
_LEAST_SEPARATION = 0.3
_MOST_GAIN = 3
_FIT_STEPS = 12
_MAX_STEP_CELLS = 0.25
# Of a normal matrix's trace. It keeps the equations of two coincident points solvable.
_RELATIVE_RIDGE = 1e-9
_PAIR_STARTS = 0.3 * torch.tensor([[1, 0], [0, 1], [0.7, 0.7], [0.7, -0.7]])


def sharpen(image: Tensor, std: Tensor, oversample: int) -> tuple[Tensor, Tensor]:
    """A batch of images and their errors, on a grid `oversample` times finer."""
    fine = torch.stack([_sharpen_one(*item, oversample) for item in zip(image, std, strict=True)])
    for axis in (1, 2):
        cells = image.shape[axis]
        place = torch.arange(cells * oversample, device=std.device) - cells * oversample // 2
        std = std.index_select(axis, ((place / oversample).round().long() + cells // 2) % cells)
    return fine, std


def _sharpen_one(image: Tensor, std: Tensor, oversample: int) -> Tensor:
    size = torch.tensor(image.shape, device=image.device)
    if min(image.shape) <= 2 * _REACH:
        return interpolate_image(image, oversample)
    places, values = _find_points(image, std)
    rows, columns = (
        _response(torch.arange(n, device=image.device) - places[:, axis, None], n, axis)
        for axis, n in enumerate(image.shape)
    )
    fine = interpolate_image(image - ((rows.T * values) @ columns).to(image.dtype), oversample)
    steps = ((places - size // 2) * oversample).round()
    miss = steps / oversample + size // 2 - places
    for axis, n in enumerate(image.shape):
        values = values * _response(miss[:, axis], n, axis).sgn()
    pixels = (steps.long() + size * oversample // 2) % (size * oversample)
    return fine.index_put(tuple(pixels.T), values.to(image.dtype), accumulate=True)


def _find_points(image: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
    """Positions in pixels, (points, 2), and values of the scatterers that points explain."""
    powers, width = compute_power(image), 2 * _REACH + 1
    # The ramp breaks ties, so that two equal pixels are one peak.
    ramp = torch.linspace(1, 1 + 1e-9, image.numel(), dtype=torch.float64, device=image.device)
    ranked = powers * ramp.view_as(powers)
    around = functional.pad(ranked[None], [_REACH] * 4, mode="circular")
    is_peak = ranked == functional.max_pool2d(around, width, stride=1)[0]
    peaks = (is_peak & (powers > (_LEAST_PEAK_TO_ERROR * std).square())).nonzero()
    peaks = peaks[powers[tuple(peaks.T)].argsort(descending=True)[:_MOST_PEAKS]]
    if len(peaks) == 0:
        return peaks.double(), image.new_zeros(0, dtype=torch.complex128)

    reach = torch.arange(-_REACH, _REACH + 1, device=image.device)
    rows, columns = ((peaks[:, axis, None] + reach) % n for axis, n in enumerate(image.shape))
    window = rows[:, :, None], columns[:, None]
    patches = image[window].flatten(1).to(torch.complex128)
    allowed = std[window].square().sum(dim=(1, 2)) + _MISFIT_SHARE * compute_power(patches).sum(
        dim=1
    )

    centre, value, misfit = _fit(patches, patches.real.new_zeros(len(peaks), 1, 2), image.shape)
    single = (misfit < allowed) & (centre.abs().amax(dim=(1, 2)) < 1)
    apart = _PAIR_STARTS.to(centre)[:, None, None]
    weights = compute_power(patches) / compute_power(patches).sum(dim=1, keepdim=True)
    middle = (weights @ torch.cartesian_prod(reach, reach).to(weights))[:, None]
    starts = torch.cat([middle + apart, middle - apart], dim=2)
    trials = _fit(patches.repeat(len(starts), 1), starts.flatten(0, 1), image.shape)
    each = torch.arange(len(peaks), device=image.device)
    best = trials[2].view(len(starts), -1).argmin(dim=0) * len(peaks) + each
    pair, pair_values, pair_misfit = (result[best] for result in trials)
    double = (
        ~single
        & (pair_misfit < allowed)
        & ((pair[:, 0] - pair[:, 1]).norm(dim=1) > _LEAST_SEPARATION)
        & (pair.abs().amax(dim=(1, 2)) < _REACH / 2)
        & (pair_values.abs().amax(dim=1) < _MOST_GAIN * patches.abs().amax(dim=1))
    )
    places = [(centre + peaks[:, None])[single], (pair + peaks[:, None])[double]]
    values = [value[single].flatten(), pair_values[double].flatten()]
    return torch.cat([found.flatten(0, 1) for found in places]), torch.cat(values)


def _fit(patches: Tensor, places: Tensor, shape: torch.Size) -> tuple[Tensor, Tensor, Tensor]:
    """Gauss-Newton on the points' places, with their values solved for at each; and the misfit."""
    count = places.shape[1]
    reach = torch.arange(-_REACH, _REACH + 1, device=places.device)

    def explain(places: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns = (
            _response(reach - places[..., axis, None], n, axis) for axis, n in enumerate(shape)
        )
        atoms = (rows[..., None] * columns[..., None, :]).flatten(-2).mT
        gram, correlations = atoms.mH @ atoms, (atoms.mH @ patches[..., None])[..., 0]
        values = solve_normal_equations(gram, correlations, count * _RELATIVE_RIDGE)
        left = patches - (atoms @ values[..., None])[..., 0]
        return values, torch.view_as_real(left).flatten(-2)

    nudges = 1e-5 * torch.eye(2 * count).to(places).view(-1, 1, count, 2)
    for _ in range(_FIT_STEPS):
        residual = explain(places)[1]
        jacobian = ((residual - explain(places + nudges)[1]) / 1e-5).permute(1, 2, 0)
        ridge = _RELATIVE_RIDGE * jacobian.square().sum(dim=(1, 2))[:, None] + 1e-100
        step = compute_gauss_newton_step(jacobian, residual, ridge, _MAX_STEP_CELLS)
        places = places + step.view_as(places)
    values, left = explain(places)
    return places, values, left.square().sum(dim=1)


def _response(distance: Tensor, cells: int, axis: int) -> Tensor:
    """What a unit point gives in a pixel `distance` cells away, along range (0) or Doppler (1)."""
    distance = (distance + cells / 2) % cells - cells / 2
    phase_rad = (1 - 2 * axis) * torch.pi * distance * (cells - 1) / cells
    return distance.sinc() / (distance / cells).sinc() * make_phasor(phase_rad)
