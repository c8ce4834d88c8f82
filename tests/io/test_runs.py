from isarlab.io.runs import make_directory_name


def test_directory_name_is_short_and_matches_an_existing_digest(tmp_path):
    overrides = [f"data.target.setting_{number}=1" for number in range(20)]
    name = make_directory_name(overrides)
    assert len(name) <= 109
    (tmp_path / f"longer_{name}").mkdir()
    assert make_directory_name(overrides, tmp_path) == f"longer_{name}"


def test_directory_name_has_whole_values_with_their_signs():
    overrides = [
        "data.ratio=0.25",
        "data.snr_db=-5",
        "optimizer.lr=0.00025",
        "seed=1",
        "data.seed=0",
    ]
    prefix = make_directory_name(overrides).rpartition("_")[0]
    assert prefix == "ratio-0.25_snr_db--5_lr-0.00025_seed-1_data.seed-0"
