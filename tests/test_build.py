"""Which kernels a build holds, and with which flags."""

import os
import runpy
import sysconfig
from pathlib import Path

import pytest

from nearkin._core.simd.cpu import supported
from nearkin._runtime.simd import usable

pytest.importorskip("setuptools")
SETUP = runpy.run_path(str(Path(__file__).parents[1] / "setup.py"))
X86 = ["avx2", "avxvnni", "avx512"]


@pytest.fixture
def building_for(monkeypatch):
    def choose(platform, archflags=""):
        monkeypatch.setattr(sysconfig, "get_platform", lambda: platform)
        monkeypatch.setenv("ARCHFLAGS", archflags)

    return choose


@pytest.mark.parametrize(
    ("platform", "archflags", "expected"),
    [
        ("linux-x86_64", "", X86),
        ("linux-aarch64", "-arch x86_64", ["neon"]),
        ("linux-ppc64le", "", []),
        ("win-amd64", "", X86),
        ("win-arm64", "", ["neon"]),
        ("mingw_x86_64_ucrt_gnu", "", X86),
        ("macosx-14.0-arm64", " ", ["neon"]),
        ("macosx-14.0-arm64", "-arch x86_64 ", X86),
        ("macosx-11.0-universal2", "-arch arm64", ["neon"]),
        ("macosx-11.0-universal2", "", [*X86, "neon"]),
        ("macosx-14.0-arm64", "-arch arm64 -arch x86_64", [*X86, "neon"]),
    ],
)
def test_the_instruction_sets_of_a_target(platform, archflags, expected, building_for):
    building_for(platform, archflags)
    assert SETUP["instruction_sets"]() == expected


def test_each_half_of_a_universal_binary_gets_only_its_own_flags(building_for):
    building_for("macosx-11.0-universal2")
    own = SETUP["flags_for"]("neon", msvc=False)[len(SETUP["STRICT_GNU"]) :]
    assert own == ["-Xarch_arm64", "-DNEARKIN_NEON", "-Xarch_arm64", "-march=armv8.2-a+dotprod"]


@pytest.mark.parametrize("required", [False, True])
@pytest.mark.parametrize("name", ["avxvnni", "portable"])
def test_a_kernel_that_does_not_compile(name, required, tmp_path, monkeypatch, capsys, caplog):
    from setuptools import Distribution, Extension
    from setuptools.errors import CompileError

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARKIN_ALL_KERNELS", str(int(required)))
    Path("broken.c").write_text("#error this compiler is too old\n")
    modules = [Extension(f"nearkin._core.kernels_{name}", ["broken.c"])]
    command = SETUP["BuildCore"](Distribution({"ext_modules": modules}))
    command.ensure_finalized()
    if required or name == "portable":
        with pytest.raises(CompileError):
            command.run()
    else:
        command.run()
        assert "avxvnni kernels, so they are left out" in capsys.readouterr().err + caplog.text


@pytest.mark.skipif(os.environ.get("NEARKIN_ALL_KERNELS") != "1", reason="a build may leave kernels out")
def test_this_build_holds_every_kernel_that_the_machine_runs():
    assert usable() == supported()
