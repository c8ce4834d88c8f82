"""Compare methods under each pattern of gaps, on one complete recording and on simulated tones."""

import argparse
import math

import numpy as np

import isarlab
from isarlab.physics.sampling import draw_mask

MODELS = ("fista", "iaa", "adndeq", "sbl", "priornet")
PATTERNS = (
    "azimuth",
    "periodic",
    "gapped",
    "ends",
    "block",
    "thinned",
    "range_periodic",
    "both_periodic",
)
RATIO = 0.25
SNR_DB = 20
# Radius of the 90% disc of a circular complex Gaussian, in standard deviations: √(ln 10).
DISC_RADIUS = 1.517


def draw_tones(rng: np.random.Generator) -> np.ndarray:
    """Return (64, 256) frequency samples with four off-grid tones in each of 16 range cells."""
    tones = np.exp(2j * np.pi * rng.uniform(-0.12, 0.12, (16, 4, 1)) * np.arange(256))
    profiles = (rng.normal(size=(16, 4, 1, 2)) @ [1, 1j] * tones).sum(axis=1)
    return np.fft.fft(np.roll(np.pad(profiles, ((0, 48), (0, 0))), -8, axis=0), axis=0)


def score_models(echo: np.ndarray, pattern: str, rng: np.random.Generator) -> list[float]:
    """Return each model's complex error in dB, then the coverage of the last model's 90% discs."""
    truth = isarlab.reconstruct(echo, domain="frequency", model="rd").image
    noise_std = np.sqrt(np.mean(abs(echo) ** 2) / 2 / 10 ** (SNR_DB / 10))
    noisy = echo + noise_std * rng.normal(size=(*echo.shape, 2)) @ [1, 1j]
    mask, errors = draw_mask(pattern, echo.shape, RATIO, rng), []
    for model in MODELS:
        result = isarlab.reconstruct(noisy, mask, domain="frequency", model=model)
        errors.append(20 * math.log10(np.linalg.norm(result.image - truth) / np.linalg.norm(truth)))
    image, std = np.asarray(result.image), np.asarray(result.std)
    expected_power = abs(image) ** 2 + std**2
    is_covered = abs(image - truth) < DISC_RADIUS * std
    return [*errors, is_covered[expected_power > expected_power.max() / 1000].mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording")
    parser.add_argument("--masks", type=int, default=3)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    recording = isarlab.read_recording(options.recording)
    echo = recording.echo
    if recording.layout.domain == "range":
        echo = np.fft.fft(np.fft.ifftshift(echo, axes=0), axis=0)
    model_titles = [f"`{model}`" for model in MODELS]
    print(" | ".join(["| scene", "`data.pattern`", *model_titles, "covered |"]))
    print("|---" * (len(MODELS) + 3) + "|")
    for name, patterns in (("recording", PATTERNS), ("tones", PATTERNS[:5])):
        for pattern in patterns:
            scenes = (draw_tones(rng) if name == "tones" else echo for _ in range(options.masks))
            scores = [score_models(scene, pattern, rng) for scene in scenes]
            *errors, coverage = np.mean(scores, axis=0)
            cells = [f"{error:.1f}".replace("-", "−") for error in errors]
            print(" | ".join([f"| {name}", f"`{pattern}`", *cells, f"{coverage:.0%} |"]))


if __name__ == "__main__":
    main()
