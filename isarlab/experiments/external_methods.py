"""Comparison with methods outside isarlab: export of the samples, and scoring of the images."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

import isarlab
from isarlab.analysis.image_quality import average_scores, compute_image_scores
from isarlab.analysis.radar_metrics import compute_radar_scores
from isarlab.data.module import SceneDataModule
from isarlab.errors import InputError
from isarlab.experiments.config.plugins import import_plugins
from isarlab.experiments.config.stored_overrides import make_data_overrides
from isarlab.experiments.experiment import build_data_module
from isarlab.experiments.launch import compose_run_config
from isarlab.experiments.runs.execute import write_comparison_figure
from isarlab.io.exports import (
    read_export,
    read_image_stack,
    validate_export_destination,
    write_export,
)
from isarlab.io.files import hash_files
from isarlab.io.runs import RunDirectory, make_directory_name
from isarlab.motion.autofocus.methods import resolve_autofocus_method
from isarlab.physics.aperture import Aperture, require_aperture
from isarlab.training.alignment import ALIGNED, MAGNITUDE_ALIGNED, align_image, choose_scoring


def export_split(path: Path, split: str, run_path: Path | None, arguments: list[str]) -> int:
    """Write the echoes, masks and labels of `split` to `path`, and return the sample count.

    The data settings are those of the run at `run_path`, if any, overridden by `arguments`.
    """
    run_overrides = make_data_overrides(RunDirectory(run_path), arguments) if run_path else ()
    config = compose_run_config(arguments, ("model=rd", *run_overrides))
    with import_plugins(config["plugins"]):
        data = build_data_module(config["data"])
        if not isinstance(data, SceneDataModule):
            raise InputError("only isarlab's DataModules and their subclasses can be exported")
        sample_count = data.count_scenes(split)
        validate_export_destination(path, sample_count * data.make_sample(split, 0).label.nbytes)
        batch = data.make_batch(split, range(sample_count))
    mask = require_aperture(batch.operator, "an export").mask.expand(batch.echo.shape)
    arrays = {"echo": batch.echo, "mask": mask, "label": batch.label}
    settings = {"split": split, "config": config}
    write_export(path, {name: values.numpy() for name, values in arrays.items()}, settings)
    return sample_count


def score_images(
    export_path: Path, images_path: Path, variable: str | None, name: str, sweep_path: Path
) -> RunDirectory:
    """Score a method's images of an exported test split, and return the new run that holds them.

    Args:
        export_path: a file from `export_split`.
        images_path: a file with one complex or magnitude image for each sample.
        variable: the array to read, if several could be the images.
        name: the method's name in reports.
        sweep_path: the directory in which to create the run.
    """
    arrays, settings = read_export(export_path)
    if settings["split"] != "test":
        raise InputError(
            f"{export_path} holds the {settings['split']} split: reports compare on test"
        )
    echo, mask, label = (torch.from_numpy(arrays[key]) for key in ("echo", "mask", "label"))
    images, seconds = read_image_stack(images_path, variable, tuple(label.shape))
    estimate = torch.from_numpy(images).to(torch.complex64)
    scoring = _choose_imported_scoring(settings["config"], np.iscomplexobj(images))
    scores: dict[str, list[float]] = defaultdict(list)
    # One sample at a time, and in place: an export can fill 2 GiB.
    for image, reference in zip(estimate.split(1), label.split(1), strict=True):
        image.copy_(align_image(image, reference, scoring))
        sample_scores = compute_image_scores(image, reference)
        if settings["config"]["test"]["radar_measures"]:
            sample_scores |= compute_radar_scores(image, reference)
        for key, value in sample_scores.items():
            scores[key].append(float(value))
    if not np.iscomplexobj(images):
        # A magnitude has no complex error.
        del scores["complex_error_db"]
    if seconds is not None:
        scores["seconds"] = seconds.tolist()

    config: dict[str, Any] = settings["config"] | {
        "name": None,
        "model": {"name": name},
        "weights": None,
        "plugins": [],
    }
    origin: dict[str, Any] = {
        "version": isarlab.__version__,
        "digests": {"images": hash_files([images_path])},
    }
    labels = [
        f"model={name}",
        json.dumps(config["data"], sort_keys=True),
        origin["digests"]["images"],
    ]
    directory = RunDirectory(
        sweep_path / make_directory_name(labels, sweep_path, labels=labels[:1])
    )
    directory.path.mkdir(parents=True, exist_ok=True)
    oversample = config["data"].get("oversample", 1)
    zero_filled = Aperture(
        mask.bool(), (echo.shape[1], echo.shape[2]), "frequency", oversample
    ).adjoint(echo)
    indices = [index for index in {0, *config["test"]["samples"]} if index < len(label)]
    stacks = {"reference": label, "zero_filled": zero_filled, "estimate": estimate}
    examples = {i: {key: stack[i].numpy() for key, stack in stacks.items()} for i in indices}
    directory.write_config(config)
    directory.write_results(average_scores(scores), scores, examples)
    write_comparison_figure(directory, examples[0], config)
    directory.write_status("finished", origin=origin, scoring=scoring)
    return directory


def _choose_imported_scoring(config: dict[str, Any], is_complex: bool) -> str:
    """Return the scoring of a run with the export's `config`, as far as the images allow it."""
    scoring = choose_scoring(
        config["data"].get("phase_error"),
        resolve_autofocus_method(config["autofocus"]),
        config["test"].get("align", False),
    )
    return MAGNITUDE_ALIGNED if scoring == ALIGNED and not is_complex else scoring
