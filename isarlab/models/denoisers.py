"""The denoiser that a model's `denoiser` setting names."""

from typing import Any

from torch import nn

from isarlab.errors import InputError, construct_from_settings
from isarlab.models.bayesian import prior  # noqa: F401 (registers "prior")
from isarlab.models.parts import dncnn  # noqa: F401 (registers "dncnn")
from isarlab.models.registry import DENOISERS, get_defaults

BUILT_IN_DENOISERS = ("dncnn", "prior")


def build_denoiser(name: str, settings: dict[str, Any] | None, **model_settings: Any) -> nn.Module:
    """Construct the denoiser that is registered as `name`.

    Args:
        settings: the model's `denoiser_settings`, which are keywords of the constructor.
        model_settings: keys of the model, such as `width`. A built-in denoiser gets those that it
            accepts, unless `settings` overrides them. Any other denoiser gets none.
    """
    if not isinstance(settings, dict | None):
        raise InputError(f"denoiser_settings={settings} is not allowed: use {{key:value}}")
    factory = DENOISERS[name]
    if name not in BUILT_IN_DENOISERS:
        return construct_from_settings(factory, "model.denoiser_settings", settings or {})
    accepted = {key: value for key, value in model_settings.items() if key in get_defaults(factory)}
    return construct_from_settings(factory, "model", accepted | (settings or {}))
