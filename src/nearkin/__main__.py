"""Run a Python program with its neighbour searches done by nearkin, as after `nearkin.patch()`."""

import argparse
import runpy
import sys
from pathlib import Path

import nearkin


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m nearkin", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("program", nargs=argparse.PARSER, help="a script, and then its own arguments")
    options = parser.parse_args()
    program = options.program[0]
    if not options.is_module and not Path(program).exists():
        parser.error(f"there is no file {program!r}. For a module, use -m.")
    nearkin.patch()
    sys.argv = options.program
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:  # as Python does: the script's folder, in place of the current one
        sys.path[0] = str(Path(program).resolve().parent)
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
