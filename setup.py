"""Compile the Cython core: `kernels.pxi` once for each instruction set, every other module once."""

import os
import re
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import ClassVar, NamedTuple

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, OptionError
from setuptools.modified import newer_group

CORE = Path("src/nearkin/_core")
GENERATED = Path("build/c")
CPU = "nearkin._core.simd.cpu"
KERNELS = "nearkin._core.kernels"
# Cython's support code, which would otherwise be compiled into every module, and be most of each.
UTILITY = "nearkin._core.utility"

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
    "freethreading_compatible": True,
}

# Fusing a multiply with an add would make distances depend on the instruction set.
# Warnings are off, since they speak of generated C.
STRICT_GNU = ["-O3", "-g0", "-w", "-ffp-contract=off", "-fno-math-errno"]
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


def set_of(extension):
    """The instruction set of a module of kernels. Other modules have none."""
    return extension.name.partition(f"{KERNELS}_")[2]


def write_once(path, text):
    """A file that is written again would be compiled again."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def translate(extensions):
    """Replace the sources of each extension with the C that Cython makes of them."""
    from Cython.Build import cythonize

    def c_files(modules, **options):
        options |= {"build_dir": str(GENERATED), "include_path": ["src", str(CORE)], "quiet": True}
        done = cythonize(modules, nthreads=os.cpu_count(), compiler_directives=DIRECTIVES, **options)
        return {module.name: module.sources for module in done}

    write_once(GENERATED / "kernels.pyx", 'include "kernels.pxi"\n')
    plain = {each.name: Extension(each.name, each.sources) for each in extensions if not set_of(each)}
    sources = c_files([plain.pop(CPU)])  # without UTILITY, so that the build itself can load it
    kernels = Extension(KERNELS, [str(GENERATED / "kernels.pyx")])
    sources |= c_files([kernels, *plain.values()], shared_utility_qualified_name=UTILITY)
    common = Path(sources[KERNELS][0])
    for each in extensions:
        each.depends = [__file__, *map(str, CORE.rglob("*.h"))]
        if name := set_of(each):  # these differ only in their flags, and in the name that Python loads
            source = common.with_stem(f"kernels_{name}")
            write_once(source, f'#define PyInit_kernels PyInit_{source.stem}\n#include "{common.name}"\n')
            each.sources = [str(source)]
            each.depends.append(str(common))
        else:
            each.sources = sources[each.name]


class BuildCore(build_ext):
    """Leaves out an instruction set that the compiler cannot build, unless NEARKIN_ALL_KERNELS is 1."""

    user_options: ClassVar = [
        *build_ext.user_options,
        ("kernels=", None, "'all' of the target (default), those 'supported' here, or the 'fastest' of them"),
    ]

    def initialize_options(self):
        super().initialize_options()
        self.kernels = "all"

    def build_extensions(self):
        if self.kernels not in ("all", "supported", "fastest"):
            raise OptionError(f"--kernels is all, supported or fastest, not {self.kernels!r}")
        print("Translating Cython to C", flush=True)
        translate(self.extensions)
        others = {each.name: each for each in self.extensions if not set_of(each)}
        kernels = {set_of(each): each for each in self.extensions if set_of(each)}
        self.build_extension(cpu := others.pop(CPU))
        wanted = [*kernels] if self.kernels == "all" else self.supported(cpu)
        # A job builds the first of its choices that compiles. The longest jobs start first.
        jobs = [[kernels[name]] for name in wanted]
        if self.kernels == "fastest":
            jobs = [[kernels[name] for name in reversed(wanted)]]
        jobs += [[each] for each in others.values()]
        with ThreadPoolExecutor(self.parallel or os.cpu_count()) as pool:
            built = [*pool.map(lambda choices: next(filter(self.builds, choices), None), jobs)]
        for each in kernels.values():
            if each not in built:  # nor may one of an earlier build stand in for it
                self.extensions.remove(each)
                Path("src", self.get_ext_filename(each.name)).unlink(missing_ok=True)

    def supported(self, cpu):
        spec = spec_from_file_location(cpu.name, self.get_ext_fullpath(cpu.name))
        spec.loader.exec_module(module := module_from_spec(spec))
        return module.supported()

    def build_extension(self, extension):
        extension.extra_compile_args = flags_for(set_of(extension), self.compiler.compiler_type == "msvc")
        if newer_group([*extension.sources, *extension.depends], self.get_ext_fullpath(extension.name)):
            note = ", which takes about a minute" if set_of(extension) else ""
            print(f"Compiling {extension.name}{note}\n", end="", flush=True)
        super().build_extension(extension)

    def builds(self, extension):
        """Build it, and say whether the compiler could."""
        name = set_of(extension)
        try:
            self.build_extension(extension)
        except (CCompilerError, ExecError):
            if name not in INSTRUCTION_SETS or os.environ.get("NEARKIN_ALL_KERNELS") == "1":
                raise
            Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            self.warn(
                f"This compiler cannot build nearkin's {name} kernels, so they are left out. Answers are the "
                "same, but slower on processors that have them. A newer compiler and assembler would mend it."
            )
            return False
        return True


def extensions():
    sources = {f"{KERNELS}_{name}": CORE / "kernels.pxi" for name in ["portable", *instruction_sets()]}
    sources[UTILITY] = Path("utility.c")
    for path in sorted(CORE.rglob("*.pyx")):
        sources[".".join(path.relative_to("src").with_suffix("").parts)] = path
    return [
        Extension(name, [source.as_posix()], include_dirs=[str(CORE)]) for name, source in sources.items()
    ]


if __name__ == "__main__":
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildCore})
