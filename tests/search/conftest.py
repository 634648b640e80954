from importlib import import_module

import pytest

from nearkin._runtime import simd
from nearkin._runtime.simd import usable


@pytest.fixture
def use_instruction_set(monkeypatch):
    return lambda name: monkeypatch.setattr(simd, "kernels", import_module(f"nearkin._core.kernels_{name}"))


@pytest.fixture(params=usable())
def instruction_set(request, use_instruction_set):
    use_instruction_set(request.param)
