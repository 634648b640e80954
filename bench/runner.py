"""Run the chosen cases of a suite, and keep their results in one JSON file."""

import json
import re
import traceback
from dataclasses import replace

from bench import machine
from bench.harness import is_peer, library, measure
from bench.tables import line, overall, with_builds


def run_suite(suite, path, options):
    """Return the names of the cases that failed."""
    saved = json.loads(path.read_text())["cases"] if path.exists() else {}
    shown, failed = [], []
    print(f"\n{suite.__doc__.splitlines()[0]}")
    for case in suite.CASES:
        if not re.search(options.pattern, case.name) or (options.missing and case.name in saved):
            continue
        if options.avx2:  # nothing holds intelex to AVX2
            case = replace(
                case, contenders={n: c for n, c in case.contenders.items() if library(n) != "intelex"}
            )
        results = saved.get(case.name, {})
        if not options.list:
            try:
                measured = measure(case, peers=not options.tune)
            except Exception:  # one broken case should not cost the results of the rest
                traceback.print_exc()
                failed.append(case.name)
                continue
            if options.tune:
                results = measured | {name: result for name, result in results.items() if is_peer(name)}
            else:
                results = saved[case.name] = measured
                _save(suite, saved, path)
        rows = [line(*row) for row in with_builds(case.name, results).items()] if results else [case.name]
        print(*rows, sep="\n", flush=True)
        shown.append(results)
    print(overall(shown))
    return failed


def _save(suite, saved, path):
    cases = {case.name: saved[case.name] for case in suite.CASES if case.name in saved}
    text = json.dumps({"about": suite.__doc__.strip(), "machine": machine.describe(), "cases": cases})
    rounded = json.loads(text, parse_float=lambda number: float(f"{float(number):.4g}"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(rounded, indent=1) + "\n")
