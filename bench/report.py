"""Write the saved results into docs/results/, and their summary into docs/benchmarks.md and the README."""

import argparse
import json
import re
import sys
import traceback
from importlib import import_module
from pathlib import Path

from matplotlib.figure import Figure

from bench import machine, summary
from bench.harness import OURS
from bench.runner import scoring_of
from bench.tables import best_settings, table

ROOT = Path(__file__).parents[1]
DOCS, RESULTS = ROOT / "docs", ROOT / "bench" / "results"
COLOURS = {
    OURS: "#0072B2",
    "FAISS": "#E69F00",
    "hnswlib": "#009E73",
    "SymphonyQG": "#CC79A7",
    "RaBitQ": "#D55E00",
    "ScaNN": "#555555",
}
MARKERS = {OURS: "o", "FAISS": "s", "hnswlib": "^", "SymphonyQG": "D", "RaBitQ": "v", "ScaNN": "P"}


def recall_curves(suite):
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    panels = figure.subplots(1, len(suite["cases"]), squeeze=False)[0]
    for ax, (name, results) in zip(panels, suite["cases"].items(), strict=True):
        for library, result in best_settings(results).items():
            ax.plot(
                *zip(*result["figures"]["curve"], strict=True),
                marker=MARKERS.get(library, "x"),
                color=COLOURS.get(library),
                label=library,
            )
        ax.set(title=name, xlabel="Measured recall", ylabel="Queries per second", yscale="log")
        ax.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="outside right center")
    return figure


def has_curves(suite):
    results = [result for each in suite["cases"].values() for result in each.values()]
    return all(isinstance(result, dict) and "curve" in result.get("figures", {}) for result in results)


def title_of(name, suite):
    return suite["about"].partition("\n")[0].rstrip(".") + ", held to AVX2" * name.endswith("-avx2")


def machines(suite):
    """Each machine's facts, with its cases if there are several machines."""
    cases = {}
    for name in suite["cases"]:
        cases.setdefault(tuple(machine.of_case(suite, name).items()), []).append(name)
    for facts, names in sorted(cases.items(), key=lambda item: -len(item[1])):
        if len(cases) > 1:
            most = 2 * len(names) > len(suite["cases"])
            yield "Most cases:" if most else f"These cases: {'; '.join(names)}."
        yield "\n".join(f"- {fact}: {value}" for fact, value in facts)


def write_page(name, suite):
    base, held, _ = name.partition("-avx2")
    module = import_module(f"bench.suites.{base}")
    tables = scoring_of(module).markdown(suite["cases"])
    parts = [f"# {title_of(name, suite)}", suite["about"].partition("\n")[2].strip()]
    parts.append(re.sub(r"^#(#+ )", r"\1", tables, flags=re.MULTILINE) if "\n## " not in tables else tables)
    if has_curves(suite):
        recall_curves(suite).savefig(DOCS / "images" / f"{name}.png", dpi=100)
        parts.append(f"![Queries per second against recall](../images/{name}.png)")
    if draw := getattr(module, "picture", None):
        figure, description = draw(suite["cases"])
        figure.savefig(DOCS / "images" / f"{name}.png", dpi=100)
        parts.insert(2, f"![{description}](../images/{name}.png)")
    command = f'`make bench ARGS="{base}{" --avx2" * bool(held)}"`'
    parts += [
        "## How it was measured",
        f"{command} writes this page. [Benchmarks](../benchmarks.md#reading-the-tables) explains the tables.",
        *machines(suite),
    ]
    (DOCS / "results" / f"{name}.md").write_text("\n\n".join(filter(None, parts)) + "\n")


def contents(suites):
    rows = []
    for name, suite in suites.items():
        used = dict.fromkeys(machine.label(machine.of_case(suite, case)) for case in suite["cases"])
        rows.append([f"[{title_of(name, suite)}](results/{name}.md)", "; ".join(used)])
    rows.sort(key=lambda row: row[0].replace("]", " "))
    return table(["Results", "Measured with"], rows, words=(0, 1))


def fill(page, part, text):
    """Replace what lies between the page's two marks for this part."""
    before, start, rest = page.read_text().partition(f"<!-- {part}: written by `make report` -->")
    _, end, after = rest.partition("<!-- end -->")
    if not end:
        raise LookupError(f"{page} has no marks for the {part}")
    page.write_text(f"{before}{start}\n\n{text}\n\n{end}{after}")


def write_summary(suites):
    jobs = [summary.measured(job, suites[job.suite]) for job in summary.JOBS if job.suite in suites]
    summary.chart(jobs).savefig(DOCS / "images" / "headline.png", dpi=110)
    for page, docs in (DOCS / "benchmarks.md", ""), (ROOT / "README.md", "docs/"):
        chart = f"![The table's speed-ups, on a logarithmic axis]({docs}images/headline.png)"
        fill(page, "summary", f"{summary.markdown(jobs, docs)}\n\n{chart}")
    fill(DOCS / "benchmarks.md", "contents", contents(suites))


def main():
    suites = {path.stem: json.loads(path.read_text()) for path in sorted(RESULTS.glob("*.json"))}
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="suite", help="write only these pages, and no summary")
    names, failed = parser.parse_args().names, []
    if unknown := set(names) - set(suites):
        parser.error(f"there are no saved results for {', '.join(sorted(unknown))}")
    for name in names or suites:
        try:
            write_page(name, suites[name])
        except Exception:  # one outdated file should not hold back the rest
            traceback.print_exc(limit=-1)
            failed.append(name)
    if not names:
        for page in (DOCS / "results").glob("*.md"):
            if page.stem not in suites:
                page.unlink()
        write_summary(suites)
    if failed:
        sys.exit(f"Left as they were, since their suites cannot read the saved results: {', '.join(failed)}")


if __name__ == "__main__":
    main()
