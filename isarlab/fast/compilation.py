"""Compatibility with a caller's `torch.compile`."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import torch

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def exclude_from_compilation(
    function: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    """Decorator for code with data-dependent shapes or loops, which would be recompiled each call.

    `torch.compiler.disable` as a decorator would import the compiler, which takes a second.
    """

    @wraps(function)
    def call_eagerly(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        target = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return target(*arguments, **keywords)

    return call_eagerly
