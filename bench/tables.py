"""Results as text: a line for the terminal, and a Markdown table for the docs."""

from statistics import geometric_mean

from bench.harness import OURS, is_peer, library


def best_settings(results):
    """Each library's result at its fastest setting, the fastest library first."""
    best = {}
    for name, result in sorted(results.items(), key=lambda item: (item[1]["seconds"], "stopped" in item[1])):
        best.setdefault(library(name), result)
    return best


def fastest_peer(results):
    return next((result for name, result in best_settings(results).items() if is_peer(name)), None)


def speedup(results):
    peer = fastest_peer(results)
    return peer and peer["seconds"] / results[OURS]["seconds"]


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def disagreement(result):
    agreement = result.get("agreement", 1)
    return f" ({agreement:.1%})" if agreement < 0.9995 else ""


def milliseconds(result):
    return f"{'>' * ('stopped' in result)}{number(1000 * result['seconds'])}{disagreement(result)}"


def ratio(results):
    peer = fastest_peer(results)
    return f"{'>' * ('stopped' in peer)}{speedup(results):.1f}x" if peer else ""


def figures(results):
    return {
        name: number(value) for name, value in results[OURS]["figures"].items() if not isinstance(value, list)
    }


def peaks(results):
    both = (results[OURS], fastest_peer(results) or {})
    return " / ".join(f"{result['peak MB']:,.0f}" for result in both if "peak MB" in result)


def line(name, results):
    times = ", ".join(f"{name} {milliseconds(result)}" for name, result in best_settings(results).items())
    notes = "".join(f"; {name} {value}" for name, value in figures(results).items())
    return f"{name:<44} {ratio(results):>7}  ms: {times}; MB {peaks(results)}{notes}"


def overall(cases):
    rows = [row for name, results in cases.items() for row in as_rows(name, results).values()]
    ratios = [speedup(row) for row in rows if fastest_peer(row)]
    if not ratios:
        return ""
    if len(rows) > len(cases):  # a case's rows are different jobs, which have no useful mean
        return f"Against the fastest peer: from {min(ratios):.1f}x to {max(ratios):.1f}x."
    return (
        f"Against the fastest peer: geometric mean {geometric_mean(ratios):.1f}x, lowest {min(ratios):.1f}x."
    )


def as_rows(name, results):
    """A case makes one row of a table, or several if it notes "rows" of (label, seconds, recall)."""
    if "rows" not in results[OURS]["figures"]:
        return {name: results}
    rows = {}
    for contender, result in results.items():
        for label, seconds, recall in result.get("figures", {}).get("rows", []):
            rows.setdefault(f"{name}, {label}", {})[contender] = {
                "seconds": seconds,
                "agreement": recall,
                "figures": {},
            }
    return {label: row for label, row in rows.items() if OURS in row}


def markdown(cases):
    cases = {row: each for name, results in cases.items() for row, each in as_rows(name, results).items()}
    libraries = list(dict.fromkeys(library(name) for results in cases.values() for name in results))
    extras = list(dict.fromkeys(name for results in cases.values() for name in figures(results)))
    rows = []
    for name, results in cases.items():
        best = best_settings(results)
        times = [milliseconds(best[each]) if each in best else "" for each in libraries]
        notes = [figures(results).get(extra, "") for extra in extras]
        rows.append([name, *times, ratio(results) and f"**{ratio(results)}**", peaks(results), *notes])
    return table(["Case", *libraries, "Speed-up", "Peak MB", *extras], rows)


def grid(cases):
    """Only the speed-ups, for cases named "row @ column"."""

    def cell(results):
        peer = fastest_peer(results)
        return ratio(results) + disagreement(peer) if peer else f"{milliseconds(results[OURS])} ms"

    cells = {tuple(name.split(" @ ")): cell(results) for name, results in cases.items()}
    rows, columns = (dict.fromkeys(names) for names in zip(*cells, strict=True))
    return table(
        ["Rows and container", *columns],
        [[row, *(cells.get((row, column), "") for column in columns)] for row in rows],
    )


def table(header, rows, words=(0,)):
    """Markdown, without the columns that are empty. Those not listed in `words` are aligned as numbers."""
    header, *rows = zip(
        *(column for column in zip(header, *rows, strict=True) if any(column[1:])), strict=True
    )
    rule = ["---" if place in words else "---:" for place in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
