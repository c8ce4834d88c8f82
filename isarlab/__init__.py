"""Sparse-aperture ISAR imaging."""

import lazy_loader

__version__ = "0.8.0"

# The names in __init__.pyi are imported on first use, so that `--help` does not load torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
