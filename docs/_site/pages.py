"""A Sphinx extension that lists the public names, and points the pages' links at the site's own pages."""

import re
from importlib import import_module
from pathlib import Path

from sphinx.util.osutil import FileAvoidWrite

MODULES = ["nearkin", "nearkin.spatial", "nearkin.plot", "nearkin.dask"]
# A name goes under the first heading whose pattern it has.
HEADINGS = {
    "Searching": r"^nearkin\.(Index|knn|Neighbors|RadiusNeighbors|NearestNeighbors)$",
    "Predicting": r"^nearkin\.\w*(Classifier|Regressor)",
    "Imputing": "Imputer",
    "Resampling": "SMOTE|Sampler|NearestNeighbour",
    "Graphs and outliers": "Transformer|_graph|Outlier",
    "Trees": "Tree",
    "Diagnosing": "diagnose|edge_length|Report|Finding",
    "Pictures": r"\.plot\.",
    "Dask": r"\.dask\.",
    "Warnings": "Warning",
    "Patching and settings": "",
}
FIRST_EXAMPLES = ["tutorial", "boundary", "scaling", "choosing_k", "dimensionality", "condensing"]


class GalleryOrder:
    """The tutorial, the classic pictures, and then the jobs."""

    def __init__(self, folder):
        pass

    def __call__(self, script):
        name = Path(script).stem
        return [*FIRST_EXAMPLES, name].index(name), name


def public_names():
    return [f"{module}.{name}" for module in MODULES for name in import_module(module).__all__]


def list_names(app, config):
    """Write the reference's first page, from which autosummary makes the others."""
    names, lines = public_names(), ["API reference", "=============", ""]
    for heading, pattern in HEADINGS.items():
        own = [name for name in names if re.search(pattern, name)]
        names = [name for name in names if name not in own]
        lines += [heading, "-" * len(heading), "", ".. currentmodule:: nearkin", "", ".. autosummary::"]
        lines += ["   :toctree:", "   :signatures: none", "", *(f"   {n.partition('.')[2]}" for n in own), ""]
    (app.srcdir / "api").mkdir(exist_ok=True)
    with FileAvoidWrite(app.srcdir / "api" / "index.rst") as page:
        page.write("\n".join(lines))


def skip_member(app, kind, name, member, skip, options):
    """scikit-learn's own methods are documented by scikit-learn, whose docstrings link into its site."""
    function = getattr(member, "fget", member)
    theirs = str(getattr(function, "__module__", "")).startswith(("sklearn", "builtins"))
    return True if theirs or name.endswith("_request") else None


def escape_attributes(app, kind, name, thing, options, lines):
    """A fitted attribute's name in a shape, as in ``(n_features_in_,)``, is not a link."""
    lines[:] = [re.sub(r"(?<=\w)_(?=[,)])", r"\\_", line) if " of shape " in line else line for line in lines]


def relink(app, page, source):
    """The pages' links work in the repository. On the site, an example's leads to its output."""

    def example(link):
        in_gallery = (app.srcdir / "gallery" / f"{link[1]}.rst").exists()
        return f"](/gallery/{link[1]}.rst)" if in_gallery else link[0]

    def reference(code):
        name = f"nearkin.{code[2]}"
        return f"{{py:obj}}`{code[1]} <{name}>`" if name in public_names() else code[0]

    text = source[0]
    if page in ("changelog", "contributing"):  # which stand for files at the top of the repository
        text = (app.srcdir.parent / f"{page.upper()}.md").read_text("utf-8")
        text = re.sub(r"\]\((?!#|\w+:)", "](../", text).replace("](../docs/", "](")
    if page == "which-class":
        text = re.sub(r"`((?:nearkin\.)?([\w.]+)(?:\(\))?)`", reference, text)
    text = text.replace("](../CHANGELOG.md", "](/changelog.md")
    source[0] = re.sub(r"\]\(\.\./examples/(\w+)\.py\)", example, text)


def setup(app):
    app.connect("config-inited", list_names)
    app.connect("autodoc-skip-member", skip_member)
    app.connect("autodoc-process-docstring", escape_attributes, priority=900)  # after numpydoc
    app.connect("source-read", relink)
    return {"parallel_read_safe": True}
