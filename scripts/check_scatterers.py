"""Measure the scatterer list against the Cramér-Rao bound, and on a recording's held-out pulses."""

import argparse
import time

import numpy as np

import isarlab

CELL_COUNT = 64
PULSE_COUNT = 128
POINT_COUNT = 6
# Half-width of a Gaussian's central 90% interval, in standard deviations.
Z_90 = 1.645


def run_trial(snr_db: float, ratio: float, rng: np.random.Generator) -> np.ndarray:
    """Simulate and list `POINT_COUNT` off-grid unit scatterers, each with an image SNR of `snr_db`.

    Returns:
        (POINT_COUNT, 6). Columns 0 and 1 are the range and Doppler errors divided by the bound.
        Columns 2 to 4 say whether the stated 90% intervals contain the true range, Doppler and
        level. These are NaN for a missed point. Column 5 sums to the number of false detections.
    """
    mask = rng.random(PULSE_COUNT) < ratio
    range_cells = rng.permutation(12)[:POINT_COUNT] * 4 - 24
    doppler_cells = rng.integers(-30, 30, POINT_COUNT)
    positions = np.c_[range_cells, doppler_cells] + rng.random((POINT_COUNT, 2))
    band, times = np.arange(CELL_COUNT) / CELL_COUNT, np.arange(PULSE_COUNT) / PULSE_COUNT
    cycles = positions[:, 1, None, None] * times - positions[:, 0, None, None] * band[:, None]
    echo = np.exp(2j * np.pi * (cycles + rng.random((POINT_COUNT, 1, 1)))).sum(axis=0)
    snr = 10 ** (snr_db / 10)
    noise_std = np.sqrt(CELL_COUNT * mask.sum() / snr / 2)
    echo += rng.normal(size=(CELL_COUNT, PULSE_COUNT, 2)) @ [1, 1j] * noise_std

    table = isarlab.find_scatterers(isarlab.reconstruct(echo, mask, domain="frequency", model="rd"))
    bound = 1 / (2 * np.pi * np.array([band.std(), times[mask].std()]) * np.sqrt(2 * snr))
    detections = np.c_[table["row"] - CELL_COUNT // 2, table["column"] - PULSE_COUNT // 2]
    scores = np.full((POINT_COUNT, 6), np.nan)
    for score, errors in zip(scores, detections - positions[:, None], strict=True):
        distances = abs(errors).max(axis=1)
        if len(distances) and distances.min() < 1:
            row = distances.argmin()
            stds = [table[name][row] for name in ("row_std", "column_std", "level_std_db")]
            score[:2] = errors[row] / bound
            score[2:5] = abs(np.r_[errors[row], table["signal_db"][row]]) < Z_90 * np.array(stds)
    scores[:, 5] = (len(detections) - np.isfinite(scores[:, 0]).sum()) / POINT_COUNT
    return scores


def print_held_out_error(path: str, rng: np.random.Generator) -> None:
    """List the scatterers from 80% of a recording's pulses, and print the error on the rest."""
    recording = isarlab.read_recording(path)
    echo, mask = recording.echo, rng.random(recording.echo.shape[1]) < 0.8
    result = isarlab.reconstruct(echo, mask, domain=recording.layout.domain)
    start = time.perf_counter()
    table = isarlab.find_scatterers(result)
    seconds = time.perf_counter() - start
    residual = isarlab.echo_of(table, result) - echo
    error_db = 20 * np.log10(np.linalg.norm(residual[:, ~mask]) / np.linalg.norm(echo[:, ~mask]))
    print(f"{len(table['row'])} rows in {seconds:.1f} s: {error_db:.1f} dB on held-out pulses")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", nargs="?")
    parser.add_argument("--trials", type=int, default=60)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    print("SNR dB | pulses | found | false | error over bound | covered: range, Doppler, level")
    for snr_db, ratio in ((15, 1), (15, 0.3), (20, 0.3), (40, 0.3)):
        scores = np.concatenate([run_trial(snr_db, ratio, rng) for _ in range(options.trials)])
        print(
            f"{snr_db} | {ratio:.0%} | {np.isfinite(scores[:, 0]).mean():.0%} | "
            f"{scores[:, 5].sum():.0f} | {np.sqrt(np.nanmean(scores[:, :2] ** 2)):.2f} | "
            + ", ".join(f"{coverage:.0%}" for coverage in np.nanmean(scores[:, 2:5], axis=0))
        )
    if options.recording:
        print_held_out_error(options.recording, rng)


if __name__ == "__main__":
    main()
