"""Measure autofocus on simulated aircraft with known motion."""

import argparse

import numpy as np
import torch

import isarlab
from isarlab.data.build import build_data
from isarlab.motion.autofocus.methods import METHODS
from isarlab.signal.phasors import fit_phase_ramp, make_phasor


def measure_phase_errors(method: str, trial_count: int) -> np.ndarray:
    """Return each trial's RMS phase error in radians, after removing a linear phase.

    The echoes have 25% of their pulses, an SNR of 0 dB, and a uniform random phase on each pulse.
    """
    data = build_data("aircraft", ratio=0.25, snr_db=0, test_scenes=trial_count)
    squared_errors = []
    for index in range(trial_count):
        batch, rng = data.make_sample("test", index), np.random.default_rng(index)
        true_phase = torch.from_numpy(rng.uniform(-np.pi, np.pi, (1, 256))).float()
        mask = batch.aperture.received_pulses
        echo = batch.echo[0] * make_phasor(true_phase)
        estimate = isarlab.reconstruct(echo, mask, domain="frequency", autofocus=method).phase
        residual = make_phasor(torch.as_tensor(estimate) - true_phase) * mask
        residual = residual * make_phasor(-fit_phase_ramp(residual, 64))
        squared_errors.append(residual[mask].angle().square().mean())
    return np.sqrt(squared_errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=30)
    trials = parser.parse_args().trials
    for method in METHODS:
        errors = measure_phase_errors(method, trials)
        median, success_count = np.median(errors), (errors <= 0.2).sum()
        print(f"{method}: median {median:.2f} rad, {success_count} of {trials} within 0.2 rad")


if __name__ == "__main__":
    main()
