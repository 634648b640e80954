"""What each `kernels_<instruction set>` module offers. `nearkin._runtime.simd` imports one of them."""

from nearkin._core.approximate.parts import *  # noqa: F403
from nearkin._core.base.parts import *  # noqa: F403
from nearkin._core.bits.parts import *  # noqa: F403
from nearkin._core.direct.parts import *  # noqa: F403
from nearkin._core.distance.parts import *  # noqa: F403
from nearkin._core.graph.parts import *  # noqa: F403
from nearkin._core.linalg.parts import *  # noqa: F403
from nearkin._core.missing.parts import *  # noqa: F403
from nearkin._core.scan.parts import *  # noqa: F403
from nearkin._core.select.parts import *  # noqa: F403
from nearkin._core.sparse.parts import *  # noqa: F403
from nearkin._core.tree.parts import *  # noqa: F403
