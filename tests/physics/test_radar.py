import numpy as np
import pytest

import isarlab
from isarlab.data.example import simulate_example_recording
from isarlab.simulation.turntable import Turntable


def test_meters_do_not_depend_on_the_prf():
    echo = simulate_example_recording(size=32, scatterers=5)["echo"]
    without_prf, with_prf = (
        isarlab.reconstruct(echo, domain="range", model="rd", radar=radar, turn_rad=0.04)
        for radar in (isarlab.Radar(9e9, 4e8), isarlab.Radar(9e9, 4e8, prf_hz=100))
    )
    assert without_prf.doppler_hz is None and without_prf.rotation_rad_s is None
    assert with_prf.rotation_rad_s == pytest.approx(0.04 * 100 / 32)
    np.testing.assert_array_equal(without_prf.range_m, with_prf.range_m)
    np.testing.assert_array_equal(without_prf.cross_range_m, with_prf.cross_range_m)
    assert "doppler_hz" not in isarlab.find_scatterers(without_prf, 5)


def test_a_simulated_rotation_requires_the_prf():
    with pytest.raises(isarlab.InputError, match="prf_hz=None"):
        _ = Turntable(radar=isarlab.Radar(9e9, 4e8)).cross_range_cell_m
