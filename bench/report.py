"""Write the saved results into docs/benchmarks.md, and draw its charts."""

import json
from importlib import import_module
from pathlib import Path

from matplotlib.figure import Figure

from bench.harness import OURS, is_peer
from bench.runner import scoring_of
from bench.tables import best_settings, ratio

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- Everything below is written by `make bench`. -->"
ORDER = [
    "scan",
    "embeddings",
    "graphs",
    "scan-avx2",
    "embeddings-avx2",
    "overheads",
    "tree",
    "auto",
    "metrics",
    "selection",
    "latency",
    "sparse",
    "bits",
    "bits-avx2",
    "spatial",
    "recall",
    "recall_uses",
    "recall_large",
    "accuracy",
    "imputing",
    "learning",
]
COLOURS = {
    OURS: "#0072B2",
    "FAISS": "#E69F00",
    "hnswlib": "#009E73",
    "SymphonyQG": "#CC79A7",
    "RaBitQ": "#D55E00",
    "ScaNN": "#555555",
}
MARKERS = {OURS: "o", "FAISS": "s", "hnswlib": "^", "SymphonyQG": "D", "RaBitQ": "v", "ScaNN": "P"}
GREY = "#B4B4B4"


def headline(suites):
    """Throughput relative to each case's fastest peer, so that cases of any size share one axis."""
    figure = Figure(figsize=(15, 4.8), layout="constrained")
    panels = figure.subplots(1, len(suites), squeeze=False, sharex=True)[0]
    for ax, suite in zip(panels, suites, strict=True):
        labels = []
        for place, (name, results) in enumerate(suite["cases"].items()):
            peer, theirs = next(item for item in best_settings(results).items() if is_peer(item[0]))
            bar = ax.barh(place, theirs["seconds"] / results[OURS]["seconds"], 0.7, color=COLOURS[OURS])
            ax.bar_label(bar, [f"{ratio(results)} vs {peer}"], padding=3, fontsize=9)
            labels.append(", ".join(part for part in name.split(", ") if "queries" not in part))
        ax.axvline(1, color=GREY, linestyle="--", linewidth=1)
        ax.set_yticks(range(len(labels)), labels, fontsize=9)
        ax.set(title=suite["about"].splitlines()[0], xlabel="Times as fast as the fastest peer")
        ax.invert_yaxis()
        ax.margins(x=0.45)
        ax.spines[["top", "right"]].set_visible(False)
    figure.suptitle("nearkin's exact search, build included", fontweight="bold")
    return figure


def recall_curves(suite):
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    panels = figure.subplots(1, len(suite["cases"]), squeeze=False)[0]
    for ax, (name, results) in zip(panels, suite["cases"].items(), strict=True):
        for library, result in best_settings(results).items():
            ax.plot(
                *zip(*result["figures"]["curve"], strict=True),
                marker=MARKERS[library],
                color=COLOURS[library],
                label=library,
            )
        ax.set(title=name, xlabel="Measured recall", ylabel="Queries per second", yscale="log")
        ax.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="outside right center")
    return figure


def image(figure, name, description):
    (DOCS / "images").mkdir(exist_ok=True)
    figure.savefig(DOCS / "images" / f"{name}.png", dpi=100)
    return f"![{description}](images/{name}.png)"


def section(name, suite):
    title, _, about = suite["about"].partition("\n")
    base, held, _ = name.partition("-avx2")
    parts = [
        f"## {title.rstrip('.')}{', held to AVX2' * bool(held)}",
        about.strip(),
        scoring_of(import_module(f"bench.suites.{base}")).markdown(suite["cases"]),
        f"`python -m bench {base}{' --avx2' * bool(held)}`",
    ]
    if name in ("recall", "recall_large"):
        parts.append(image(recall_curves(suite), name, "Queries per second against recall"))
    return "\n\n".join(part for part in parts if part)


def machines(suites):
    """Each value of each fact, naming the suites where they differ."""
    rows = ["## Machine", "", "| | |", "| --- | --- |"]
    for fact in next(iter(suites.values()))["machine"]:
        users = {}
        for name, suite in suites.items():
            users.setdefault(suite["machine"][fact], []).append(name)
        for place, (value, names) in enumerate(users.items()):
            where = f" ({', '.join(names)})" if place else ""
            rows.append(f"| {fact}{where} | {value} |")
    return "\n".join(rows)


def publish(folder):
    saved = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
    suites = {name: saved[name] for name in [*ORDER, *saved] if name in saved}
    if not suites:
        return
    parts = [machines(suites), *(section(name, suite) for name, suite in suites.items())]
    if shown := [suites[name] for name in ("embeddings", "scan", "tree") if name in suites]:
        parts.insert(0, image(headline(shown), "headline", "Speed against the fastest peer on each set"))
    page = DOCS / "benchmarks.md"
    page.write_text("\n\n".join([page.read_text().partition(MARK)[0] + MARK, *parts]) + "\n")
