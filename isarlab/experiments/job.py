"""The identity of one run within a command."""

from dataclasses import dataclass, field
from pathlib import Path

from isarlab.experiments.config.overrides import OverrideKeys
from isarlab.io.runs import RunDirectory


@dataclass(frozen=True)
class Job:
    """One run, as the command line requested it.

    Attributes:
        directory: where the run writes its files.
        name: its label in messages and in W&B, with the values that its sweep varies.
        sweep_name: the name of its sweep's directory, or None for a single run.
        override_keys: the keys that the command overrides, and those that it sweeps.
        overrides: the command's overrides for this job, as `key=value`.
        is_primary: whether it is the command's first run, to which a W&B run id in the
            environment refers.
        is_extra_test: whether it tests the model of another run, for `test.recording` or
            `test.grid`.
        parent_weights: for an extra test, the weights that the other run trained, if any.
    """

    directory: RunDirectory
    name: str
    sweep_name: str | None = None
    override_keys: OverrideKeys = field(default_factory=OverrideKeys)
    overrides: tuple[str, ...] = ()
    is_primary: bool = True
    is_extra_test: bool = False
    parent_weights: Path | None = None
