"""Loads the kernels for the best instruction set that this machine runs and this build holds."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from nearkin._core.simd.cpu import supported


def usable() -> list[str]:
    """The instruction sets to choose from, slowest first. A compiler may have left some out."""
    return [name for name in supported() if find_spec(f"nearkin._core.kernels_{name}")]


name = os.environ.get("NEARKIN_SIMD") or usable()[-1]
if name not in usable():
    raise ValueError(f"NEARKIN_SIMD is {name!r}, but this machine supports only {', '.join(usable())}.")

if TYPE_CHECKING:
    import nearkin._core.kernels as kernels
else:
    kernels = import_module(f"nearkin._core.kernels_{name}")
