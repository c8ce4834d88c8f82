import pytest
import torch

from isarlab.analysis.radar_metrics import compute_radar_scores


def test_known_misses_bias_and_sidelobes_are_measured():
    reference = torch.zeros(1, 64, 64, dtype=torch.complex64)
    reference[0, 8, 8:60:10] = torch.tensor([1, 0.5j, 0.2, 0.05, 0.05, 0.02])
    estimate = reference / 2
    estimate[0, 8, 38], estimate[0, 40, 40] = 0, 0.015
    scores = {
        name: float(value) for name, value in compute_radar_scores(estimate, reference).items()
    }
    assert [scores[f"detected_{level}_db"] for level in (10, 20, 30, 40)] == [1, 1, 0.5, 0]
    assert scores["amplitude_bias_db"] == pytest.approx(-6.02, abs=0.01)
    assert scores["peak_sidelobe_db"] == pytest.approx(-30.46, abs=0.01)
    assert scores["integrated_sidelobe_db"] == pytest.approx(-31.57, abs=0.01)


def test_radar_metrics_reach_the_metrics_file_on_request(train):
    assert "contrast" not in train("model=rd", name="plain")[1]
    assert (
        train("model=rd", "data.ratio=0.25", "test.radar_measures=true")[1]["amplitude_bias_db"]
        < -9
    )
