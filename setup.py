"""Compile the Cython core: `kernels.pyx` once per instruction set, every other module once."""

import os
import platform
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("src/nearkin/_core")
GENERATED = Path("build/generated")
MSVC = sysconfig.get_platform().startswith("win")

# Fusing a multiply with an add would make distances depend on the instruction set.
STRICT = ["/O2", "/fp:precise"] if MSVC else ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]

# Instruction set: (GCC and Clang flags, MSVC flags).
AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt", "-mf16c", "-mfma"]
X86 = {
    "avx2": (AVX2, ["/arch:AVX2"]),
    "avxvnni": ([*AVX2, "-mavxvnni"], ["/arch:AVX2"]),
    "avx512": ([*AVX2, *(f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vnni"))], ["/arch:AVX512"]),
}
ARM = {"neon": (["-march=armv8.2-a+dotprod"], [])}


def instruction_sets():
    """Those of the machine being built for, which a cross build names in its platform tag."""
    if "universal" in sysconfig.get_platform():  # one set of flags cannot serve two processors
        os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
    target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
    x86, arm = target.endswith(("x86_64", "amd64")), target.endswith(("aarch64", "arm64"))
    return {"portable": ([], []), **(X86 if x86 else ARM if arm else {})}


def extension(name, source, flags=()):
    return Extension(
        f"nearkin._core.{name}",
        [str(source)],
        include_dirs=[str(CORE)],
        depends=[str(path) for pattern in ("*.px[di]", "*.h") for path in CORE.rglob(pattern)],
        extra_compile_args=[*STRICT, *flags],
    )


def kernels(name, flags):
    """A module takes its name from its file, so each instruction set gets a one-line source."""
    source = GENERATED / f"kernels_{name}.pyx"
    if not source.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text('include "kernels.pxi"\n')
    return extension(source.stem, source, [f"-DNEARKIN_{name.upper()}", *flags[MSVC]])


modules = [
    extension(".".join(path.relative_to(CORE).with_suffix("").parts), path)
    for path in sorted(CORE.rglob("*.pyx"))
]
modules += [kernels(name, flags) for name, flags in instruction_sets().items()]
setup(
    ext_modules=cythonize(
        modules,
        build_dir="build/c",
        include_path=["src", str(CORE)],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
