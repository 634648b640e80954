"""Imports point down the layers, and keep to what the dependencies make public."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import nearkin

PACKAGE = Path(nearkin.__file__).parent
# From the top down.
LAYERS = [
    *("__main__", "_patching", "plot", "_plotting", "spatial", "dask", "_diagnose"),
    *("_estimators", "_learning", "_holdout", "_votes", "_tables"),
    *("_spatial", "_search", "_input", "_warnings", "_runtime", "_version1", "_core"),
]
FILES = [path for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_none_above_it(layer):
    above = tuple(f"nearkin.{name}." for name in LAYERS[: LAYERS.index(layer)])
    files = [path for path in FILES if path.relative_to(PACKAGE).parts[0].removesuffix(".py") == layer]
    assert files
    assert [
        (path.name, name) for path in files for name in imports(path) if f"{name}.".startswith(above)
    ] == []


def test_every_file_is_in_a_layer():
    assert {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in FILES} == set(LAYERS)


def test_no_peer_and_nothing_private_is_imported():
    def forbidden(name):
        return (
            name.startswith(("sklearn.neighbors", "sklearn.impute"))
            or (name.startswith("sklearn.") and "._" in name)
            or (name.startswith("scipy.") and "KDTree" in name)
            or (name.startswith("narwhals") and not name.startswith("narwhals.stable."))
        )

    files = [path for path in FILES if path.parent.name != "_patching"]  # whose job is to change the peers
    assert [(path.name, name) for path in files for name in imports(path) if forbidden(name)] == []


def test_an_index_loads_no_heavy_library():
    code = "import sys; from nearkin import Index; Index([[1]]).search([[0]], 1); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"sklearn", "pandas", "matplotlib"} & set(loaded.split()) == set()
