"""The files of a report, from stored runs."""

import csv
import re

import pytest

from isarlab import InputError
from isarlab.reporting.report import write_report


def write_and_read_report(directory, **options):
    page, summary, _, latex = (p.read_text("utf-8") for p in write_report(directory, **options)[:4])
    return page, list(csv.DictReader(summary.splitlines())), latex


def test_only_seeds_are_averaged(add_run, tmp_path):
    for seed, psnr in enumerate([30, 32, 37]):
        add_run("adn", seed=seed, psnr=psnr, stages=7)
    add_run("adn", psnr=50, stages=10)
    add_run("adn", ratio=0.1, psnr=20, stages=7)
    add_run("rd", psnr=10)
    page, rows, latex = write_and_read_report(tmp_path)
    assert [(row["method"], row["ratio"], float(row["psnr_mean"])) for row in rows] == [
        ("adn stages=7", "0.5", 33),
        ("adn stages=10", "0.5", 50),
        ("rd", "0.5", 10),
        ("adn stages=7", "0.1", 20),
    ]
    assert float(rows[0]["psnr_std"]) == pytest.approx(13**0.5)
    assert "33.00 ± 3.61" in page
    assert r"33.00 $\pm$ 3.61" in latex
    # One figure of curves and a grid for each ratio, all inside the page.
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 3


def test_failed_and_unfinished_runs_are_listed_and_not_averaged(add_run, tmp_path):
    add_run(psnr=30)
    add_run(seed=1, status="failed", error="out of memory")
    add_run(seed=2, status="running")
    (add_run(seed=3).path / "metrics.json").write_text("{")
    page, (row,), _ = write_and_read_report(tmp_path)
    assert [row[key] for key in ("finished", "failed", "unfinished", "psnr_mean")] == [
        "1",
        "2",
        "1",
        "30.0",
    ]
    assert "1, 2 failed, 1 unfinished" in page
    assert "out of memory" in page


def test_user_text_is_escaped_in_every_format(add_run, tmp_path):
    name = r"=<script>$\input{x}_%&$"
    add_run(name)
    add_run(name, ratio=0.1)
    add_run(status="failed", error="<script>")
    page, rows, latex = write_and_read_report(tmp_path)
    assert "<script>" not in page
    assert rows[0]["method"] == f"'{name}"
    assert r"\$\textbackslash{}input\{x\}\_\%\&\$" in latex


def test_a_directory_without_runs_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no runs"):
        write_report(tmp_path)


def test_rows_columns_and_metrics_are_chosen_and_the_best_is_bold(add_run, tmp_path):
    for seed in (0, 1):
        for ratio, psnrs in ((0.5, (30, 40 + seed)), (0.1, (25, 20))):
            for model, psnr in zip(("rd", "adn"), psnrs, strict=True):
                add_run(model, ratio, seed, psnr)
    latex = write_and_read_report(
        tmp_path, rows=["method"], columns=["ratio"], metrics=["psnr"], methods=["rd", "adn"]
    )[2]
    assert latex.splitlines()[3:8] == [
        r" & ratio 0.5 & ratio 0.1 \\",
        r"method & PSNR (dB) & PSNR (dB) \\",
        r"\midrule",
        r"rd & 30.00 & \textbf{25.00} \\",
        r"adn & \textbf{\boldmath 40.50 $\pm$ 0.71} & 20.00 \\",
    ]
    for invalid_options in (
        {"metrics": ["snr"]},
        {"rows": ["color"]},
        {"baseline": "x"},
        {"samples": [9]},
    ):
        with pytest.raises(InputError):
            write_and_read_report(tmp_path, **invalid_options)


def test_a_copied_run_counts_once_and_a_user_table_is_not_replaced(add_run, tmp_path):
    add_run()
    add_run()
    assert write_and_read_report(tmp_path)[1][0]["finished"] == "1"
    (tmp_path / "summary.tex").write_text("mine")
    with pytest.raises(InputError, match="not from an earlier report"):
        write_and_read_report(tmp_path)


def test_tests_of_different_lengths_are_not_compared(add_run, tmp_path):
    add_run("rd", psnr=[30, 31])
    add_run("adn", psnr=[40])
    _, rows, latex = write_and_read_report(tmp_path)
    assert [row["data"] for row in rows] == ["test.sample_count=1", "test.sample_count=2"]
    assert "textbf" not in latex


def test_a_note_names_the_aligned_conditions_when_no_row_shows_the_scoring(
    add_run, update_config, tmp_path
):
    plain, aligned = add_run(), add_run()
    aligned.write_status("finished", scoring="aligned")
    update_config(plain, data={"phase_error": 0})
    update_config(aligned, data={"phase_error": 1})
    page, *_ = write_and_read_report(tmp_path)
    assert "Doppler shift at: SNR 20 dB, ratio 0.5 data.phase_error=1." in page
