"""Turn records, and pandas, polars, Arrow and NumPy tables, into parts. Nothing here guesses a notation."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from upstep.errors import DataError
from upstep.files.cells import as_text, numbers_or_text
from upstep.files.columns import Columns, listing, locate
from upstep.files.part import Column, Part
from upstep.forks import check_threads


def frame_part(data: Any, wanted: Columns) -> Part:
    """Pick the wanted columns from a table in memory. An array must hold the features in spec order."""
    if not has_names(data, None if wanted.everything else wanted.features):
        return _array_part(data, wanted)
    if (records := as_records(data)) is not None:
        return _records_part(records, wanted)
    if hasattr(data, "iloc") and (
        indexed := [name for name in data.index.names if name in wanted.optional and name not in data]
    ):
        data = data.reset_index(indexed)  # such as the ID
    data = aligned(data) if isinstance(data, Mapping) else data
    header = tuple(column_names(data))
    places = places_in(header, wanted)
    if isinstance(data, pl.LazyFrame):
        check_threads()
        data = data.select(pl.nth(list(places.values()))).collect()
    # Taking pandas columns one by one costs more than solving for a person.
    few = hasattr(data, "iloc") and len(data) <= 64 and list(wanted.features) == list(places)
    if few and (matrix := data.to_numpy()).dtype.kind in "fiub" and _is_exact(matrix, data):
        return _array_part(matrix[:, list(places.values())], wanted)
    columns = {name: to_column(data[header[position]]) for name, position in places.items()}
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        short, long = min(lengths, key=lengths.__getitem__), max(lengths, key=lengths.__getitem__)
        raise DataError(
            f"column {short!r} has {lengths[short]:,} values, but {long!r} has {lengths[long]:,}."
        )
    return Part(columns, max(lengths.values(), default=0))


def has_names(data: Any, features: Collection[str] | None = None) -> bool:
    """Whether columns go by name. Numbered pandas columns do only if a number is a feature's name."""
    if hasattr(data, "iloc"):
        names = data.columns if data.ndim == 2 else data.index
        return (
            names.dtype.kind not in "iu" or features is None or any(str(name) in features for name in names)
        )
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return (
        isinstance(data, Mapping | pl.LazyFrame) or hasattr(data, "columns") or as_records(data) is not None
    )


def as_records(data: Any) -> Sequence[Mapping[Any, Any]] | None:
    """Return the rows of one record, such as a dict or a row of a frame, or of a list of records."""
    if isinstance(data, Mapping):
        return None if data and all(map(_is_column, data.values())) else [data]
    if hasattr(data, "iloc") and data.ndim == 1:
        return [dict(zip(data.index, data.to_numpy(), strict=True))]
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping | None) for row in data):
        return [row or {} for row in data]
    return None


def column_names(data: Any) -> list[Any]:
    if (records := as_records(data)) is not None:
        return list({key: None for record in records for key in record})
    if isinstance(data, Mapping | pl.LazyFrame | np.ndarray):
        schema = data.collect_schema() if isinstance(data, pl.LazyFrame) else data
        return list(schema.dtype.names or () if isinstance(schema, np.ndarray) else schema)
    names = data.columns if hasattr(data, "iloc") else getattr(data, "column_names", None) or data.columns
    return names.tolist() if hasattr(names, "tolist") else list(names)


def places_in(header: tuple[Any, ...], wanted: Columns) -> dict[str, int]:
    return _places(header, wanted.required, wanted.optional)


