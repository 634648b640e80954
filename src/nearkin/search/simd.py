"""Loads the kernels for the best instruction set that this machine supports."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from nearkin._core.cpu import supported

name = os.environ.get("NEARKIN_SIMD") or supported()[-1]
if name not in supported():
    raise ValueError(f"NEARKIN_SIMD is {name!r}, but this machine supports only {', '.join(supported())}.")

if TYPE_CHECKING:
    import nearkin._core.kernels as kernels
else:
    kernels = import_module(f"nearkin._core.kernels_{name}")
