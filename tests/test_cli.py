"""The command's imports and its console output."""

import os
import subprocess
import sys


def test_help_does_not_import_torch_and_imaging_no_training_stack(cli):
    cli("simulate", "-o", "echo.mat", "--size", "96x128", "--ratio", 0.6)
    for arguments, forbidden in (
        (["--help"], {"torch", "numpy"}),
        (["image", "echo.mat", "-o", "$x^$.png"], {"pytorch_lightning", "torchmetrics", "hydra"}),
    ):
        command = [sys.executable, "-X", "importtime", "-m", "isarlab", *arguments]
        imports = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        assert not forbidden & {line.split("|")[-1].strip() for line in imports.splitlines()}


def test_output_survives_a_windows_code_page():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", "isarlab", "simulate", "-o", "эхо.mat", "--size", "16x16"]
    assert (
        b"wrote" in subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    )
