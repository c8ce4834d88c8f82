"""Install isarlab into a clean environment, and use it from another directory, as a user would.

python scripts/check_install.py          # from a wheel built here
python scripts/check_install.py --git    # from this repository's last commit, by its URL
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
SMALL_RUN = "data.size=32 data.test_scenes=2 data.validation_scenes=2 training.steps=2"
# Arguments of `isarlab`, and a glob that matches a file which they must write.
COMMANDS = {
    "simulate -o echo.mat --ratio 0.5": "echo.mat",
    "image echo.mat -o image.png": "image.png",
    f"train --config-dir custom experiment=custom {SMALL_RUN}": "outputs/*/weights.safetensors",
    f"train -m model=rd,fista {SMALL_RUN} hydra.sweep.dir=sweep": "sweep/model-fista*/metrics.json",
    "report sweep": "sweep/report.html",
}


def main() -> None:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        pip, isarlab = directory / "env/bin/pip", directory / "env/bin/isarlab"

        def run_command(*command: object) -> None:
            arguments = list(map(str, command))
            subprocess.run(
                arguments, cwd=directory, env=environment, check=True, stdout=subprocess.DEVNULL
            )

        run_command(sys.executable, "-m", "venv", "env")
        source = f"git+{PROJECT.as_uri()}"
        if "--git" not in sys.argv:
            run_command(pip, "wheel", "--no-deps", PROJECT)
            source = str(next(directory.glob("isarlab-*.whl")))
        run_command(pip, "install", "--no-compile", "-c", PROJECT / "constraints.txt", source)
        (directory / "custom/experiment").mkdir(parents=True)
        experiment_config = "# @package _global_\ndefaults: [quick, _self_]\ndata: {ratio: 0.7}\n"
        (directory / "custom/experiment/custom.yaml").write_text(experiment_config)
        for command, expected_glob in COMMANDS.items():
            run_command(isarlab, *command.split())
            if not any(directory.glob(expected_glob)):
                sys.exit(f"isarlab {command} wrote no file that matches {expected_glob}")
    print(f"{source} installs and works")


if __name__ == "__main__":
    main()
