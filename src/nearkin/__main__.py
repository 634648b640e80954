"""Run a Python program with its neighbour searches done by nearkin, as after `nearkin.patch()`."""

import argparse
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import nearkin

Program = tuple[ModuleType, CodeType]


def _from_spec(spec: ModuleSpec | None) -> Program | None:
    if spec is None:
        return None
    module = module_from_spec(spec)
    module.__name__ = "__main__"
    loader: Any = spec.loader
    return module, loader.get_code(spec.name)


def _from_name(name: str) -> Program | None:
    spec = find_spec(name)
    if spec is not None and spec.submodule_search_locations is not None:
        spec = find_spec(f"{name}.__main__")
    if spec is not None:
        sys.argv[0] = spec.origin or name
    return _from_spec(spec)


def _from_path(path: Path) -> Program | None:
    """Python looks for imports beside the script, and not in the current folder."""
    if (importer := pkgutil.get_importer(str(path))) is not None:  # a folder or a zip file
        sys.path[: 0 if sys.flags.safe_path else 1] = [str(path)]
        return _from_spec(importer.find_spec("__main__"))
    if not path.is_file():
        return None
    if not sys.flags.safe_path:
        sys.path[0] = str(path.resolve().parent)
    module = ModuleType("__main__")
    module.__file__ = str(path)
    return module, compile(path.read_bytes(), path, "exec")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m nearkin", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("program", nargs=argparse.PARSER, help="a script, and then its own arguments")
    options = parser.parse_args()
    sys.argv = options.program
    name = sys.argv[0]
    nearkin.patch()
    program = _from_name(name) if options.is_module else _from_path(Path(name).absolute())
    if program is None:
        missing = f"module {name!r}" if options.is_module else f"script {name!r}. For a module, use -m"
        parser.error(f"there is no {missing}.")
    # runpy would take the module out again, though threads and exit handlers may still pickle its classes.
    module, code = program
    sys.modules["__main__"] = module
    exec(code, vars(module))


if __name__ == "__main__":
    main()
