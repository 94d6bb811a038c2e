"""Hand rows to a model of another library, in the types that it would get them in."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import polars as pl

from upstep.errors import ModelError
from upstep.files.columns import header_key
from upstep.models.imports.seen import Seen
from upstep.people.encode import People
from upstep.spec import Level, Spec, match_key

T = TypeVar("T")

OBJECTS = np.empty(0, object)  # stands for a column that must hold objects, whatever they are


class Rejected(ModelError):
    """The model raised an error on the rows that it was given."""


def ask(question: Callable[[Any], T], columns: Sequence[Any], names: Iterable[Any] | None) -> T:
    """Put rows to a model. Its warnings are about rows that the user did not write."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return question(as_input(columns, names))
        except (ValueError, TypeError) as error:
            raise Rejected(f"the model fails on rows like the reference's: {str(error)[:300]}") from None


def as_input(columns: Sequence[Any], names: Iterable[Any] | None) -> Any:
    """Join columns into a frame with these names or, without names, into an array.

    The library matters: scikit-learn keeps float32 from pandas, and widens it from polars. Only pandas can
    hold NaN among text.
    """
    if names is None:
        return np.column_stack([np.asarray(column) for column in columns])
    named = dict(zip(names, columns, strict=True))
    if any(map(_is_arrow, columns)):
        import pyarrow as pa

        return pa.table({name: own if _is_arrow(own) else list(own) for name, own in named.items()})
    from_polars = any(isinstance(column, pl.Series) for column in columns)
    if not from_polars or any(map(_holds_nan_object, columns)):
        with suppress(ImportError):
            return _pandas_frame(named)
    return pl.DataFrame([_polars_column(name, column) for name, column in named.items()])


def _pandas_frame(named: dict[Any, Any]) -> Any:
    import pandas as pd

    arrays = {name: own.array if hasattr(own, "iloc") else np.asarray(own) for name, own in named.items()}
    return pd.DataFrame({name: pd.Series(array, dtype=array.dtype) for name, array in arrays.items()})


def take(column: Any, rows: np.ndarray) -> Any:
    return column.gather(rows) if isinstance(column, pl.Series) else column.take(rows)


def as_column(cells: Sequence[Any], like: Any = None) -> Any:
    """Hold cells as objects, or as numbers: in the type of the column `like`, if it can hold them."""
    if like is OBJECTS or not all(isinstance(cell, int | float | np.number | np.bool_) for cell in cells):
        return np.fromiter(cells, object, len(cells))
    if like is None and all(isinstance(cell, np.integer) for cell in cells):
        return np.array(cells)  # as floats, long codes would merge
    return as_numbers(np.array(cells, float), like)


def as_numbers(values: np.ndarray, like: Any) -> Any:
    dtype = number_type(like)
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = values.astype(dtype)
    if dtype.kind != "f" and not (narrow == values).all():
        return values
    if isinstance(like, pl.Series):
        return pl.Series(narrow)
    return type(like)(narrow, dtype=like.dtype) if _is_nullable(like) else narrow


def number_type(column: Any) -> np.dtype:
    """Return the NumPy type in which a column holds numbers."""
    dtype = getattr(column.clear().to_numpy() if isinstance(column, pl.Series) else column, "dtype", None)
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return dtype if isinstance(dtype, np.dtype) and dtype.kind in "fiu" else np.dtype(float)


def precision(columns: Iterable[Any]) -> float:
    """Return the relative error of the coarsest floats among some columns."""
    return max(
        float(np.finfo(dtype if (dtype := number_type(own)).kind == "f" else float).eps) for own in columns
    )


def is_missing(value: Any) -> bool:
    return (
        value is None or type(value).__name__ == "NAType" or (not isinstance(value, str) and value != value)
    )


def as_level(value: Any, like: Any = None) -> Level:
    """Return a model's category as a spec holds it: a float as it prints in the type of the column `like`."""
    if (
        isinstance(value, float)
        and (dtype := number_type(like)).kind == "f"
        and float(dtype.type(value)) == value
    ):
        value = dtype.type(value)
    if isinstance(value, np.floating):
        return float(str(value))
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, Level) else str(value)


def feature_for(name: object, spec: Spec) -> str | None:
    """Return the feature that a model's input stands for. An exact spelling beats a loose one."""
    matches = (own for key in (str, header_key) for own in spec.features if key(own) == key(name))
    return next(matches, None)


class Rows:
    """Gives a model the reference rows."""

    def __init__(self, seen: Seen, single: bool = False) -> None:
        """`single` says that the model was fitted on float32, which a file of text cannot show."""
        self.own = {name: seen.column(name) for name in seen.spec.features}
        self.like = {
            name: np.empty(0, np.float32 if single or name in seen.single else float)
            if own is None
            else pl.Series(own)
            if _is_arrow(own)
            else own
            for name, own in self.own.items()
        }
        self.cells: dict[str, dict[str, Any]] = {name: {} for name in self.own}  # by a category's key
        self.blanks: dict[str, Any] = {}
        self.unknown: dict[str, Any] = {}  # a cell for any category that is not in `cells`

    def put(
        self,
        question: Callable[[Any], T],
        inputs: list[tuple[str | None, Any]],
        names: Iterable[Any] | None,
        spec: Spec,
        people: People,
    ) -> T:
        """Ask about some of the rows. Each input is a feature, or else a cell that the model ignores.

        The model gets the reference's own cells where it can take them. Those of a file, or of a frame
        that needed tidying, it gets as upstep read them.
        """

        def asked(column: Callable[[str], Any]) -> T:
            columns = [column(name) if name else as_column([cell] * len(people)) for name, cell in inputs]
            return ask(question, columns, names)

        if all(own is not None for own in self.own.values()):
            try:
                return asked(lambda name: take(self.own[name], people.row_numbers))
            except Rejected:
                pass
        return asked(lambda name: self._as_read(name, spec, people))

    def _as_read(self, name: str, spec: Spec, people: People) -> Any:
        values, levels = people.values[:, spec.names().index(name)], spec.features[name].levels
        blank = self.blanks.get(name, np.nan)
        if not levels:
            if isinstance(blank, float):
                return as_numbers(np.where(np.isnan(values), blank, values), self.like[name])
            return as_column(
                [blank if value != value else value for value in values.tolist()], self.like[name]
            )
        cells = [self.cells[name].get(match_key(level), self.unknown.get(name, level)) for level in levels]
        chosen = [blank if place != place else cells[int(place)] for place in values.tolist()]
        return as_column(chosen, OBJECTS if self.like[name] is OBJECTS else None)


def _is_arrow(column: Any) -> bool:
    return type(column).__module__.startswith("pyarrow")


def _is_nullable(column: Any) -> bool:
    return getattr(getattr(getattr(column, "dtype", None), "numpy_dtype", None), "kind", "O") in "fiu"


def _holds_nan_object(column: Any) -> bool:
    is_objects = isinstance(column, np.ndarray) and column.dtype == object
    return is_objects and any(cell is not None and is_missing(cell) for cell in column)


def _polars_column(name: str, column: Any) -> pl.Series:
    if isinstance(column, pl.Series) or column.dtype != object:
        return pl.Series(name, column)
    cells = [None if is_missing(cell) else cell for cell in column.tolist()]
    return pl.Series(name, cells, pl.String if all(cell is None for cell in cells) else None, strict=False)
