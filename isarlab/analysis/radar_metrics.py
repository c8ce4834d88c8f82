"""Detection, bias and sidelobe metrics. The papers' metrics see only an image's bright pixels."""

import torch
from torch import Tensor
from torch.nn import functional

FALSE_ALARM_RATE = 1e-4  # per empty pixel
LEVELS_DB = (10, 20, 30, 40)  # under the brightest pixel; the lower edges of the detection bands
_BAND_WIDTH_DB = 10
_MIN_STRONG_LEVEL = 0.1  # amplitude over the brightest (-20 dB), of the peaks that give the bias


def compute_radar_scores(estimate: Tensor, reference: Tensor) -> dict[str, Tensor]:
    """Each metric as a (batch,) tensor, for complex (batch, range, Doppler) images. It is NaN where
    the scene has nothing to measure.

    Scatterers are the reference's local peaks, and a pixel is empty if it and its neighbors are
    40 dB under the brightest. docs/methods.md defines the metrics.
    """
    scale = reference.abs().amax(dim=(1, 2), keepdim=True)
    magnitude, truth = (estimate / scale).abs(), (reference / scale).abs()
    local_maxima = functional.max_pool2d(truth[:, None], 3, 1, 1)[:, 0]
    is_peak, is_empty = truth == local_maxima, local_maxima < 10 ** (-LEVELS_DB[-1] / 20)

    background = (magnitude * is_empty).flatten(1).sort(dim=1, descending=True).values
    false_alarm_count = (FALSE_ALARM_RATE * is_empty.sum(dim=(1, 2))).long()
    is_detected = magnitude > background.gather(1, false_alarm_count[:, None])[..., None]
    scores = {}
    for level_db in LEVELS_DB:
        upper, lower = 10 ** ((_BAND_WIDTH_DB - level_db) / 20), 10 ** (-level_db / 20)
        in_band = is_peak & (truth <= upper) & (truth > lower)
        in_band &= is_empty.any(dim=(1, 2), keepdim=True)
        scores[f"detected_{level_db}_db"] = _sum_pixels(is_detected, in_band) / in_band.sum((1, 2))

    is_strong, power = is_peak & (truth > _MIN_STRONG_LEVEL), magnitude.square()
    bias = _sum_pixels(magnitude, is_strong) / _sum_pixels(truth, is_strong)
    peak_ratio = background[:, 0] ** 2 / power.amax(dim=(1, 2))
    integrated_ratio = _sum_pixels(power, is_empty) / _sum_pixels(power, ~is_empty)
    return scores | {
        "amplitude_bias_db": _convert_to_db(bias**2, is_strong),
        "peak_sidelobe_db": _convert_to_db(peak_ratio, is_empty),
        "integrated_sidelobe_db": _convert_to_db(integrated_ratio, is_empty),
        "contrast": power.std(dim=(1, 2)) / power.mean(dim=(1, 2)),
    }


def _sum_pixels(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum(dim=(1, 2))


def _convert_to_db(power_ratio: Tensor, mask: Tensor) -> Tensor:
    """NaN for an item whose `mask` selects no pixel."""
    return torch.where(mask.any(dim=(1, 2)), 10 * power_ratio.clamp(1e-12, 1e12).log10(), torch.nan)
