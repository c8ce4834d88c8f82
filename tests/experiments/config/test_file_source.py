from pathlib import Path

import numpy as np
import pytest
from hydra import compose, initialize_config_dir

from isarlab.experiments.launch import compose_run_config
from isarlab.io.runs import find_runs


def test_byte_order_marks_tabs_and_non_ascii_paths(train, launch, aircraft):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/marked.yaml").write_text("# @package _global_\nseed: 4\n", "utf-8-sig")
    Path("mine/experiment/tab.yaml").write_text("# @package _global_\ndata:\n\tratio: 0.5\n")
    assert compose_run_config(["-cd", "mine", "experiment=marked"])["seed"] == 4
    with pytest.raises(SystemExit, match=r"^error: .*tab.yaml, line 3.*not tabs$"):
        launch("-cd", "mine", "experiment=tab")
    np.save("écho (1).npy", aircraft[0])
    launch("-m", "model=rd", "data=measured", "data.path=écho (1).npy", "hydra.sweep.dir=résultats")
    assert find_runs(Path("résultats"))[0].read_status()["status"] == "finished"


def test_package_directive_may_follow_other_comments(launch):
    Path("mine/experiment").mkdir(parents=True)
    comments = "# @author A. N. Other\n\n" + "# A line of a long licence notice.\n" * 20
    Path("mine/experiment/commented.yaml").write_text(f"{comments}# @package _global_\nseed: 4\n")
    assert compose_run_config(["-cd", "mine", "experiment=commented"])["seed"] == 4
    Path("mine/experiment/late.yaml").write_text("seed: 4\n# @package _global_\n")
    with pytest.raises(SystemExit, match="`# @package _global_` above its first setting"):
        launch("-cd", "mine", "experiment=late")


def test_other_hydra_applications_keep_the_default_file_source(tmp_path):
    compose_run_config(["model=rd"])
    Path("group").mkdir()
    Path("group/late.yaml").write_text("# A comment.\n# @package _global_\nseed: 4\n")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert compose(overrides=["+group=late"]) == {"group": {"seed": 4}}


def test_invalid_choice_lists_the_options_of_both_directories(launch):
    Path("mine/logger").mkdir(parents=True)
    Path("mine/logger/own.yaml").write_text("name: csv")
    with pytest.raises(SystemExit, match=r"choose csv, own, tensorboard, wandb$"):
        launch("-cd", "mine", "logger=absent")
