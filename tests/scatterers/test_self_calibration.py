from dataclasses import replace

import pytest
import torch

from isarlab.scatterers.self_calibration import refit_pulse_errors, refit_receiver_gains

POSITIONS = [[2.0, 3.0], [-6.0, 1.0], [9.3, -12.0], [-1.5, 20.4]]


def test_pulse_phases_and_shifts_are_removed(make_centers, simulate_fit, error_db):
    truth = simulate_fit(make_centers(POSITIONS), 0)
    phases, slopes = 0.2 * torch.randn(2, len(truth.values), 1)
    errors = torch.exp(1j * (phases + slopes * truth.grid.frequencies.float()))
    fit = replace(truth, values=truth.values * errors)
    assert error_db(fit.values, truth.values) > -16
    assert error_db(refit_pulse_errors(refit_pulse_errors(fit)).values, truth.values) < -60


def test_a_receiver_taper_is_recovered(make_centers, simulate_fit):
    fit = simulate_fit(make_centers(POSITIONS), 0.01)
    taper = 0.54 + 0.46 * torch.cos(2 * torch.pi * fit.grid.frequencies.float())
    fit = replace(fit, values=(fit.values - fit.residual) * taper + fit.residual)
    calibrated = refit_receiver_gains(fit, 0.01)
    torch.testing.assert_close(calibrated.grid.gains, taper / 0.54, atol=0.03, rtol=0)
    assert calibrated.centers.amplitudes.abs().tolist() == pytest.approx([0.54] * 4, abs=0.01)


def test_a_flat_receiver_is_left_unchanged(make_centers, simulate_fit):
    fit = simulate_fit(make_centers(POSITIONS), 0.01)
    assert refit_receiver_gains(fit, 0.01) is fit


def test_one_unresolved_pair_is_not_mistaken_for_a_taper(make_centers, simulate_fit):
    fit = simulate_fit(make_centers([[1.7, 3.0], [2.3, 3.0], [-6.0, 1.0]]), 0.01)
    fit = fit.replace_centers(make_centers([[2.0, 3.0], [-6.0, 1.0]])).refit_amplitudes(0)
    assert refit_receiver_gains(fit, 0.01) is fit
