"""The errors that the command line prints as one line, and the argument checks that raise them.

Each `require_*` raises `InputError`, with a message that names the parameter and its value.
"""

import inspect
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """An invalid argument, setting or file. The message is one line that names it."""


class TrainingError(RuntimeError):
    """Training cannot continue. The message is one line that gives the cause."""


USER_ERRORS = (InputError, TrainingError, OSError, MemoryError)
"""Errors that a user can correct, and that are therefore printed without a traceback."""

_ALLOCATION_FAILURES = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Re-raise a failed allocation as a `MemoryError` with advice.

    torch reports one as a `RuntimeError`, and Python as a `MemoryError` with no message.
    """
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        has_failure_text = any(text in str(error) for text in _ALLOCATION_FAILURES)
        if not (isinstance(error, MemoryError) or has_failure_text):
            raise
        raise MemoryError("out of memory: use a smaller image, batch or oversampling") from error


def require_choice(name: str, value: object, allowed: Collection[object]) -> None:
    """Require that `value`, of the parameter `name`, equals one of `allowed`."""
    if not any(value == option for option in allowed):
        raise InputError(f"{name}={value} is not allowed: choose {', '.join(map(str, allowed))}")


def require_flag(name: str, value: object) -> None:
    """Require that `value`, of the parameter `name`, is a bool."""
    if not isinstance(value, bool):
        raise InputError(f"{name}={value} is not allowed: choose true or false")


def require_integer(name: str, value: object, minimum: int = 1, maximum: float = math.inf) -> None:
    """Require that `value`, of the parameter `name`, is an int in [minimum, maximum], and not a
    bool."""
    if isinstance(value, bool) or not isinstance(value, int) or not minimum <= value <= maximum:
        bounds = f"of {minimum} or more" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise InputError(f"{name}={value} is not allowed: use an integer {bounds}")


def require_number(
    name: str,
    value: object,
    minimum: float = 0,
    maximum: float = math.inf,
    *,
    exclude_minimum: bool = False,
) -> None:
    """Require that `value`, of the parameter `name`, is a finite int or float in [minimum,
    maximum], or in (minimum, maximum] with `exclude_minimum`. A bool is rejected."""
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not (math.isfinite(value) and minimum <= value <= maximum)
        or (exclude_minimum and value == minimum)
    ):
        bounds = f"above {minimum:g}" if exclude_minimum else f"of at least {minimum:g}"
        if maximum != math.inf:
            bounds += f" and at most {maximum:g}"
        raise InputError(f"{name}={value} is not allowed: use a number {bounds}")


def require_keys(section: str, keys: Collection[str], allowed: Collection[str]) -> None:
    """Require that all `keys` are among `allowed`. `section` is their dotted config path, or ""
    at the top level."""
    for key in keys:
        if key not in allowed:
            name = f"{section}.{key}" if section else key
            raise InputError(f"{name} is not a setting: choose {', '.join(allowed) or 'none'}")


def construct_from_settings(
    factory: Callable[..., T], section: str, settings: Mapping[str, Any]
) -> T:
    """Return `factory(**settings)`. An unknown or invalid setting raises an `InputError` that
    names it by its full key, `section.setting`."""
    parameters = inspect.signature(factory).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        require_keys(section, settings, parameters)
    try:
        return factory(**settings)
    except InputError as error:
        if str(error).partition("=")[0] in settings:
            raise InputError(f"{section}.{error}") from None
        raise
