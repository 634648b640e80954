"""SciPy's kd-trees. Replace `scipy.spatial`, or `pykdtree.kdtree`, with this module."""

from nearkin._spatial.kdtree import KDTree, cKDTree

__all__ = ["KDTree", "cKDTree"]
