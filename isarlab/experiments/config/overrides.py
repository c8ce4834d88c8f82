"""Command-line overrides: conversion to Hydra's grammar, and the keys that they set."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.conf import HydraConf
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from isarlab.errors import InputError

# A launcher recomposes each job's config in another process from that job's overrides alone, so
# the swept keys travel in an override that sets this environment variable.
_SWEPT_KEYS_VARIABLE = "ISARLAB_SWEPT"
_OVERRIDE_PATTERN = re.compile(r"([+~]*)([\w./@]+)=(.*)", re.DOTALL)
# The start of an interpolation, with the backslashes before it.
_INTERPOLATION_START = re.compile(r"(\\*)\$\{")
# The same, unless a dotted key follows. In a name, `${x}$` is LaTeX and `${data.ratio}` a setting.
_LITERAL_INTERPOLATION_START = re.compile(r"(\\*)\$\{(?!\w+(?:\.\w+)+\})")


@dataclass(frozen=True)
class OverrideKeys:
    """`explicit` are the keys that a job overrides, and `swept` those that vary in its sweep."""

    explicit: frozenset[str] = frozenset()
    swept: frozenset[str] = frozenset()

    @classmethod
    def from_hydra(cls, hydra: HydraConf) -> "OverrideKeys":
        swept = hydra.job.env_set.get(_SWEPT_KEYS_VARIABLE, "").split()
        swept += hydra.sweeper.get("params") or ()
        return cls(frozenset(map(get_override_key, hydra.overrides.task)), frozenset(swept))


def get_override_key(override: str) -> str:
    """Return the key without its prefix: "data.ratio" for "+data.ratio=0.5"."""
    return override.partition("=")[0].lstrip("+~")


def set_nested_value(config: dict[str, Any], key: str, value: Any) -> None:
    """Set the dotted `key` in place, and create any missing section."""
    *sections, name = key.split(".")
    for section in sections:
        config = config.setdefault(section, {})
    config[name] = value


def build_hydra_arguments(
    arguments: list[str], defaults: tuple[str, ...] = (), forced: tuple[str, ...] = ()
) -> list[str]:
    """Return a command line that Hydra accepts: the overrides, and then the options.

    Args:
        arguments: the user's options and overrides, in any order.
        defaults: overrides that apply unless `arguments` set the same key.
        forced: overrides that take precedence over `arguments`.
    """
    options = [argument for argument in arguments if not _is_override(argument)]
    overrides = [_normalize_override(argument) for argument in arguments if _is_override(argument)]
    parsed = OverridesParser.create().parse_overrides(overrides)
    if swept := sorted(entry.key_or_group for entry in parsed if entry.is_sweep_override()):
        keys = quote_value(" ".join(swept))
        overrides.append(f"++hydra.job.env_set.{_SWEPT_KEYS_VARIABLE}={keys}")
    explicit_keys = set(map(get_override_key, overrides))
    defaults = tuple(entry for entry in defaults if get_override_key(entry) not in explicit_keys)
    return [*defaults, *overrides, *forced, *options]


def parse_config_directory(arguments: list[str]) -> Path | None:
    """Return the value of Hydra's `--config-dir` option, or None if it is absent."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", type=Path)
    return parser.parse_known_args(arguments)[0].config_dir


def quote_value(text: str) -> str:
    """Return `text` as a literal in Hydra's override grammar, with no interpolation."""
    if text.isascii() and text.isidentifier():
        return text
    return _quote_and_escape(text, _INTERPOLATION_START)


def make_name_override(name: str) -> str:
    """Return the override that sets `name` to exactly this text."""
    return f"name={_quote_and_escape(name, _INTERPOLATION_START)}"


def _quote_and_escape(text: str, interpolation_start: re.Pattern[str]) -> str:
    return QuotedString(interpolation_start.sub(r"\1\1\\${", text), Quote.single).with_quotes()


def _quote_name(value: str) -> str:
    """A name is one text, whatever commas, brackets or digits it has. Hydra's quotes may enclose
    it."""
    if value == "null":
        return value
    if match := re.fullmatch(r"'([^']*)'|\"([^\"]*)\"", value):
        value = match[1] or match[2] or ""
    return _quote_and_escape(value, _LITERAL_INTERPOLATION_START)


def _is_override(argument: str) -> bool:
    return argument.startswith("~") or bool(_OVERRIDE_PATTERN.fullmatch(argument))


def _normalize_override(override: str) -> str:
    if not (match := _OVERRIDE_PATTERN.fullmatch(override)):
        return override
    prefix, key, value = match.groups()
    if key == "name" and prefix != "~":
        return f"name={_quote_name(value)}"
    # The config lists none of the Trainer's arguments, so Hydra must be told to add each one.
    if key.startswith("trainer.") and prefix != "~":
        prefix = "++"
    # Hydra's grammar accepts non-ASCII letters and parentheses only inside quotes.
    quoted_value = re.sub(r"[^,\[\]]+", lambda element: quote_value(element[0]), value)
    for candidate in (f"{prefix}{key}={value}", f"{prefix}{key}={quoted_value}"):
        try:
            OverridesParser.create().parse_override(candidate)
        except HydraException:
            continue
        return candidate
    raise InputError(f"{override} cannot be parsed: put its value in single quotes")
