"""What a run's results depend on besides its config: isarlab's code, the user's, and files."""

import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import isarlab
from isarlab.experiments.config.plugins import get_module_file, is_user_file
from isarlab.experiments.experiment import Experiment
from isarlab.experiments.job import Job
from isarlab.io.files import hash_files
from isarlab.io.weights import find_shipped_weights, resolve_weights_path

# The parts of the package that cannot affect a run's results.
_UNHASHED_SOURCES = ("reporting", "commands", "cli.py")


def describe_origin(
    experiment: Experiment, job: Job, plugin_files: Iterable[Path]
) -> dict[str, Any]:
    """Return the `origin` entry of status.json.

    It has isarlab's `version`, the `digests` of each kind of input, and the absolute `paths` of
    the files that the config names. `plugin_files` are the user's files that have been imported.
    """
    config = experiment.config
    components = [*experiment.module.model.modules(), experiment.training_module, experiment.data]
    sources = {get_module_file(sys.modules.get(type(part).__module__)) for part in components}
    user_files = {*plugin_files, *(Path(str(file)) for file in sources if is_user_file(file))}
    weights = job.parent_weights or config["weights"]
    inputs = {
        "plugins": sorted(user_files),
        "weights": [resolve_weights_path(weights)] if weights else [],
        "data": getattr(experiment.data, "files", []),
    }
    digests = {kind: hash_files(files) for kind, files in inputs.items() if files}
    paths = {f"data.{key}": config["data"].get(key) for key in ("root", "path", "mask")}
    if not find_shipped_weights(str(config["weights"])):
        paths["weights"] = config["weights"]
    return {
        "version": isarlab.__version__,
        "digests": {"isarlab": _hash_package_sources(), **digests},
        "paths": {
            key: str(Path(str(path)).expanduser().resolve()) for key, path in paths.items() if path
        },
    }


@cache
def _hash_package_sources() -> str:
    package = Path(isarlab.__file__).parent
    return hash_files(
        path
        for path in sorted(package.rglob("*.py"))
        if path.relative_to(package).parts[0] not in _UNHASHED_SOURCES
    )
