"""Exact k-nearest-neighbour search and learning."""

import lazy_loader

from nearkin import _version1

__version__ = "0.2.0"

# The names in __init__.pyi, each imported on first use, so that `Index` does not load scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_version1.serve_old_modules()
