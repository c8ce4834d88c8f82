"""Wrong arguments, and outputs that must not be replaced."""

from pathlib import Path

import pytest

EXAMPLE_RADAR_FLAGS = ["--carrier-hz", 9e9, "--bandwidth-hz", 4e8, "--prf-hz", 100]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o echo.mat", "never overwritten"),
        ("-o link.mat", "never overwritten"),
        ("-o a.jpg", "must be a .png"),
        ("-o a.gif", "needs --frames"),
        ("-o a.png --pulses 100:300", "within 0:128"),
        ("-o a.png --carrier-hz 9e9", "--bandwidth-hz"),
        ("-o a.png --polar", "--turn-deg"),
        ("-o a.png --shape 4x4", "--parts"),
        ("-o a.png --model nothing", "priornet"),
        ("-o a.png --mask true_shift --indices 1,2", "not both"),
        ("-o a.png --oversample 0", "oversample"),
    ],
)
def test_a_wrong_option_is_one_line_and_writes_nothing(arguments, message, example, cli):
    Path("link.mat").hardlink_to(example)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(SystemExit, match=message):
        cli("image", example, *arguments.split())
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("kind", ["mat", "npz", "png", "csv", "gif"])
def test_only_isarlabs_own_results_are_replaced(kind, example, cli):
    command = ["image", example, "--model", "rd", "-o", f"b.{kind}"]
    if kind == "gif":
        command.append("--frames")
    if kind in ("mat", "npz"):
        cli("simulate", "-o", f"b.{kind}", "--size", "16x16")
    else:
        Path(f"b.{kind}").write_text("mine")
    before = Path(f"b.{kind}").read_bytes()
    with pytest.raises(SystemExit, match="--overwrite"):
        cli(*command)
    assert Path(f"b.{kind}").read_bytes() == before
    cli(*command, "--overwrite")
    assert "wrote" in cli(*command)


def test_a_result_is_not_imaged_again(example, cli):
    cli("image", example, "-o", "result.npz", *EXAMPLE_RADAR_FLAGS, "--held-out")
    with pytest.raises(SystemExit, match="an image that isarlab wrote"):
        cli("image", "result.npz", "-o", "again.png")
    cli("image", example, "-o", "result.npz")
    assert "result" not in cli("image", ".", "-o", ".", "--model", "rd")
