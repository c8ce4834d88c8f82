import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from isarlab.analysis.image_quality import compute_image_scores


def test_each_metric_equals_the_definition():
    reference = torch.randn(1, 40, 30, dtype=torch.complex64)
    estimate = 0.8j * reference + 0.3 * torch.randn_like(reference)
    actual, truth = estimate[0].numpy(), reference[0].numpy()
    a, b = abs(actual) / abs(actual).max(), abs(truth) / abs(truth).max()
    fractions = np.unique(np.round(255 * a), return_counts=True)[1] / a.size

    def smooth_image(values):
        return gaussian_filter(values, 1.5, radius=5, mode="mirror")

    mean_a, mean_b = smooth_image(a), smooth_image(b)
    brightness = (2 * mean_a * mean_b + 1e-4) / (mean_a**2 + mean_b**2 + 1e-4)
    spread = smooth_image(a * a) + smooth_image(b * b) - mean_a**2 - mean_b**2
    structure = (2 * (smooth_image(a * b) - mean_a * mean_b) + 9e-4) / (spread + 9e-4)
    expected = {
        "psnr": -10 * np.log10(np.mean((a - b) ** 2)),
        "ssim": np.mean(brightness * structure),
        "nmse": np.sum((a - b) ** 2) / np.sum(b**2),
        "nrmse": np.linalg.norm(abs(actual) - abs(truth)) / np.linalg.norm(truth),
        "entropy": -np.sum(fractions * np.log2(fractions)),
        "complex_error_db": 20 * np.log10(np.linalg.norm(actual - truth) / np.linalg.norm(truth)),
    }
    scores = {
        name: float(value) for name, value in compute_image_scores(estimate, reference).items()
    }
    assert scores == pytest.approx(expected, rel=1e-4)


def test_a_blank_image_scores_zero_complex_error():
    reference = torch.randn(1, 16, 16, dtype=torch.complex64)
    scores = compute_image_scores(0 * reference, reference)
    assert float(scores["complex_error_db"]) == pytest.approx(0, abs=1e-5)
    assert scores["entropy"] == 0
