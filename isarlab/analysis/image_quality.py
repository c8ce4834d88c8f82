"""Image quality against a reference, by the papers' metrics and by the complex error."""

import math

import torch
from torch import Tensor
from torchmetrics.functional.image import structural_similarity_index_measure

IMAGE_SCORE_NAMES = ("psnr", "ssim", "nmse", "nrmse", "entropy", "complex_error_db")
_GRAY_LEVEL_COUNT = 256  # bins of the entropy's histogram


def compute_image_scores(estimate: Tensor, reference: Tensor) -> dict[str, Tensor]:
    """Each of `IMAGE_SCORE_NAMES` as a (batch,) tensor, for complex (batch, range, Doppler) images.
    docs/methods.md defines them."""
    scale = reference.abs().amax(dim=(1, 2), keepdim=True)
    estimate, reference = estimate / scale, reference / scale
    magnitude, b = estimate.abs(), reference.abs()
    a = magnitude / magnitude.amax(dim=(1, 2), keepdim=True).clamp_min(1e-30)

    def compute_relative_norm(difference: Tensor) -> Tensor:
        return torch.linalg.vector_norm(difference, dim=(1, 2)) / b.norm(dim=(1, 2))

    ssim = structural_similarity_index_measure(
        a[:, None], b[:, None], sigma=1.5, kernel_size=11, data_range=1.0, reduction="none"
    )
    assert isinstance(ssim, Tensor)
    complex_error = compute_relative_norm(estimate - reference)
    # The floors keep a perfect image at a finite 200 dB, which JSON and a mean can hold.
    return {
        "psnr": -10 * (a - b).square().mean(dim=(1, 2)).clamp_min(1e-20).log10(),
        "ssim": ssim.reshape(-1),
        "nmse": compute_relative_norm(a - b).square(),
        "nrmse": compute_relative_norm(magnitude - b),
        "entropy": _compute_histogram_entropy(a),
        "complex_error_db": 20 * complex_error.clamp_min(1e-10).log10(),
    }


def _compute_histogram_entropy(levels: Tensor) -> Tensor:
    bins = (levels.nan_to_num() * (_GRAY_LEVEL_COUNT - 1)).round().long().flatten(1)
    counts = levels.new_zeros(len(bins), _GRAY_LEVEL_COUNT).scatter_add_(
        1, bins, levels.new_ones(bins.shape)
    )
    fractions = counts / bins.shape[1]
    return -(fractions * fractions.clamp_min(1e-30).log2()).sum(dim=1)


def average_scores(scores: dict[str, list[float]]) -> dict[str, float]:
    """The mean of each metric over the samples. Outside `IMAGE_SCORE_NAMES`, NaN means that a
    sample had nothing to measure, and is skipped."""
    means = {}
    for name, values in scores.items():
        if measured := [
            value for value in values if name in IMAGE_SCORE_NAMES or not math.isnan(value)
        ]:
            means[name] = sum(measured) / len(measured)
    return means
