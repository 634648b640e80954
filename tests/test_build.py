"""Which kernels a build holds, and with which flags."""

import os
import runpy
import sysconfig
from pathlib import Path

import pytest

from nearkin._core.simd.cpu import supported
from nearkin._runtime.simd import usable

setuptools = pytest.importorskip("setuptools")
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


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Builds empty kernels, as on a machine that lacks AVX-512. Returns the sets that are then in src/."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NEARKIN_ALL_KERNELS", raising=False)
    monkeypatch.setitem(SETUP["flags_for"].__globals__, "flags_for", lambda name, msvc: [])
    monkeypatch.setitem(SETUP["flags_for"].__globals__, "translate", lambda extensions: None)
    monkeypatch.setattr(SETUP["BuildCore"], "supported", lambda *_: ["portable", "avx2", "avxvnni"])
    Path("src/nearkin/_core/simd").mkdir(parents=True)

    def run(kernels, broken=None):
        modules = []
        for name in "simd.cpu", *(f"kernels_{name}" for name in ["portable", *X86]):
            source = Path(f"{name}.c" if name != f"kernels_{broken}" else "broken.c")
            text = (
                "#error too old" if source.stem == "broken" else f"void PyInit_{name.split('.')[-1]}() {{}}"
            )
            SETUP["write_once"](source, f"{text}\n")
            modules.append(setuptools.Extension(f"nearkin._core.{name}", [str(source)]))
        project = setuptools.Distribution({"ext_modules": modules, "package_dir": {"": "src"}})
        command = SETUP["BuildCore"](project)
        command.kernels, command.inplace, command.force = kernels, True, bool(broken)
        command.ensure_finalized()
        command.run()
        return {path.name.split(".")[0].removeprefix("kernels_") for path in Path("src").rglob("kernels_*")}

    return run


def test_a_build_holds_only_the_kernels_asked_for(build):
    assert build("all") == {"portable", *X86}
    assert build("fastest") == {"avxvnni"}
    assert build("supported") == {"portable", "avx2", "avxvnni"}


def test_a_kernel_that_does_not_compile_is_left_out(build, capsys, caplog):
    build("all")
    assert build("all", broken="avxvnni") == {"portable", "avx2", "avx512"}
    assert "avxvnni kernels, so they are left out" in capsys.readouterr().err + caplog.text
    assert build("fastest", broken="avxvnni") == {"avx2"}


@pytest.mark.parametrize(("name", "required"), [("portable", "0"), ("avx512", "1")])
def test_a_required_kernel_that_does_not_compile_is_an_error(name, required, build, monkeypatch):
    monkeypatch.setenv("NEARKIN_ALL_KERNELS", required)
    with pytest.raises(setuptools.errors.CompileError):
        build("all", broken=name)


@pytest.mark.skipif(os.environ.get("NEARKIN_ALL_KERNELS") != "1", reason="a build may leave kernels out")
def test_this_build_holds_every_kernel_that_the_machine_runs():
    assert usable() == supported()
