"""Sphinx's settings for `make docs`."""

import sys
import textwrap
import warnings
from pathlib import Path

import nearkin

sys.path.insert(0, str(Path(__file__).parent / "_site"))

project = "nearkin"
release = nearkin.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_copybutton",
    "sphinx_gallery.gen_gallery",
    "pages",
]
exclude_patterns = ["_site"]
templates_path = ["_site/templates"]
default_role = "py:obj"  # a link if it names something public, and otherwise plain code
smartquotes = False
myst_heading_anchors = 3

autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
copybutton_exclude = ".linenos, .gp, .go"

# An example's warnings are part of its output, but the path of the build is not.
warnings.formatwarning = lambda text, kind, *_, **__: textwrap.fill(f"{kind.__name__}: {text}", 95) + "\n"
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "ignore_pattern": r"(demo|titanic)\.py",  # commands, which read and write files
    "within_subsection_order": "pages.GalleryOrder",
    "backreferences_dir": "api/examples",
    "doc_module": ("nearkin",),
    "prefer_full_module": {r"nearkin\.(plot|spatial|dask)\."},
    "download_all_examples": False,
    "remove_config_comments": True,
    "write_computation_times": False,
    "min_reported_time": 60,
    "show_signature": False,
    "ignore_repr_types": r"matplotlib\.",
}

html_theme = "pydata_sphinx_theme"
html_title = f"nearkin {release}"
html_static_path = ["_site/static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_show_sourcelink = False
html_sidebars = {"index": [], "which-class": [], "gallery/tutorial": []}
html_theme_options = {
    "header_links_before_dropdown": 8,
    "navbar_align": "left",
    "secondary_sidebar_items": ["page-toc"],
    "show_toc_level": 2,
}
