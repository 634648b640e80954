from importlib import import_module

import pytest

from nearkin._core.cpu import supported
from nearkin.search import simd


@pytest.fixture
def use_instruction_set(monkeypatch):
    return lambda name: monkeypatch.setattr(simd, "kernels", import_module(f"nearkin._core.kernels_{name}"))


@pytest.fixture(params=supported())
def instruction_set(request, use_instruction_set):
    use_instruction_set(request.param)
