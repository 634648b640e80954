"""The API reference says what the docstrings say."""

import runpy
from pathlib import Path

import pytest


def test_the_page_is_current():
    pytest.importorskip("distributed")
    tool = runpy.run_path(str(Path(__file__).parents[1] / "tools" / "write_api.py"))
    assert tool["PAGE"].read_text("utf-8") == tool["page"](), "Run python tools/write_api.py"
