"""Run the chosen cases of a suite, and keep their results in one JSON file.

A suite lists its `CASES`, which `bench.harness` times. One that measures something other than time lists
names, and has its own functions in place of those in `Timing`.
"""

import json
import re
import traceback
from dataclasses import replace

from bench import harness, machine, tables
from bench.harness import is_peer, library


class Timing:
    measure = staticmethod(harness.measure)

    @staticmethod
    def line(name, results):
        return "\n".join(tables.line(*row) for row in tables.as_rows(name, results).items())

    @staticmethod
    def overall(cases):
        return tables.overall(cases)

    @staticmethod
    def markdown(cases):
        table = tables.grid if all(" @ " in name for name in cases) else tables.markdown
        return f"{table(cases)}\n\n{tables.overall(cases)}".strip()


def scoring_of(suite):
    return suite if hasattr(suite, "markdown") else Timing


def name_of(case):
    return getattr(case, "name", case)


def run_suite(suite, path, options):
    """Return the names of the cases that failed."""
    file = json.loads(path.read_text()) if path.exists() else {"cases": {}}
    saved, machines = file["cases"], {name: machine.of_case(file, name) for name in file["cases"]}
    scoring, shown, failed = scoring_of(suite), {}, []
    print(f"\n{suite.__doc__.splitlines()[0]}")
    for case in suite.CASES:
        name = name_of(case)
        if not re.search(options.pattern, name) or (options.missing and name in saved):
            continue
        if options.avx2:  # nothing holds intelex to AVX2
            case = replace(
                case, contenders={n: c for n, c in case.contenders.items() if library(n) != "intelex"}
            )
        results = saved.get(name, {})
        if not options.list:
            try:
                measured = scoring.measure(case, peers=not options.tune)
            except Exception:  # one broken case should not cost the results of the rest
                traceback.print_exc()
                failed.append(name)
                continue
            if options.tune:
                results = measured | {each: result for each, result in results.items() if is_peer(each)}
            else:
                results = saved[name] = measured
                machines[name] = machine.describe()
                _save(suite, saved, machines, machines[name], path)
        print(scoring.line(name, results) if results else name, flush=True)
        if results:
            shown[name] = results
    print(scoring.overall(shown))
    return failed


def _save(suite, saved, machines, here, path):
    cases = {name: saved[name] for name in map(name_of, suite.CASES) if name in saved}
    elsewhere = []
    for name in cases:
        if machine.label(machines[name]) != machine.label(here):
            if not elsewhere or elsewhere[-1]["machine"] != machines[name]:
                elsewhere.append({"machine": machines[name], "cases": []})
            elsewhere[-1]["cases"].append(name)
    about = suite.__doc__.strip()
    text = json.dumps({"about": about, "machine": here, "elsewhere": elsewhere, "cases": cases})
    rounded = json.loads(text, parse_float=lambda number: float(f"{float(number):.4g}"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(rounded, indent=1) + "\n")
