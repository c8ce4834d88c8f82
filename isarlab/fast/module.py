"""The base class of the accelerated modules."""

from copy import copy

from torch import nn


class AcceleratedModule(nn.Module):
    """The fast equivalent of the module `plain`, with the same state-dict keys.

    A subclass inherits from this class first and from the class of `plain` last. It shares the
    parameters, buffers and submodules of `plain`, which is left unchanged.

    Args:
        precision: one of `PRECISIONS`; it applies to modules that run a CNN.
        skip_empty_cells: it applies to models that can skip the range cells which hold only noise.
    """

    def __init__(
        self, plain: nn.Module, precision: str = "auto", skip_empty_cells: bool = True
    ) -> None:
        # The plain class's constructor is bypassed, because it would draw new initial weights.
        nn.Module.__init__(self)
        for name, value in plain.__getstate__().items():
            # The containers of parameters, submodules and hooks are copied, but not their items.
            vars(self)[name] = copy(value) if isinstance(value, dict | set) else value
        self.precision = precision
        self.skip_empty_cells = skip_empty_cells
