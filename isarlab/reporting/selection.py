"""The report's options that refer to methods by their labels: renaming and selecting them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from isarlab.errors import InputError
from isarlab.reporting.labels import Label
from isarlab.reporting.sweep import RunGroup


def rename_methods(groups: list[RunGroup], renames: Sequence[str]) -> list[RunGroup]:
    """Apply each "OLD=NEW" of `renames` to the original labels, which remain as aliases.

    OLD is a whole label, or else the start that several share, which then keep their settings.
    Both sides may contain "=": OLD is the longest label that fits.
    """
    whole_labels = {name for group in groups for name in (group.method, *group.aliases)}
    known_names = whole_labels | {group.label.name for group in groups}
    new_by_old = {}
    for rename in renames:
        matches = [name for name in known_names if rename.startswith(f"{name}=")]
        if not matches:
            raise InputError(
                f"--rename {rename} is not allowed: expected OLD=NEW, where OLD is one of "
                f"{_list_methods(groups)}"
            )
        old = max(matches, key=len)
        new_by_old[old] = new = rename[len(old) + 1 :].strip()
        if not (new and new.isprintable()):
            raise InputError(f"--rename {rename!r} is not allowed: NEW must be one line of text")

    def rename_group(group: RunGroup) -> RunGroup:
        aliases, name = (group.method, *group.aliases), group.label.name
        if old := next((alias for alias in aliases if alias in new_by_old), None):
            return replace(group, label=Label(new_by_old[old]), aliases=aliases)
        if name in new_by_old and name not in whole_labels:
            label = replace(group.label, name=new_by_old[name])
            return replace(group, label=label, family=label.name, aliases=aliases)
        return group

    renamed = list(map(rename_group, groups))
    for (method, _), count in Counter((g.method, g.condition) for g in renamed).items():
        if count > 1 and renames:
            raise InputError(f"--rename gives {count} methods the label {method}: use one for each")
    return renamed


def select_methods(groups: list[RunGroup], methods: Sequence[str]) -> list[RunGroup]:
    """The groups of `methods`, in that order within each condition; all if `methods` is empty.

    An entry is a label, an alias, or the `name` or model of several methods.
    """
    if not methods:
        return groups
    methods = _join_split_labels(groups, methods)
    conditions = list(dict.fromkeys(group.condition for group in groups))
    ranked = []
    for group in groups:
        if name := next((name for name in group.list_names() if name in methods), None):
            ranked.append((conditions.index(group.condition), methods.index(name), group))
    matched_indices = {method_index for _, method_index, _ in ranked}
    for index, method in enumerate(methods):
        if index not in matched_indices:
            choices = _list_methods(groups)
            raise InputError(f"{method} is not a method of this sweep: choose {choices}")
    return [group for *_, group in sorted(ranked, key=lambda entry: entry[:2])]


def _join_split_labels(groups: list[RunGroup], parts: Sequence[str]) -> list[str]:
    """Restore each label that has commas, at which the command line split it."""
    name_by_parts = {
        tuple(re.split(r"\s*,\s*", name)): name for group in groups for name in group.list_names()
    }
    names, start = [], 0
    while start < len(parts):
        ends = range(len(parts), start, -1)
        end = next((end for end in ends if tuple(parts[start:end]) in name_by_parts), start + 1)
        names.append(name_by_parts.get(tuple(parts[start:end]), parts[start]))
        start = end
    return names


def _list_methods(groups: list[RunGroup]) -> str:
    return ", ".join(dict.fromkeys(group.method for group in groups))
