"""Detection of the constants that instruments store in place of unrecorded samples.

A recorded pulse holds noise, so its modulus varies however weak it is. A filled one is constant.
"""

import torch
from torch import Tensor

from isarlab.io.no_data_markers import MIN_OVERFLOW_MARKER, MODULUS_TOLERANCE, SENTINELS

# Amplitude ratio (-40 dB) to the recorded columns, for a column of one complex value.
_MAX_IDENTICAL_RATIO = 1e-2
# Amplitude ratio (-100 dB) for a column of one modulus, as a noise-free point also gives.
_MAX_CONSTANT_MODULUS_RATIO = 1e-5
# Fewer samples than this can be equal by chance in quantized data.
_MIN_SAMPLE_COUNT = 4
# Rows that are compared first, so that an echo without fill costs no full pass.
_PROBE_ROW_COUNT = 8


def detect_fill_columns(samples: Tensor) -> Tensor:
    """Flags of shape (..., 1, columns) for complex `samples` of shape (..., rows, columns).

    Zeros and NaN are ignored. A column is filled if it is constant, and is either far weaker than
    the columns that vary or equal to a no-data marker.
    """
    probe_rows = samples[..., :: max(1, samples.shape[-2] // _PROBE_ROW_COUNT), :]
    candidates = _has_constant_modulus(probe_rows.abs().nan_to_num(0))
    if not candidates.any():
        return candidates

    modulus = samples.abs().nan_to_num(0)
    peak, peak_row = modulus.max(dim=-2, keepdim=True)
    value = samples.gather(-2, peak_row)
    is_constant = _has_constant_modulus(modulus)
    is_identical = is_constant & ((samples == value) | (modulus == 0)).all(dim=-2, keepdim=True)

    def compute_median_peak(excluded: Tensor) -> Tensor:
        """NaN, which fails every comparison, if no column is left."""
        return peak.masked_fill(excluded | (peak == 0), torch.nan).nanmedian(-1, keepdim=True)[0]

    reference = compute_median_peak(is_identical)
    is_marker = torch.isin(value.real.abs(), peak.new_tensor(SENTINELS))
    is_marker |= (peak >= MIN_OVERFLOW_MARKER) & (reference < _MAX_CONSTANT_MODULUS_RATIO * peak)
    is_fill = is_identical & (is_marker | (peak < _MAX_IDENTICAL_RATIO * reference))
    is_fill |= is_constant & (peak < _MAX_CONSTANT_MODULUS_RATIO * compute_median_peak(is_constant))
    return is_fill & ((modulus > 0).sum(dim=-2, keepdim=True) >= _MIN_SAMPLE_COUNT)


def _has_constant_modulus(modulus: Tensor) -> Tensor:
    maximum = modulus.amax(dim=-2, keepdim=True)
    minimum = modulus.masked_fill(modulus == 0, torch.inf).amin(dim=-2, keepdim=True)
    return (maximum > 0) & (minimum >= (1 - MODULUS_TOLERANCE) * maximum)
