"""The commands and programs in the manual, as they are printed but on smaller scenes."""

import csv
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

import isarlab
import isarlab.lightning

QUICK = ("simulate", "image", "finetune", "models")
SMALLER = {
    "data.size=128": "data.size=32 data.test_scenes=3 data.validation_scenes=1",
    "training.steps=200": "training.steps=4",
}


@pytest.fixture
def follow(project, cli, monkeypatch):
    """Write a page's files and run its examples, in order."""

    def run(page, commands=None):
        text, scope = (project / page).read_text(encoding="utf-8"), {}
        for file, language, block in re.findall(r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", text, re.S):
            assert block.count("\n") < 30
            if file:
                Path(file).parent.mkdir(parents=True, exist_ok=True)
                Path(file).write_text(block)
            elif language == "python":
                if "weights_path" in block:
                    monkeypatch.syspath_prepend(Path.cwd())
                    cli("simulate", "-o", "echo.mat", "--size", "32x32", "--ratio", 0.5)
                    scope = {name: loadmat("echo.mat")[name] for name in ("echo", "mask")}
                    scope["weights_path"] = min(Path("outputs/mine").glob("*/weights.safetensors"))
                exec(block, scope)
            elif language == "matlab":
                spectra = np.fft.ifft(loadmat("test.mat")["echo"], axis=0, norm="ortho")
                images = np.fft.fftshift(np.fft.fft(spectra, axis=1, norm="ortho"), axes=(0, 1))
                savemat("rival.mat", {"images": images})
            elif language == "tex":
                Path("paper.tex").write_text(block)
            for line in block.splitlines() if language == "sh" else ():
                program, command, *words = shlex.split(line, comments=True)
                if program == "isarlab" and command in (commands or [command]):
                    sized = command != "train" or re.search("data(.size)?=", line)
                    words = [
                        new for w in words for new in (SMALLER[w].split() if w in SMALLER else [w])
                    ]
                    printed = cli(command, *words, *["data.size=32"] * (not sized))
                    assert ("unfocused" in printed) == ("blurred.png" in words)

    return run


def rows(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("page", ["README.md", "docs/imaging.md"])
def test_the_imaging_examples_run(page, follow):
    follow(page, QUICK)
    assert Path("picture.png").exists()


def test_the_quickstart_lists_the_scatterers(follow):
    follow("docs/walk.md", QUICK)
    assert 100 < len(rows("scatterers.csv")) < 140


def test_the_reference_has_every_public_name(project):
    listed = set(re.findall(r"`(\w+)", (project / "docs/reference.md").read_text("utf-8")))
    assert listed >= {*isarlab.__all__, *isarlab.lightning.__all__, *isarlab.interop.__all__}


def test_the_measuring_examples_run(follow):
    follow("docs/measuring.md", QUICK)
    assert len(rows("scatterers.csv")) > 50


@pytest.mark.slow
def test_the_tutorial_ends_with_a_table_and_a_figure(follow):
    follow("docs/tutorial.md")
    found = {(row["method"], row["finished"]) for row in rows("outputs/gate/summary.csv")}
    assert found == {
        ("Ours", "2"),
        ("ADnDEQ", "2"),
        ("fista", "1"),
        ("sbl", "1"),
    }
    assert len(rows("outputs/gate/differences.csv")) == 12
    table, figure = re.findall(r"\{(outputs/.*?)\}", Path("paper.tex").read_text())
    assert Path(table).read_text().count(r"\textbf") == 4
    assert Path(figure).read_bytes().startswith(b"%PDF")
    if shutil.which("pdflatex"):
        subprocess.run(
            ["pdflatex", "-halt-on-error", "paper.tex"], check=True, stdin=subprocess.DEVNULL
        )


@pytest.mark.slow
def test_a_users_own_pieces_work(follow):
    follow("docs/extending.md")
    (scored,) = rows("outputs/scores/summary.csv")
    assert (
        float(scored["peak_error_db_mean"]) > 0
        and float(scored["training_loss_every_stage_mean"]) > 0
    )
    assert [row["status"] for row in rows("outputs/mine/runs.csv")] == ["finished"] * 4
    assert len(list(Path("outputs").glob("*_adn_*/weights.safetensors"))) == 1
    assert [row["status"] for row in rows("outputs/splitting/runs.csv")] == ["finished"] * 4
    without_step, with_step = sorted(
        rows("outputs/focusing/summary.csv"), key=lambda row: "phase_step=true" in row["method"]
    )
    assert float(with_step["psnr_mean"]) > float(without_step["psnr_mean"]) + 2
    error_key = "complex_error_db_mean"
    assert float(with_step[error_key]) < float(without_step[error_key]) - 1


@pytest.mark.slow
def test_the_deepinv_examples_run(follow):
    pytest.importorskip("deepinv")
    follow("docs/deepinv.md")
    assert [row["status"] for row in rows("outputs/deepinv/runs.csv")] == ["finished"] * 4


def test_a_users_own_data_works(follow):
    follow("docs/data.md")
    assert len(list(Path("outputs").glob("*/metrics.json"))) == 2


def test_a_rivals_images_are_scored_as_ours_would_be(follow, cli):
    follow("docs/reports.md")
    cli(
        "train",
        "-m",
        "model=rd",
        "data.size=64",
        "data.ratio=0.5",
        "hydra.sweep.dir=outputs/rivals",
    )
    cli("report", "outputs/rivals", "--baseline", "rd", "--methods", "rd,matlab_rd")
    differences = rows("outputs/rivals/differences.csv")
    assert [row["samples"] for row in differences] == ["24", "24"]
    assert all(abs(float(row[end])) < 1e-4 for row in differences for end in ("low", "high"))


def test_links_lead_somewhere(project):
    for page in [project / "README.md", *(project / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                slugs = [
                    re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
                ]
                assert anchor in slugs, f"{page.name}: {file}#{anchor}"
