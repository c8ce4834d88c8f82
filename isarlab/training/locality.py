"""Whether a model may train on strips of range cells, and how many cells a strip has."""

from torch import nn

from isarlab.models.adndeq import AdnDeq
from isarlab.models.baselines.dnadmmnet import DnAdmmNet

_DEFAULT_STRIP_CELLS = 16


def is_local(model: nn.Module) -> bool:
    """Return whether each pixel of the model's image depends only on nearby range cells.

    That holds for isarlab's own classes. Any other model or denoiser, including a subclass, must
    declare it with the attribute `is_local = True`, because attention, a position embedding or a
    normalization over the image learns something else on a strip than on a whole scene.
    """
    parts: list[nn.Module] = [model]
    # A user's model answers for its own submodules, but these two take any registered denoiser.
    if isinstance(model, AdnDeq):
        parts.append(model.denoiser)
    elif isinstance(model, DnAdmmNet):
        parts += model.denoisers
    return all(
        getattr(part, "is_local", type(part).__module__.startswith("isarlab.")) for part in parts
    )


def choose_strip_cells(model: nn.Module, strip_cells: int | None) -> int:
    """Return `strip_cells`, or for None the default: 16 if `model` is local, and otherwise 0."""
    if strip_cells is not None:
        return strip_cells
    return _DEFAULT_STRIP_CELLS if is_local(model) else 0
