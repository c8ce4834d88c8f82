"""Running a model only on the occupied range cells, or on bands of range cells.

When only pulses are missing, most rows of a recording hold noise alone. All of those are skipped,
except a margin and a few reference rows, and get the gain that the model gave the reference rows.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from isarlab.fast import budgets
from isarlab.fast.tiles import apply_in_tiles
from isarlab.models.estimate import Estimate, Imager
from isarlab.physics.aperture import Aperture
from isarlab.physics.gaps import compute_sidelobes
from isarlab.signal.pooling import compute_moving_mean, compute_moving_sum
from isarlab.signal.power import compute_power

# Rows kept on each side of an occupied one.
_MARGIN_ROWS = 4
# Empty rows that the model sees, from which the gain of the others is measured.
_REFERENCE_ROW_COUNT = 4
# The fraction of the rows that must be skipped for skipping to save time.
_MIN_SKIPPED_FRACTION = 0.15
# With fewer rows than this, the noise power comes from the empty rows and not from the model.
_MIN_ROWS_FOR_NOISE = 32
# Rows that a band reads beyond each of its edges.
_BAND_HALO_ROWS = 8

# A row is occupied if its peak over its mean power exceeds this plus the logarithm of its length.
# Pure noise does so in about one row of four hundred.
_PEAK_MARGIN = 6.0
# Rows over which the power is averaged before it is compared with the noise.
_POOLED_ROW_COUNT = 5
# Standard deviations of that average, from its lower quartile to the bound on the noise.
_NOISE_MARGIN = 4
# Excess power, as a fraction of the image's mean, below which a row counts as empty.
_NEGLIGIBLE_POWER_FRACTION = 0.02
# Pixels in a run along a row.
_RUN_LENGTH = 8
# A row is occupied if the mean power of a run exceeds this multiple of the row's.
_RUN_POWER_RATIO = 3.2
# Columns of the patches in which a faint, extended target is sought.
_PATCH_WIDTH = 16
# Rows of those patches.
_PATCH_HEIGHTS = (5, 13)
# Their detection threshold, in standard deviations of a sum of powers made Gaussian by a cube root.
_PATCH_MARGIN = 3
# Factor on that sum's variance, because adjacent sums of two rows have a correlation of ½.
_ROW_VARIANCE_INFLATION = 1.5


def can_split_rows(model: nn.Module, data: Tensor, aperture: Aperture) -> bool:
    """Return whether the functions of this module apply to `data` = A⁺y.

    The rows must be measured independently. Training needs every row, and a GPU is better used by
    whole batches.
    """
    return aperture.separates_range_cells and data.is_cpu and not model.training


def infer_occupied_rows(infer: Imager, data: Tensor, aperture: Aperture) -> Estimate:
    """Approximate `infer(data, aperture)` by running it on the occupied rows alone.

    `data` is A⁺y for one item, complex (1, range, Doppler), for which `can_split_rows` holds.
    """
    powers = compute_power(data[0].detach())
    row_powers, (row_count, column_count) = powers.mean(dim=1), powers.shape
    occupied = _detect_occupied_rows(data[0].detach(), powers, row_powers, aperture)
    empty_rows, occupied_rows = (~occupied).nonzero()[:, 0], occupied.nonzero()[:, 0]
    if len(empty_rows) < _MIN_SKIPPED_FRACTION * row_count + 2 * _REFERENCE_ROW_COUNT:
        return infer(data, aperture)
    positions = torch.linspace(0, len(empty_rows) - 1, _REFERENCE_ROW_COUNT + 2).long()[1:-1]
    reference_rows = empty_rows[positions]
    rows = torch.cat([reference_rows, occupied_rows])
    estimate = infer(data[:, rows], replace(aperture, shape=(len(rows), column_count)))

    reference_energy = row_powers[reference_rows].sum() * column_count + 1e-30
    reference_image = estimate.image[0, :_REFERENCE_ROW_COUNT]
    gain = (reference_image * data[0, reference_rows].conj()).real.sum() / reference_energy
    image = (data * gain).index_copy_(1, occupied_rows, estimate.image[:, _REFERENCE_ROW_COUNT:])
    if estimate.std is None or estimate.noise_power is None:
        return replace(estimate, image=image)
    variance_gain = estimate.std[0, :_REFERENCE_ROW_COUNT].square().sum() / reference_energy
    std = (variance_gain * row_powers).sqrt()[None, :, None].repeat(1, 1, column_count)
    std.index_copy_(1, occupied_rows, estimate.std[:, _REFERENCE_ROW_COUNT:])
    noise_power = estimate.noise_power
    if len(rows) < _MIN_ROWS_FOR_NOISE:
        noise_power = (row_powers[empty_rows].mean() / aperture.ratio[0, 0]).view_as(noise_power)
    return replace(estimate, image=image, std=std, noise_power=noise_power)


def _detect_occupied_rows(
    image: Tensor, powers: Tensor, row_powers: Tensor, aperture: Aperture
) -> Tensor:
    """Mark the rows near one that exceeds the noise in its mean, a pixel, a run or a patch."""
    row_count, column_count = powers.shape
    pooled_powers = compute_moving_mean(row_powers[:, None], _POOLED_ROW_COUNT // 2)[:, 0]
    relative_std = (_POOLED_ROW_COUNT * column_count * aperture.ratio[0, 0]).rsqrt()
    noise_bound = pooled_powers.kthvalue(max(1, row_count // 4)).values * (
        1 + _NOISE_MARGIN * relative_std
    )
    # This is bounded by the noise too, or one strong scatterer would hide a whole weaker target.
    negligible = torch.minimum(_NEGLIGIBLE_POWER_FRACTION * row_powers.mean(), 3 * noise_bound)
    runs = functional.avg_pool1d(powers[None], min(_RUN_LENGTH, column_count), _RUN_LENGTH // 2)[0]
    occupied = powers.amax(dim=1) > (_PEAK_MARGIN + math.log(column_count)) * row_powers
    occupied |= pooled_powers > noise_bound + negligible
    occupied |= (runs.amax(dim=1) > _RUN_POWER_RATIO * row_powers) & (row_powers > negligible / 10)
    occupied |= _detect_bright_patches(image, aperture)
    return compute_moving_sum(occupied.long(), _MARGIN_ROWS) > 0


def _detect_bright_patches(image: Tensor, aperture: Aperture) -> Tensor:
    """Mark the rows of a patch that is brighter than the rest of them: a faint, extended target."""
    width, previous_rows = min(_PATCH_WIDTH, image.shape[1]), image.roll(1, 0)
    # The target's own range sidelobes cancel in the sum or the difference of neighboring rows.
    powers = compute_power(torch.stack([image + previous_rows, image - previous_rows]))
    powers = functional.avg_pool1d(powers, width, max(1, width // 2))
    # Those rows have correlated noise, and so have neighboring pixels under long gaps.
    sidelobes = compute_sidelobes(aperture.received_pulses[0].float())
    variance_inflation = _ROW_VARIANCE_INFLATION * (1 + 2 * sidelobes[: width // 2].sum())
    detected = torch.zeros_like(powers[0, :, 0], dtype=torch.bool)
    for height in _PATCH_HEIGHTS:
        patches = compute_moving_mean(powers.transpose(0, 1).flatten(1), height // 2)
        patches = patches.unflatten(1, (2, -1))
        min_ratio = (1 + _PATCH_MARGIN * (variance_inflation / (height * width)).sqrt() / 3) ** 3
        detected |= (patches > min_ratio * patches.mean(dim=2, keepdim=True)).all(dim=1).any(dim=1)
    return detected


def infer_in_bands(infer: Imager, data: Tensor, aperture: Aperture) -> Estimate:
    """Approximate `infer(data, aperture)` on overlapping bands of rows that stay in the cache.

    `data` is as for `infer_occupied_rows`, and `infer` must return `std` and `noise_power`. The
    result's `noise_power` is the median over the bands.
    """
    column_count, noise_powers = data.shape[2], []

    def infer_band(band: Tensor) -> list[Tensor]:
        estimate = infer(band, replace(aperture, shape=(band.shape[1], column_count)))
        assert estimate.std is not None and estimate.noise_power is not None
        noise_powers.append(estimate.noise_power)
        return [estimate.image, estimate.std]

    height = max(budgets.RANGE_BAND_PIXELS // column_count, 8 * _BAND_HALO_ROWS)
    image, std = apply_in_tiles(infer_band, [data], (height, column_count), _BAND_HALO_ROWS)
    return Estimate(image, std=std, noise_power=torch.stack(noise_powers).median(dim=0).values)
