"""Grouping of stored runs by method and condition."""

import pytest

from isarlab.reporting.sweep import read_sweep


def test_a_failed_run_is_counted_under_the_scoring_that_it_would_have_had(
    add_run, update_config, tmp_path
):
    plain, aligned, failed = add_run("fista"), add_run(), add_run(seed=1, status="failed")
    aligned.write_status("finished", scoring="aligned")
    for run in (plain, aligned, failed):
        update_config(run, data={"phase_error": 1})
    assert [(group.method, group.scene, len(group.runs)) for group in read_sweep(tmp_path)] == [
        ("rd", "test.scoring=aligned", 2),
        ("fista", "test.scoring=plain", 1),
    ]


def test_an_ignored_trainer_argument_does_not_split_a_methods_seeds(
    add_run, update_config, tmp_path
):
    add_run(psnr=30)
    update_config(add_run(seed=1, psnr=32), trainer={"default_root_dir": "elsewhere"})
    assert [group.summarize_metric("psnr")[0] for group in read_sweep(tmp_path)] == [31]


@pytest.fixture
def list_methods(add_run, tmp_path):
    """A function that stores a run for each dict of top-level settings, and returns the labels."""

    def store_and_read(*configs):
        for config in configs:
            run = add_run("adndeq")
            run.write_config(run.read_config() | config)
        return [group.method for group in read_sweep(tmp_path)]

    return store_and_read


def test_shipped_weights_and_named_runs_have_short_labels(list_methods):
    shipped_model = {"name": "adndeq", "denoiser": "prior", "width": 48, "warm_start": True}
    assert list_methods(
        {"model": shipped_model, "weights": "adndeq", "training": {"steps": 0}},
        {"model": {"name": "adndeq", "denoiser": "gate", "width": 8}, "training": {"steps": 9}},
        {"model": {"name": "adndeq", "denoiser": "dncnn", "width": 64}, "training": {"steps": 9}},
        {"name": "Ours"},
        {"name": "Ours", "model": {"name": "unet"}},
        {"training": {"_target_": "mine.Splitting"}},
    ) == [
        "Ours model=adndeq",
        "Ours model=unet",
        "adndeq (shipped)",
        "adndeq Splitting",
        "adndeq denoiser=dncnn",
        "adndeq denoiser=gate",
    ]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["/x/a/weights.safetensors", r"C:\x\b\checkpoints\last.ckpt"], ["a", "b"]),
        (["one/run/best.safetensors", "two/run/best.safetensors"], ["one", "two"]),
        ([f"{'long' * 20}_{n}/weights.safetensors" for n in (1, 2)], ["longlonglo...longlong_1"]),
    ],
)
def test_a_label_holds_no_path(list_methods, paths, expected):
    methods = list_methods(*({"weights": path} for path in paths))
    assert methods[: len(expected)] == [f"adndeq weights={text}" for text in expected]


def test_training_phase_errors_belong_to_the_method(add_run, update_config, tmp_path):
    add_run("unet")
    update_config(add_run("unet"), data={"train_phase_error": 1})
    assert [(group.method, group.scene) for group in read_sweep(tmp_path)] == [
        ("unet data.train_phase_error=0", ""),
        ("unet data.train_phase_error=1", ""),
    ]
