"""Models, denoisers, losses and metrics by name. Stored files refer to code only by these names."""

import inspect
import sys
from collections.abc import Callable, Collection
from importlib.metadata import entry_points
from typing import Any, TypeVar

from torch import nn

from isarlab.errors import InputError, require_choice

Registered = TypeVar("Registered", bound=Callable[..., Any])
ModelClass = TypeVar("ModelClass", bound=type[nn.Module])


class Registry:
    """A mapping from names to classes or functions.

    Attributes:
        kind: what the entries are, such as "model", for error messages.
        group: the entry-point group through which installed packages add entries.
        entries: those registered or loaded so far. An entry point is loaded on first access.
    """

    def __init__(self, kind: str, group: str) -> None:
        self.kind = kind
        self.group = group
        self.entries: dict[str, Callable[..., Any]] = {}

    def add_entry(self, name: str, entry: Registered) -> Registered:
        """Register `entry` as `name`, and return it.

        Raises InputError if `name` is "default" or belongs to another definition. The same
        definition may be registered again, as when a notebook cell or a module is run twice.
        """
        if name == "default" or _get_origin(self.entries.get(name, entry)) != _get_origin(entry):
            raise InputError(f"the {self.kind} name {name} is taken: choose another")
        self.entries[name] = entry
        return entry

    def list_names(self) -> list[str]:
        """Return the sorted names, including those of entry points that are not loaded yet."""
        return sorted(self.entries.keys() | entry_points(group=self.group).names)

    def __contains__(self, name: str) -> bool:
        return name in self.entries or name in self.list_names()

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if not isinstance(name, str) or name not in self.entries:
            require_choice(self.kind, name, self.list_names())
            self.entries[name] = entry_points(group=self.group)[name].load()
        return self.entries[name]


MODELS = Registry("model", "isarlab.models")
DENOISERS = Registry("denoiser", "isarlab.denoisers")
LOSSES = Registry("loss", "isarlab.losses")
METRICS = Registry("metric", "isarlab.metrics")


def register_model(name: str) -> Callable[[ModelClass], ModelClass]:
    """Class decorator: register a `model(echo, operator) -> Estimate` module as `name`.

    Its constructor must take JSON-serializable keywords. Each instance has them, with the name, in
    its `built_from` attribute, so that a checkpoint can rebuild it. The decorator adds a `__new__`
    method for this, which also sees the arguments of a direct call such as `MyModel(stages=3)`.
    """

    def register_class(model_class: ModelClass) -> ModelClass:
        MODELS.add_entry(name, model_class)
        _record_constructor_arguments(model_class, name)
        return model_class

    return register_class


def register_denoiser(name: str) -> Callable[[Registered], Registered]:
    """Class decorator for `model.denoiser=name`: a module from a complex (batch, range, Doppler)
    image to another. Its constructor gets `model.denoiser_settings` as keywords."""
    return lambda denoiser_class: DENOISERS.add_entry(name, denoiser_class)


def register_loss(name: str) -> Callable[[Registered], Registered]:
    """Decorator for `training.loss=name`: `loss(estimate, batch)` returns a (batch,) tensor."""
    return lambda loss: LOSSES.add_entry(name, loss)


def register_metric(name: str) -> Callable[[Registered], Registered]:
    """Decorator: `metric(estimate, batch)` returns a (batch,) tensor, which is reported beside
    the built-in scores."""
    return lambda metric: METRICS.add_entry(name, metric)


def unregister_modules(modules: Collection[str]) -> None:
    """Remove every entry that is defined in one of the Python modules named in `modules`."""
    for registry in (MODELS, DENOISERS, LOSSES, METRICS):
        registry.entries = {
            name: entry
            for name, entry in registry.entries.items()
            if entry.__module__ not in modules
        }


def get_defaults(factory: Callable[..., Any]) -> dict[str, Any]:
    """Return the default value of each parameter of `factory` that has one, by name."""
    parameters = inspect.signature(factory).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def is_trainable(model: nn.Module) -> bool:
    """Return whether any parameter of `model` requires a gradient."""
    return any(parameter.requires_grad for parameter in model.parameters())


def _record_constructor_arguments(model_class: type[nn.Module], name: str) -> None:
    """Make instances of exactly `model_class` store their settings in `built_from`."""
    allocate: Callable[..., nn.Module] = model_class.__new__

    def create_instance(cls: type[nn.Module], /, *arguments: Any, **keywords: Any) -> nn.Module:
        # `object.__new__` rejects the constructor's arguments.
        model = (
            allocate(cls) if allocate is object.__new__ else allocate(cls, *arguments, **keywords)
        )
        if cls is model_class:
            positional = dict(zip(inspect.signature(cls).parameters, arguments, strict=False))
            vars(model)["built_from"] = {"name": name} | get_defaults(cls) | positional | keywords
        return model

    # `inspect.signature` of a class reads `__new__` in preference to `__init__`.
    vars(create_instance)["__signature__"] = inspect.signature(model_class.__init__)
    model_class.__new__ = staticmethod(create_instance)  # type: ignore[method-assign, assignment]


def _get_origin(entry: Callable[..., Any]) -> tuple[str | None, str | None]:
    """Return the file that defines `entry`, and its qualified name."""
    file = getattr(sys.modules.get(entry.__module__), "__file__", None)
    return file, getattr(entry, "__qualname__", None)
