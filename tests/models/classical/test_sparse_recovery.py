import pytest

from isarlab import load_model
from isarlab.analysis.image_quality import compute_image_scores
from isarlab.data.build import build_data


@pytest.mark.parametrize("model", ["omp", "sl0", "reweighted"])
@pytest.mark.parametrize("pattern", ["azimuth", "both"])
def test_sparse_points_are_recovered_with_less_bias_than_by_l1(model, pattern):
    batch = build_data("points", size=64, pattern=pattern, ratio=0.5).make_sample("test", 0)
    scores, l1_scores = (
        compute_image_scores(load_model(name)(batch.echo, batch.operator).image, batch.label)
        for name in (model, "fista")
    )
    assert scores["complex_error_db"] < l1_scores["complex_error_db"] < -20
