"""Turn pandas, polars, Arrow and NumPy tables into parts, and changed values back into such tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from upstep.errors import DataError
from upstep.files.cells import count_numbers, settle_notation
from upstep.files.columns import Columns, locate
from upstep.files.options import ReadOptions
from upstep.files.part import Part, part_rows
from upstep.spec import Spec, show

_PLAIN = ReadOptions()
_OPPOSITES = [("no", "yes"), ("false", "true"), ("n", "y"), ("f", "t")]


def frame_part(data: Any, wanted: Columns, options: ReadOptions = _PLAIN) -> Part:
    """Pick the wanted columns from a table in memory. An array must hold the features in spec order."""
    if not has_names(data):
        return _array_part(data, wanted, options)
    header = tuple(column_names(data))
    places = _places(header, wanted.required, wanted.optional)
    # Taking pandas columns one by one costs more than solving for a person.
    few = hasattr(data, "iloc") and len(data) <= 64 and len(places) == len(wanted.features)
    if few and (matrix := data.to_numpy()).dtype.kind in "fiub":
        return _array_part(matrix[:, [places[name] for name in wanted.features]], wanted, options)
    columns = {name: to_column(data[header[position]]) for name, position in places.items()}
    return _with_notation(Part(columns, len(data)), wanted, options)


def split_part(part: Part, growth: int = 1) -> Iterator[Part]:
    """Cut a long part into views of bounded size, for work that needs `growth` times their memory."""
    size = part_rows(len(part.columns) * growth)
    if part.rows <= size:
        yield part
        return
    for start in range(0, part.rows, size):
        yield slice_part(part, start, size)


def slice_part(part: Part, start: int, size: int) -> Part:
    rows = slice(start, start + size)
    return replace(
        part,
        columns={name: column[rows] for name, column in part.columns.items()},
        rows=min(size, part.rows - start),
        first_row=part.first_row + start,
        matrix=None if part.matrix is None else part.matrix[rows],
    )


def column_names(data: Any) -> list[Any]:
    names = data.columns if hasattr(data, "iloc") else getattr(data, "column_names", None) or data.columns
    return names.tolist() if hasattr(names, "tolist") else list(names)


def to_column(values: Any) -> pl.Series | np.ndarray:
    """Return one column as numbers or as text. A categorical column counts as its values."""
    if hasattr(values, "num_chunks"):
        values = pl.Series(values)
    if isinstance(values, pl.Series):
        if values.dtype.is_numeric() or values.dtype == pl.Boolean:
            return values
        if not (values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary, pl.Duration)):
            return values.cast(pl.String)
        values = np.fromiter(values.to_list(), object, len(values))
    if hasattr(values, "iloc") and values.ndim == 1 and not isinstance(values.dtype, np.dtype):
        return to_column(pl.Series(values.rename("")))
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DataError(f"expected one value a row, got an array of shape {array.shape}.")
    if array.dtype.kind in "fiub":
        return array
    return pl.Series([None if value is None else str(value) for value in array.tolist()], dtype=pl.String)


def with_values(data: Any, spec: Spec, old: np.ndarray, new: np.ndarray) -> Any:
    """Return a copy of `data` in which the cells that differ between two encoded arrays are rewritten."""
    changed = (old != new) & ~(np.isnan(old) & np.isnan(new))
    names = spec.names()
    if not has_names(data):
        array = np.asarray(data, dtype=object if isinstance(data, list) else None)
        numeric = array.dtype.kind in "fiub" or not any(f.categorical for f in spec.features.values())
        array = array.astype(
            float if numeric and array.dtype.kind in "fiubO" and _all_numbers(array) else object
        )
        for position in np.flatnonzero(changed.any(axis=0)):
            rows = changed[:, position]
            array[rows, position] = _decode(new[rows, position], spec.features[names[position]].levels)
        return type(data)(array, index=data.index, columns=data.columns) if hasattr(data, "iloc") else array

    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, eager_only=True)
    places = locate(frame.columns, Columns.of(spec))
    rewritten = []
    for position in np.flatnonzero(changed.any(axis=0)):
        source = frame[frame.columns[places[names[position]]]]
        levels = spec.features[names[position]].levels
        column = pl.Series(to_column(source.to_native()))
        values = _rewrite(column, levels, changed[:, position], new[:, position])
        cells = values.to_list() if values.dtype == pl.String or values.has_nulls() else values.to_numpy()
        series = nw.new_series(source.name, cells, backend=frame.implementation)
        rewritten.append(series.cast(source.dtype) if _keeps_type(source.dtype, values, nw) else series)
    return (frame.with_columns(rewritten) if rewritten else frame.clone()).to_native()


def _keeps_type(dtype: Any, values: pl.Series, nw: Any) -> bool:
    if isinstance(dtype, nw.Enum):
        return set(values.drop_nulls().unique()) <= set(dtype.categories)
    return bool(dtype == nw.Categorical and values.dtype == pl.String)


def _all_numbers(array: np.ndarray) -> bool:
    return array.dtype.kind != "O" or all(isinstance(cell, int | float) for cell in array.flat)


def _decode(codes: np.ndarray, levels: tuple[Any, ...]) -> Any:
    return [np.nan if code != code else levels[int(code)] for code in codes] if levels else codes


def _rewrite(column: pl.Series, levels: tuple[Any, ...], changed: np.ndarray, new: np.ndarray) -> pl.Series:
    """Write new values into a column, in its own type where that loses nothing."""
    if column.dtype == pl.String and levels:
        cells = [None if level != level else show(level) for level in _decode(new[changed], levels)]
        return column.clone().scatter(np.flatnonzero(changed), pl.Series(cells, dtype=pl.String))
    values = np.array(_decode(new, levels), dtype=float)
    if column.dtype == pl.String:
        words = {word.strip().lower() for word in column.drop_nulls().unique()}
        pair = next((pair for pair in _OPPOSITES if words & set(pair)), None)
        if pair and np.isin(values[changed], (0, 1)).all():
            return column.clone().scatter(np.flatnonzero(changed), [pair[int(v)] for v in values[changed]])
        return pl.Series(values)
    numbers = pl.Series(values, nan_to_null=column.has_nulls() or not column.dtype.is_float())
    narrowed = numbers.cast(column.dtype, strict=False)
    return narrowed if narrowed.cast(pl.Float64).equals(numbers) else numbers


def has_names(data: Any) -> bool:
    if hasattr(data, "iloc"):
        return data.ndim == 2 and data.columns.dtype.kind not in "iu"
    return hasattr(data, "columns")


@lru_cache(maxsize=64)
def _places(header: tuple[Any, ...], required: tuple[str, ...], optional: tuple[str, ...]) -> dict[str, int]:
    return locate(header, Columns(required, optional))


def _array_part(data: Any, wanted: Columns, options: ReadOptions) -> Part:
    array = np.asarray(data)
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
    if array.dtype.kind in "fiub":
        return Part(dict(zip(wanted.features, array.T, strict=True)), len(array), matrix=array)
    columns = {name: to_column(column) for name, column in zip(wanted.features, array.T, strict=True)}
    return _with_notation(Part(columns, len(array)), wanted, options)


def _with_notation(part: Part, wanted: Columns, options: ReadOptions) -> Part:
    written = {
        name: column
        for name, column in part.columns.items()
        if isinstance(column, pl.Series) and column.dtype == pl.String and wanted.is_number(name)
        if (counts := count_numbers(column))[0] >= counts[1]
    }
    return replace(part, notation=settle_notation(written, wanted.features, options)) if written else part
