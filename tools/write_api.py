"""Write docs/api.md from the docstrings of the public names: `python tools/write_api.py`."""

import inspect
import re
from pathlib import Path

import nearkin
import nearkin.dask
import nearkin.plot
import nearkin.spatial

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
INTRODUCTION = """\
# API reference

`python tools/write_api.py` writes this page from the docstrings. `help()` on a class also shows an example.
Estimators have scikit-learn's `get_params`, `set_params` and, as it applies, `score`, `fit_transform` and
`set_output`. A method that several classes share is described once."""


def signature(thing):
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(thing).parameters.values()
        if each.name != "self"
    ]
    text = str(inspect.Signature(parameters))
    return re.sub(r"\(1, 2, 3, [\d, ]+, (\d+)\)", r"(1, ..., \1)", text)


def entries(section):
    """A numpydoc list as a Markdown one."""
    for entry in re.split(r"\n(?=\S)", section.strip()):
        head, _, text = entry.partition("\n")
        name, _, kind = head.partition(" : ")
        yield f"- `{name}`" + (f" ({kind})" if kind else "") + (f": {' '.join(text.split())}" if text else "")


def described(thing):
    """A docstring's paragraphs, without its examples."""
    summary, *sections = re.split(r"\n\n(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing))
    yield summary
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title != "Examples":
            yield "\n".join([*[f"{title}:", ""] * (title != "Parameters"), *entries(text)])


def members(cls):
    """The name, arguments and function of each public method or property that nearkin documents."""
    for name in sorted(dir(cls), key=lambda name: name != "fit"):
        member = inspect.getattr_static(cls, name)
        function = getattr(cls, name).fget if isinstance(member, property) else getattr(cls, name)
        ours = str(getattr(function, "__module__", "")).startswith("nearkin")
        if ours and not name.startswith("_") and function.__doc__:
            yield name, "" if isinstance(member, property) else signature(function), function


def blocks():
    yield INTRODUCTION
    public = {
        f"{module.__name__}.{name}".removeprefix("nearkin."): getattr(module, name)
        for module in (nearkin, nearkin.spatial, nearkin.plot, nearkin.dask)
        for name in sorted(module.__all__, key=lambda name: (name != "Index", "Neighbors" not in name))
    }
    warnings = {name: public.pop(name) for name in [*public] if name.endswith("Warning")}
    yield " · ".join(f"[{name}](#{name.lower().replace('.', '')})" for name in public)
    homes = {}
    yield "## Warnings"
    yield "\n".join(f"- `{name}`: {' '.join(thing.__doc__.split())}" for name, thing in warnings.items())
    for name, thing in public.items():
        yield f"## {name}\n\n`{name}{signature(thing)}`"
        yield from described(thing)
        shared = {}
        for member, arguments, function in members(thing) if inspect.isclass(thing) else ():
            home = homes.setdefault((member, arguments, function.__doc__), name)
            if home == name:
                yield f"### `{member}{arguments}`"
                yield from described(function)
            else:
                shared.setdefault(home, []).append(f"`{member}`")
        for home, names in shared.items():
            yield f"Also {', '.join(names)}, as in [{home}](#{home.lower().replace('.', '')})."


def page():
    return "\n\n".join(blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
