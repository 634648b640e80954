"""Time nearkin beside its peers, and merge the results into those saved. `bench.report` publishes them."""

import argparse
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from bench import machine, suites

PUBLISHED = Path(__file__).parent / "results"
SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def arguments():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="suite", help=f"any of {', '.join(SUITES)}; default: the usual ones"
    )
    parser.add_argument(
        "-k", dest="pattern", default="", help="only cases whose names match this regular expression"
    )
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument(
        "--results", type=Path, default=PUBLISHED, help="save to this folder, and leave the docs alone"
    )
    parser.add_argument("--missing", action="store_true", help="only cases that have no saved result")
    parser.add_argument(
        "--tune", action="store_true", help="time only nearkin, against the peers' saved times; save nothing"
    )
    parser.add_argument(
        "--list", action="store_true", help="name the cases, with their saved results, and run none"
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite named {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}")
    return options


def main():
    options = arguments()
    machine.configure(options.avx2)
    from bench.runner import run_suite  # loads NumPy, which must come after the line above

    failed = []
    for name in options.suites or SUITES:
        suite = import_module(f"bench.suites.{name}")
        if options.suites or getattr(suite, "DEFAULT", True):
            failed += run_suite(suite, options.results / f"{name}{'-avx2' * options.avx2}.json", options)
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}")


main()