def to_column(values: Any) -> Column:
    """Return one column as numbers or as text. A categorical column counts as its values."""
    kind = type(getattr(values, "dtype", None)).__name__
    if kind == "CategoricalDtype":
        categorical = getattr(values, "array", values)
        codes = pl.Series(categorical.codes).cast(pl.Int64)
        check_threads()
        return pl.Series(to_column(categorical.categories.to_series())).gather(codes.set(codes < 0, None))
    # Arrow holds pandas' text and nullable numbers, but has no plain form for these.
    through_arrow = not isinstance(getattr(values, "dtype", None), np.dtype) and kind not in _NOT_FOR_ARROW
    if through_arrow and (hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__")):
        check_threads()
        return numbers_or_text(pl.Series(values.rename("") if hasattr(values, "iloc") else values))
    if isinstance(values, list | tuple):
        return _from_cells(values)
    array = _unmasked(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DataError(f"expected one value a row, got an array of shape {array.shape}.")
    if array.dtype.kind in "fiub":
        return array
    return _from_cells((array.astype(str) if array.dtype.kind in "mM" else array).tolist())


_NOT_FOR_ARROW = ("SparseDtype", "PeriodDtype", "IntervalDtype")


def _from_cells(cells: Sequence[Any]) -> Column:
    """Python's own numbers stay numbers. Beside anything else, a cell becomes the text it prints as."""
    cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
    kinds = set(map(type, cells)) - {NoneType}
    whole = kinds <= {int, np.int64}
    # A double holds any whole number of 15 digits, but a longer one may be an ID.
    if kinds <= {int, float, np.int64, np.float64} and all(
        isinstance(c, float) or abs(c or 0) < (2**63 if whole else 2**53) for c in cells
    ):
        if not whole:
            return np.array(cells, float)
        return pl.Series(cells, dtype=pl.Int64) if None in cells else np.array(cells, np.int64)
    check_threads()
    return pl.Series(map(as_text, cells), dtype=pl.String)


def aligned(columns: Mapping[Any, Any]) -> dict[Any, Any]:
    """Turn columns that are themselves dicts by row, as pandas' `to_dict` gives them, into lists."""
    keyed = [own for own in columns.values() if isinstance(own, Mapping)]
    if any(own.keys() != keyed[0].keys() for own in keyed):
        raise DataError("the columns are dicts, but do not all have the same rows.")
    return {
        name: [own[row] for row in keyed[0]] if isinstance(own, Mapping) else own
        for name, own in columns.items()
    }


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def _is_exact(matrix: np.ndarray, frame: Any) -> bool:
    """Whether a frame's common type left every column as it was: a float32 widened to 64 bits is not."""
    return matrix.dtype != np.float64 or not any(
        own in (np.float32, np.float16) for own in frame.dtypes.tolist()
    )


def _unmasked(values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(
            values.mask, np.nan, values.data if values.dtype.kind in "fiub" else values.astype(object)
        )
    return np.asarray(values)


@lru_cache(maxsize=256)
def _places(header: tuple[Any, ...], required: tuple[str, ...], optional: tuple[str, ...]) -> dict[str, int]:
    return locate(header, Columns(required, optional))


def _records_part(records: Sequence[Mapping[Any, Any]], wanted: Columns) -> Part:
    """A record that lacks a key is referred, since the key may be misspelt. A missing value is None."""
    shapes = dict.fromkeys(map(tuple, records))
    keys = {
        shape: {name: shape[place] for name, place in _places(shape, (), wanted.names).items()}
        for shape in shapes
    }
    found = {name for own in keys.values() for name in own}
    if records and not found.issuperset(wanted.required):
        locate(column_names(records), Columns(tuple(name for name in wanted.required if name not in found)))
    rows = [(record, keys[tuple(record)]) for record in records]
    columns = {
        name: _from_cells([record[own[name]] if name in own else None for record, own in rows])
        for name in wanted.names
        if name in found or name in wanted.required
    }
    if all(own.keys() >= set(wanted.required) for own in keys.values()):
        return Part(columns, len(records))
    absent = ([name for name in wanted.required if name not in own] for _, own in rows)
    why = [
        f"the record has no {listing(own)}; give None for a missing value" if own else None for own in absent
    ]
    return Part(columns, len(records), broken=pl.Series(why, dtype=pl.String))


def _array_part(data: Any, wanted: Columns) -> Part:
    try:
        array = _unmasked(data)
    except ValueError:
        raise DataError("the rows are not all of one length.") from None
    if array.dtype.kind in "US":
        array = np.asarray(data, dtype=object)
    if array.ndim != 2 or array.shape[1] != len(wanted.features):
        raise DataError(
            f"expected a table with a column for each of the spec's {len(wanted.features)} features, "
            f"got {type(data).__name__} of shape {array.shape}."
        )
    if absent := [name for name in wanted.required if name not in wanted.features]:
        raise DataError(
            f"an array has no column {absent[0]!r}; pass those values separately, or use a frame."
        )
    if hasattr(data, "iloc") and not _is_exact(array, data):
        return Part({name: to_column(data.iloc[:, j]) for j, name in enumerate(wanted.features)}, len(array))
    if array.dtype.kind in "fiub":
        return Part(dict(zip(wanted.features, array.T, strict=True)), len(array), matrix=array)
    return Part(
        {name: to_column(column) for name, column in zip(wanted.features, array.T, strict=True)}, len(array)
    )
