"""Write changed values back into a copy of the table that they came from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from upstep.files.cells import plain_numbers
from upstep.files.columns import Columns
from upstep.people.frames import aligned, as_records, column_names, has_names, places_in, to_column
from upstep.spec import Feature, Spec, show
from upstep.spec.decimals import as_printed

_OPPOSITES = [("no", "yes"), ("false", "true"), ("n", "y"), ("f", "t")]


def with_values(data: Any, spec: Spec, old: np.ndarray, new: np.ndarray) -> Any:
    """Return a copy of `data` in which the cells that differ between two encoded arrays are rewritten."""
    changed = (old != new) & ~(np.isnan(old) & np.isnan(new))
    if hasattr(data, "iloc") and not has_names(data, spec.features):
        return with_values(data.set_axis(spec.names(), axis=1), spec, old, new).set_axis(data.columns, axis=1)
    if not has_names(data, spec.features):
        return _in_array(data, spec, changed, new)
    if (records := as_records(data)) is not None:
        rows = _in_records(records, spec, changed, new)
        return (
            rows
            if isinstance(data, Sequence)
            else rows[0]
            if isinstance(data, Mapping)
            else type(data)(rows[0])
        )
    if isinstance(data, pl.LazyFrame):
        return with_values(data.collect(), spec, old, new).lazy()

    data = aligned(data) if isinstance(data, Mapping) else data
    header = tuple(column_names(data))
    places, rewritten = places_in(header, Columns.of(spec)), {}
    for position in np.flatnonzero(changed.any(axis=0)):
        name = spec.names()[position]
        column = pl.Series(to_column(data[header[places[name]]]))
        rewritten[header[places[name]]] = _rewrite(
            column, spec.features[name], changed[:, position], new[:, position]
        )
    if isinstance(data, Mapping | np.ndarray):
        return {name: rewritten[name].to_list() if name in rewritten else data[name] for name in header}
    return _in_frame(data, rewritten)


def _in_frame(data: Any, rewritten: Mapping[Any, pl.Series]) -> Any:
    import narwhals.stable.v2 as nw

    frame, columns = nw.from_native(data, eager_only=True), []
    for name, values in rewritten.items():
        cells = values.to_list() if values.dtype == pl.String or values.has_nulls() else values.to_numpy()
        single = nw.Float32 if values.dtype == pl.Float32 else None  # or a list would widen it
        series, dtype = nw.new_series(name, cells, single, backend=frame.implementation), frame.schema[name]
        if isinstance(dtype, nw.Enum):
            keeps_type = set(values.drop_nulls().unique()) <= set(dtype.categories)
        else:
            keeps_type = dtype == nw.Categorical and values.dtype == pl.String
        columns.append(series.cast(dtype) if keeps_type else series)
    return (frame.with_columns(columns) if columns else frame.clone()).to_native()


def _in_array(data: Any, spec: Spec, changed: np.ndarray, new: np.ndarray) -> Any:
    features, array = (
        list(spec.features.values()),
        np.asarray(data, object if isinstance(data, list) else None),
    )
    if array.dtype.kind in "fiub":
        array = np.array(as_printed(array))
    else:
        numbers = not any(f.categorical for f in features) and all(
            isinstance(c, int | float) for c in array.flat
        )
        array = array.astype(float if numbers else object)
    for position in np.flatnonzero(changed.any(axis=0)):
        rows = changed[:, position]
        array[rows, position] = _decode(new[rows, position], features[position])
    return array


def _in_records(
    records: Sequence[Mapping[Any, Any]], spec: Spec, changed: np.ndarray, new: np.ndarray
) -> list[dict[Any, Any]]:
    rows, names, wanted = list(map(dict, records)), spec.names(), Columns.of(spec)
    for row, position in zip(*np.nonzero(changed), strict=True):
        name, keys = names[position], tuple(rows[row])
        key = keys[places_in(keys, wanted)[name]]
        cell = pl.Series(to_column([rows[row][key]]))
        rows[row][key] = _rewrite(cell, spec.features[name], np.ones(1, bool), new[row, [position]]).item()
    return rows


def _decode(codes: np.ndarray, feature: Feature) -> Any:
    levels = feature.levels
    return [np.nan if code != code else levels[int(code)] for code in codes] if levels else codes


def _rewrite(column: pl.Series, feature: Feature, changed: np.ndarray, new: np.ndarray) -> pl.Series:
    """Write new values into some cells of a column, in its own type where that loses nothing."""
    rows, cells = np.flatnonzero(changed), _decode(new[changed], feature)
    if feature.levels and (column.dtype == pl.String or any(isinstance(cell, str) for cell in cells)):
        texts = pl.Series([None if cell != cell else show(cell) for cell in cells], dtype=pl.String)
        return column.cast(pl.String).clone().scatter(rows, texts)
    if column.dtype == pl.String:
        words = {word.strip().lower() for word in column.drop_nulls().unique()}
        pair = next((pair for pair in _OPPOSITES if words & set(pair)), None)
        if pair and np.isin(cells, (0, 1)).all():
            return column.clone().scatter(rows, [pair[int(cell)] for cell in cells])
        column = plain_numbers(column)[0]
    values = np.array(_doubles(column))
    values[rows] = cells
    numbers = pl.Series(values, nan_to_null=column.has_nulls() or not column.dtype.is_float())
    narrowed = numbers.cast(column.dtype, strict=False)
    return narrowed if np.array_equal(_doubles(narrowed), values, equal_nan=True) else numbers


def _doubles(column: pl.Series) -> np.ndarray:
    return as_printed((column if column.dtype.is_float() else column.cast(pl.Float64)).to_numpy())
