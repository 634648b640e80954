"""One mixed table in every container that people have."""

import pandas as pd
import polars as pl
import pyarrow as pa


def _polars(frame):
    ordered = {name: frame[name].cat.categories for name in frame.select_dtypes("category")}
    enums = {name: pl.Enum(list(levels)) for name, levels in ordered.items() if frame[name].cat.ordered}
    return pl.from_pandas(frame).cast(dict.fromkeys(enums, pl.String)).cast(enums)


def _retyped(frame, include, dtype):
    return frame.astype(dict.fromkeys(frame.select_dtypes(include), dtype))


def _arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def _arrow_from_polars(frame):
    """Older versions of polars export an Enum without its order."""
    table, direct = pa.table(_polars(frame)), _arrow(frame)
    for j, kind in enumerate(direct.schema.types):
        if getattr(kind, "ordered", False) and not table[j].type.ordered:
            table = table.set_column(j, direct.field(j), direct[j])
    return table


CONTAINERS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: _retyped(frame, "float", "Float64"),
    "pandas on Arrow": lambda frame: _arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda frame: frame.astype(dict.fromkeys(frame.select_dtypes(exclude="category"), object)),
    "categories": lambda frame: _retyped(frame, "string", "category"),
    "repeated index": lambda frame: frame.set_axis(["row"] * len(frame)),
    "polars": _polars,
    "polars categories": lambda frame: _polars(_retyped(frame, "string", "category")),
    "Arrow": _arrow,
    "Arrow from polars": _arrow_from_polars,
    "Arrow in chunks": lambda frame: pa.concat_tables([_arrow(frame[:2]), _arrow(frame[2:])]),
}


def trees():
    """Rows 0 to 2 are alike, and so are 3 and 4. Row 5, mostly missing, belongs with the first three."""
    days = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-06", "2021-01-01", "2021-01-02", None])
    return pd.DataFrame(
        {
            "height": [1.0, 2.0, 3.0, 30.0, 31.0, 2.5],
            "girth": [0.5, 1.0, 3.0, 9.0, 8.0, None],
            "stems": pd.array([1, 2, 2, 7, 8, None], "Int64"),
            "species": pd.array(["oak", "ash", "oak", "elm", "elm", None], "string"),
            "size": pd.Categorical(["s", "s", "l", "l", "l", None], ["s", "m", "l"], ordered=True),
            "pruned": pd.array([True, True, False, False, False, None], "boolean"),
            "planted": days,
            "seen": days.tz_localize("UTC").tz_convert("Asia/Tokyo"),
            "rest": pd.to_timedelta([1, 2, 6, 50, 60, None], unit="s").as_unit("us"),
        }
    )
