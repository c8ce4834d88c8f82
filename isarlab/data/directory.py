"""Data sets that are read from a directory, and split so that no member is in two splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from isarlab.data.module import SPLITS, SceneDataModule, require_seed
from isarlab.errors import InputError, require_integer
from isarlab.io.shapes import Shape

# Fraction of the members in the validation split, and also in the test split.
_HELD_OUT_FRACTION = 0.1


@dataclass(eq=False, kw_only=True)
class DirectoryDataModule(SceneDataModule):
    """A data set whose members are files, or shapes within files.

    A subclass's `prepare_scenes` calls `split_members` or `set_members`, which set `members`. A
    scene count of None means one scene for each member of that split.

    Attributes:
        root: the directory.
        split_seed: the only setting that determines which split a member is in.
    """

    root: str | Path | None = None
    split_seed: int = 0

    def require_root_directory(self, description: str) -> Path:
        """Return `root` as a path. `description` names the expected contents in the error."""
        if self.root is None or not (directory := Path(str(self.root)).expanduser()).is_dir():
            raise InputError(
                f"root={self.root} is not allowed: expected a directory of {description}"
            )
        return directory

    def find_files(self, suffixes: Sequence[str], description: str) -> list[Shape]:
        """Return the files under `root` that have one of the lowercase `suffixes` and are not
        hidden, sorted and named by their relative paths."""
        directory = self.require_root_directory(description)
        names = sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*"))
        return [
            Shape(name, directory / name)
            for name in names
            if name.lower().endswith(tuple(suffixes)) and "/." not in f"/{name}"
        ]

    def split_members(self, members: Sequence[Shape], description: str) -> None:
        """Assign a tenth of `members` to validation, a tenth to test, and the rest to training."""
        require_seed("split_seed", self.split_seed)
        if len(members) < len(SPLITS):
            raise InputError(
                f"root={self.root} holds {len(members)} {description}: "
                f"expected {len(SPLITS)} or more"
            )
        order = np.random.default_rng(self.split_seed % 2**64).permutation(len(members))
        held_out_count = max(1, round(_HELD_OUT_FRACTION * len(members)))
        test, validation, train = np.split(order, [held_out_count, 2 * held_out_count])
        split_indices = zip(SPLITS, (train, validation, test), strict=True)
        self.set_members({split: [members[i] for i in indices] for split, indices in split_indices})

    def set_members(self, members: dict[str, list[Shape]]) -> None:
        """Store the members of each split, truncated to its scene count, and record their files."""
        self.members = dict(members)
        for split in SPLITS:
            require_integer(f"{split}_scenes", self.count_scenes(split))
            self.members[split] = members[split][: self.count_scenes(split)]
        self.files += dict.fromkeys(member.path for member in self.list_members())

    def list_members(self) -> list[Shape]:
        """Return the members of all splits."""
        return [member for split in SPLITS for member in self.members[split]]

    def get_member(self, split: str, index: int) -> Shape:
        """Return the member for scene `index`. Members repeat if there are more scenes."""
        return self.members[split][index % len(self.members[split])]

    def count_scenes(self, split: str) -> int:
        count = super().count_scenes(split)
        return len(self.members[split]) if count is None else count
