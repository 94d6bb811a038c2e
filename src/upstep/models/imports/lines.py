"""Read the lines of a table of coefficients or points, in the shapes that other libraries give it."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from upstep.errors import ModelError
from upstep.files.columns import Columns, header_key, listing
from upstep.files.part import Part
from upstep.people.frames import column_names, has_names
from upstep.people.partitions import open_table

_TERM = ("feature", "variable", "term", "name", "characteristic", "predictor")
_WEIGHT = ("points", "coefficient", "coef", "weight", "estimate", "beta", "score", "params")
_LABEL = ("value", "bin", "level", "category", "attribute", "range")
_COUNT = "count"


@dataclass(frozen=True)
class Line:
    term: str
    label: str  # a bin, a category or a group of them, as written
    weight: float
    rows: float = np.nan  # how many training rows it took, if the table says


def read_lines(source: Any) -> tuple[list[Line], bool]:
    """Return a table's lines, and whether their weights are points."""
    source = _as_table(source)
    names = tuple(map(str, column_names(source))) if has_names(source) else (*_TERM, *_WEIGHT, *_LABEL)
    parts: list[Part] = list(open_table(source, Columns(optional=names, everything=True)).each())
    header = list(parts[0].columns)
    found = {header_key(name): name for name in header}
    term, weight, label, count = (
        next((found[key] for key in keys if key in found), None)
        for keys in (_TERM, _WEIGHT, _LABEL, [_COUNT])
    )
    term = term or header[0]  # R and pandas leave the column of names unnamed
    saved_series = weight is None and len(header) == 2
    if saved_series:
        weight, label = header[1 - header.index(term)], None
    if weight is None:
        raise ModelError(
            f"the table needs a column named one of {listing(_WEIGHT)}. It has {listing(header)}."
        )

    lines: list[Line] = []
    for part in parts:
        terms, labels, weights = _text(part, term), _text(part, label), part.numbers(weight)[0]
        counts = part.numbers(count)[0] if count else np.full(part.rows, np.nan)
        for row in range(part.rows):
            if saved_series and not (lines or terms[row]):
                continue  # the header of a Series with no name is ",0"
            if not np.isfinite(weights[row]):
                cell = part.text(weight)[row]
                raise ModelError(f"row {part.first_row + row}, column {weight!r}: {cell!r} is not a number.")
            # A scorecard often names a feature only on its first line.
            name = terms[row] or (lines[-1].term if lines else "")
            lines.append(Line(name, labels[row], float(weights[row]), float(counts[row])))
    if not lines:
        raise ModelError("the table of coefficients or points has no lines.")
    return lines, header_key(weight) in ("points", "score")


def _as_table(source: Any) -> Any:
    """Turn what statsmodels, scorecardpy and optbinning return into one flat table."""
    if hasattr(source, "tables"):  # a summary of statsmodels
        frames = [table for table in source.tables if "Coef." in getattr(table, "columns", ())]
        if len(frames) != 1:
            raise ModelError("this summary has no exact table of coefficients. Pass the results' `params`.")
        source = frames[0]
    if isinstance(source, np.ndarray):
        raise ModelError(
            "an array does not name its weights. Pass it to `Policy.from_linear`, in spec order."
        )
    if isinstance(source, Mapping) and source:
        if all(hasattr(frame, "iloc") and frame.ndim == 2 for frame in source.values()):
            return pl.concat(map(_from_pandas, source.values()), how="diagonal_relaxed")
        if all(isinstance(weight, Real) for weight in source.values()):
            return pl.DataFrame({"term": list(map(str, source)), "coef": list(map(float, source.values()))})
    if hasattr(source, "iloc"):
        return _from_pandas(source.to_frame() if source.ndim == 1 else source)
    if hasattr(source, "predict") and not hasattr(source, "columns"):
        raise ModelError(
            f"{type(source).__name__} is a model, not a table. Pass the `params` of statsmodels' results, "
            "or a scikit-learn model to `Policy.from_sklearn`."
        )
    return source


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Bring names in from the index, and write out each cell that holds several categories in full."""
    index = frame.index
    frame = frame.reset_index(drop=index.dtype.kind in "iu" or any(name in frame for name in index.names))
    columns = {}
    for name, column in frame.items():
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
            columns[str(name)] = pl.Series(column.to_numpy(), nan_to_null=True)
        else:
            cells = [
                None if blank else _written(cell) for cell, blank in zip(column, column.isna(), strict=True)
            ]
            columns[str(name)] = pl.Series(cells, dtype=pl.String)
    return pl.DataFrame(columns)


def _written(cell: Any) -> str:
    if np.ndim(cell) == 0:
        return str(cell)
    return f"[{' '.join(repr(str(member)) for member in cell)}]"


def _text(part: Part, name: str | None) -> list[str]:
    cells = part.text(name).cast(pl.String).fill_null("") if name else [""] * part.rows
    return [cell.strip().removeprefix("'") for cell in cells]  # upstep guards a cell like a formula so
