"""Compile the Cython core: `kernels.pxi` once for each instruction set, every other module once."""

import os
import re
import sysconfig
from pathlib import Path
from typing import NamedTuple

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError

CORE = Path("src/nearkin/_core")
GENERATED = Path("build/generated")

# Fusing a multiply with an add would make distances depend on the instruction set.
STRICT_GNU = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]
STRICT_MSVC = ["/O2", "/fp:precise"]


class InstructionSet(NamedTuple):
    processor: str  # as Apple's compiler names it
    gnu: list[str]  # flags for GCC and Clang
    msvc: list[str]


AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt", "-mf16c", "-mfma"]
AVX512 = [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vnni")]
INSTRUCTION_SETS = {
    "avx2": InstructionSet("x86_64", AVX2, ["/arch:AVX2"]),
    "avxvnni": InstructionSet("x86_64", [*AVX2, "-mavxvnni"], ["/arch:AVX2"]),
    "avx512": InstructionSet("x86_64", [*AVX2, *AVX512], ["/arch:AVX512"]),
    "neon": InstructionSet("arm64", ["-march=armv8.2-a+dotprod"], []),
}
PROCESSORS = {"x86_64": "x86_64|amd64|universal2", "arm64": "aarch64|arm64|universal2"}


def target_processors():
    """Those being built for: a cross build names them in its platform tag, and macOS in ARCHFLAGS."""
    target = sysconfig.get_platform()
    if target.startswith("macosx") and "-arch" in os.environ.get("ARCHFLAGS", ""):
        target = os.environ["ARCHFLAGS"]
    return [processor for processor, pattern in PROCESSORS.items() if re.search(pattern, target)]


def instruction_sets():
    return [name for name, each in INSTRUCTION_SETS.items() if each.processor in target_processors()]


def flags_for(name, msvc):
    """For the module of one instruction set, or with None for any other."""
    strict = STRICT_MSVC if msvc else STRICT_GNU
    if name not in INSTRUCTION_SETS:
        return strict
    chosen = INSTRUCTION_SETS[name]
    own = [f"-DNEARKIN_{name.upper()}", *(chosen.msvc if msvc else chosen.gnu)]
    if len(target_processors()) > 1:  # the other half of a universal binary gets plain C, and never loads it
        own = [word for flag in own for word in (f"-Xarch_{chosen.processor}", flag)]
    return [*strict, *own]


class BuildCore(build_ext):
    """Leaves out an instruction set that the compiler cannot build, unless NEARKIN_ALL_KERNELS is 1."""

    def build_extension(self, extension):
        name = extension.name.partition(".kernels_")[2]
        extension.extra_compile_args = flags_for(name, self.compiler.compiler_type == "msvc")
        try:
            super().build_extension(extension)
        except (CCompilerError, ExecError):
            if name not in INSTRUCTION_SETS or os.environ.get("NEARKIN_ALL_KERNELS") == "1":
                raise
            extension.optional = True
            # Nor may one of an earlier build stand in for it.
            for path in (
                self.get_ext_fullpath(extension.name),
                Path("src", self.get_ext_filename(extension.name)),
            ):
                Path(path).unlink(missing_ok=True)
            self.warn(
                f"This compiler cannot build nearkin's {name} kernels, so they are left out. Answers are the "
                "same, but slower on processors that have them. A newer compiler and assembler would mend it."
            )


def extension(name, source):
    return Extension(
        f"nearkin._core.{name}",
        [str(source)],
        include_dirs=[str(CORE)],
        depends=[str(path) for pattern in ("*.px[di]", "*.h") for path in CORE.rglob(pattern)],
    )


def kernels(name):
    """A module takes its name from its file, so each instruction set gets a one-line source."""
    source = GENERATED / f"kernels_{name}.pyx"
    if not source.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text('include "kernels.pxi"\n')
    return extension(source.stem, source)


def extensions():
    from Cython.Build import cythonize

    modules = [kernels(name) for name in ["portable", *instruction_sets()]]
    for path in sorted(CORE.rglob("*.pyx")):
        modules.append(extension(".".join(path.relative_to(CORE).with_suffix("").parts), path))
    directives = {
        "language_level": 3,
        "boundscheck": False,
        "wraparound": False,
        "cdivision": True,
        "initializedcheck": False,
        "auto_pickle": False,
        "freethreading_compatible": True,
    }
    return cythonize(
        modules, build_dir="build/c", include_path=["src", str(CORE)], compiler_directives=directives
    )


if __name__ == "__main__":
    setup(
        ext_modules=extensions(),
        cmdclass={"build_ext": BuildCore},
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
