"""The one reader of what users pass. Importing it loads no library but NumPy.

`tensors`, `arrays`, `vectors` and `frames` know the containers, and `table` puts them behind one interface,
whose columns are `values`. `reading` makes the `Rows` of an `Index` from them, and `targets` reads y.
"""

from nearkin._input.errors import refuse
from nearkin._input.matrix import (
    BATCH_VALUES,
    LARGEST,
    LAYOUTS,
    MOST_ROWS,
    MOST_SPARSE_COLUMNS,
    Floats,
    Ids,
    Mask,
    Rows,
    cells_of,
    check_count,
    rows_at,
    stack,
)
from nearkin._input.numeric import column_names
from nearkin._input.reading import read, with_missing
from nearkin._input.stored import (
    STORED_TYPES,
    Bits,
    as_bits,
    common_type,
    converted,
    from_raw,
    raw,
    type_name,
)
from nearkin._input.tensors import array_of, as_array
from nearkin._input.vectors import vectors_of

__all__ = [
    "BATCH_VALUES",
    "LARGEST",
    "LAYOUTS",
    "MOST_ROWS",
    "MOST_SPARSE_COLUMNS",
    "STORED_TYPES",
    "Bits",
    "Floats",
    "Ids",
    "Mask",
    "Rows",
    "array_of",
    "as_array",
    "as_bits",
    "cells_of",
    "check_count",
    "column_names",
    "common_type",
    "converted",
    "from_raw",
    "raw",
    "read",
    "refuse",
    "rows_at",
    "stack",
    "type_name",
    "vectors_of",
    "with_missing",
]
