"""Short labels of methods and conditions, from the settings that distinguish them."""

import hashlib
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from isarlab.io.runs import list_path_names

# Characters from which a label's keys are reduced to their last components.
_MAX_LABEL_LENGTH = 40
_MAX_VALUE_LENGTH = 24
# Characters kept at each end of a longer value. The end of a run's directory has its digest.
_KEPT_END_LENGTH = 10
_SIGNIFICANT_DIGITS = 4
# Components of a path, counted from its end, that are tried as its label.
_MAX_PATH_DEPTH = 8
_DIGEST_LENGTH = 6
# Sections whose keys mean little without the section's name.
_QUALIFIED_SECTIONS = ("sha.", "trained.")


@dataclass(frozen=True)
class Label:
    """A `name` followed by `entries`, the "key=value" texts by their settings' dotted keys."""

    name: str
    entries: dict[str, str] = field(default_factory=dict)

    def format_text(self, omitted_keys: Collection[str] = ()) -> str:
        """The label, without the entries of the settings `omitted_keys`."""
        entries = [entry for key, entry in self.entries.items() if key not in omitted_keys]
        return " ".join(filter(None, [self.name, *entries]))


def format_setting(value: Any) -> str:
    """A setting's value as compact text without quotes, with 20.0 written as 20."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (
        value
        if isinstance(value, str)
        else json.dumps(value, separators=(",", ":"), ensure_ascii=False).replace('"', "")
    )


def format_entries(settings: dict[str, Any], keys: Sequence[str]) -> dict[str, str]:
    """The entry of each of `keys` that is in `settings`, with its whole value."""
    return {
        key: f"{_remove_implied_parts(key)}={format_setting(settings[key])}"
        for key in keys
        if key in settings
    }


def make_short_labels(
    name: str, settings_list: Sequence[dict[str, Any]], keys: Sequence[str]
) -> list[Label]:
    """A label for each of `settings_list`. They differ wherever the values of `keys` do."""
    texts_by_key = {key: abbreviate_values(key, settings_list) for key in keys}

    def make_labels(titles: Sequence[str]) -> list[Label]:
        return [
            Label(
                name,
                {
                    key: f"{title}={texts_by_key[key][index]}"
                    for key, title in zip(keys, titles, strict=True)
                    if key in settings
                },
            )
            for index, settings in enumerate(settings_list)
        ]

    titles = list(map(_remove_implied_parts, keys))
    labels = make_labels(titles)
    endings = [t if t.startswith(_QUALIFIED_SECTIONS) else t.rpartition(".")[2] for t in titles]
    # Conditions have no name. Their keys stay whole, since the report's notes refer to them.
    if name and any(len(label.format_text()) > _MAX_LABEL_LENGTH for label in labels):
        pairs = zip(titles, endings, strict=True)
        return make_labels([end if endings.count(end) == 1 else title for title, end in pairs])
    return labels


def select_distinguishing_keys(
    settings_list: Sequence[dict[str, Any]], ranked_keys: Sequence[str]
) -> list[str]:
    """A subset of `ranked_keys` that distinguishes as many of `settings_list` as all of them do.

    Redundant keys are removed from the last to the first.
    """

    def count_distinct(keys: Sequence[str]) -> int:
        return len({tuple(format_setting(each.get(key)) for key in keys) for each in settings_list})

    keys, distinct_count = list(ranked_keys), count_distinct(ranked_keys)
    for key in reversed(ranked_keys):
        if count_distinct(others := [other for other in keys if other != key]) == distinct_count:
            keys = others
    return keys


def abbreviate_values(key: str, settings_list: Sequence[dict[str, Any]]) -> list[str]:
    """A short text without a path for each value of `key`. Distinct values get distinct texts."""
    values = [settings.get(key) for settings in settings_list]
    whole_texts = list(map(format_setting, values))
    if any(re.search(r"[/\\]", text) for text in whole_texts):
        abbreviations = [partial(_abbreviate_path, depth=n) for n in range(_MAX_PATH_DEPTH)]
    elif key.endswith("_target_"):
        abbreviations = [partial(_abbreviate_import_path, depth=n) for n in (1, 2)]
    else:
        digit_counts = range(_SIGNIFICANT_DIGITS, 18)
        abbreviations = [partial(_round_float, digit_count=n) for n in digit_counts]
    for abbreviate in abbreviations:
        texts = [_elide_middle(format_setting(abbreviate(value))) for value in values]
        if len(set(texts)) == len(set(whole_texts)):
            return texts
    return [hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH] for text in whole_texts]


def _abbreviate_path(value: Any, depth: int) -> Any:
    if isinstance(value, list):
        return [_abbreviate_path(item, depth) for item in value]
    return list_path_names(value)[: depth + 1][-1] if isinstance(value, str) else value


def _abbreviate_import_path(value: Any, depth: int) -> Any:
    return ".".join(value.split(".")[-depth:]) if isinstance(value, str) else value


def _round_float(value: Any, digit_count: int) -> Any:
    """Round only a value with many digits, as a search draws them."""
    is_long = isinstance(value, float) and len(repr(value)) > _MAX_VALUE_LENGTH // 2
    return float(f"{value:.{digit_count}g}") if is_long else value


def _elide_middle(text: str) -> str:
    if len(text) <= _MAX_VALUE_LENGTH:
        return text
    return f"{text[:_KEPT_END_LENGTH]}...{text[-_KEPT_END_LENGTH:]}"


def _remove_implied_parts(key: str) -> str:
    return re.sub(r"^model[.](?!name$)|[.]name$|[.]_target_$", "", key)
