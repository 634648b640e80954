"""Every example that a user may copy runs: in the README, the docs, the docstrings and examples/."""

import ast
import doctest
import inspect
import os
import pkgutil
import re
import runpy
import sys
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import nearkin

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MODULES = ["nearkin", *(f"nearkin.{module.name}" for module in pkgutil.iter_modules(nearkin.__path__))]
PUBLIC = [
    (module, name) for module in MODULES if "._" not in module for name in import_module(module).__all__
]


def name_of(path):
    return path.relative_to(ROOT).as_posix()


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Examples save files and draw figures."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=name_of
)
def test_python_blocks_run_in_order(page):
    text = page.read_text("utf-8")
    names = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        if "imblearn" in block[1]:
            pytest.importorskip("imblearn")  # `make test-newest` leaves it out
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback gives the page's line
        exec(compile(padding + block[1], page, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(("module", "name"), PUBLIC)
def test_docstring_examples_print_what_they_show(module, name):
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for examples in doctest.DocTestFinder().find(getattr(import_module(module), name), module=False):
        runner.run(examples)
    assert runner.failures == 0


@pytest.mark.parametrize(("module", "name"), PUBLIC)
def test_source_is_found(module, name):
    thing = getattr(import_module(module), name)
    (definition,) = ast.parse(inspect.getsource(thing)).body
    assert (definition.name, ast.get_docstring(definition)) == (name, inspect.cleandoc(thing.__doc__))


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=name_of)
def test_example_runs(script, request, monkeypatch, capsys):
    arguments = [request.getfixturevalue("data_dir") / "titanic.csv"] if script.stem == "titanic" else []
    monkeypatch.setattr(sys, "argv", [*map(os.fspath, [script, *arguments])])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or plt.get_fignums()
