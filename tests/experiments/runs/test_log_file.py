import logging
from pathlib import Path

import pytest

from isarlab.experiments.runs.log_file import route_log_messages
from isarlab.io.runs import RunDirectory


def test_log_holds_the_messages_of_every_segment_once(train, capsys):
    for steps in (2, 3):
        directory, _ = train("model=adn", f"training.steps={steps}")
    log, stdout = (directory / "train.log").read_text(), capsys.readouterr().out
    for text in (log, stdout):
        assert text.count("continuing from") == 1
        assert text.count("weights.safetensors") == 2
        assert "complex_error_db" in text
    assert "\nweights: " in stdout


def test_log_holds_the_error_of_a_failed_run(train):
    with pytest.raises(SystemExit, match="ratio=7"):
        train("model=rd", "data.ratio=7")
    assert "ratio=7 is not allowed" in Path("run/train.log").read_text()


def test_messages_are_routed_by_logger_and_level_only_within_the_block(tmp_path, capsys):
    training_logger = logging.getLogger("isarlab.training.example")
    with route_log_messages(RunDirectory(tmp_path)):
        logging.getLogger("isarlab.experiments.example").info("result")
        training_logger.info("progress")
        training_logger.warning("problem")
    assert capsys.readouterr() == ("result\n", "problem\n")
    assert len((tmp_path / "train.log").read_text().splitlines()) == 3
    assert logging.getLogger("isarlab").propagate and not logging.getLogger("isarlab").handlers


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_prints_no_logging_error(tmp_path, capsys):
    (tmp_path / "train.log").symlink_to("/dev/full")
    with route_log_messages(RunDirectory(tmp_path)):
        logging.getLogger("isarlab.experiments.example").info("result")
    assert capsys.readouterr() == ("result\n", "")
