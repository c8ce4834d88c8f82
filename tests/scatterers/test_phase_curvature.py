import pytest
import torch

from isarlab.scatterers.phase_curvature import measure_peaks

PULSE_COUNT, MIN_SNR = 128, 20
TIME = torch.linspace(-1, 1, PULSE_COUNT)


def simulate_profiles(rows, dopplers, phases):
    profiles = 0.03 * torch.randn(32, PULSE_COUNT, dtype=torch.complex64)
    for row, doppler, phase in zip(rows, dopplers, phases, strict=True):
        ramp = 2 * torch.pi * doppler * torch.arange(PULSE_COUNT) / PULSE_COUNT
        profiles[row] += torch.exp(1j * (ramp + phase))
    return profiles


def test_position_and_curvature_are_measured_for_each_peak():
    rows, dopplers, curvatures = [8, 14, 19], [-10.3, 4.5, 12.0], [-4.4, 0.3, 2.6]
    profiles = simulate_profiles(rows, dopplers, [value * TIME**2 for value in curvatures])
    peaks = measure_peaks(profiles, MIN_SNR)
    order = peaks.rows.argsort()
    assert peaks.rows[order].tolist() == rows
    assert peaks.ranges[order].tolist() == pytest.approx(rows, abs=0.01)
    assert peaks.dopplers[order].tolist() == pytest.approx(dopplers, abs=0.07)
    assert peaks.coefficients[0, order].tolist() == pytest.approx(curvatures, abs=0.1)
    assert peaks.coefficients[1:].abs().max() < 0.1


def test_a_cubic_phase_is_measured_apart_from_the_curvature():
    phase = 2 * TIME**2 + 0.8 * torch.special.legendre_polynomial_p(TIME, 3)
    peaks = measure_peaks(simulate_profiles([8], [5.0], [phase]), MIN_SNR)
    assert peaks.coefficients[:, 0].tolist() == pytest.approx([2, 0.8, 0], abs=0.15)


def test_a_target_across_the_edge_of_the_image_stays_contiguous():
    peaks = measure_peaks(simulate_profiles([30, 2], [0, 0], [0, 0]), MIN_SNR)
    assert peaks.ranges.sort().values.tolist() == pytest.approx([-2, 2], abs=0.01)


def test_noise_has_no_peaks():
    assert not len(measure_peaks(simulate_profiles([], [], []), MIN_SNR).rows)
