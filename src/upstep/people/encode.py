"""Turn a part's cells into the arrays that everything else works on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from upstep.errors import DataError
from upstep.files.cells import MISSING_WORDS, to_numbers
from upstep.files.part import Part, naming
from upstep.people.labels import is_favorable, label_key
from upstep.spec import Feature, Spec, match_key, show

# Labels, weights and groups may come beside a table in place of in it; parts hold them under these names.
LABEL, WEIGHT = "\0label", "\0weight"
MAX_GROUP_LEVELS = 200
LARGEST_VALUE = 1e100  # past this, squares and sums overflow
_UNREADABLE = -1.0


@dataclass(frozen=True)
class People:
    """Consecutive rows, encoded.

    `values` has a column a feature, in spec order: a number, a position among the feature's levels,
    or NaN where the value is missing.
    """

    values: np.ndarray
    first_row: int = 0
    favorable: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))
    label_keys: frozenset[str] = frozenset()
    groups: dict[str, pl.Series] = field(default_factory=dict)
    ids: pl.Series | None = None

    def __len__(self) -> int:
        return len(self.values)


def encode(part: Part, spec: Spec, labelled: bool = False) -> People:
    """Encode a part, or raise an error that lists the cells that cannot be."""
    faults = _Faults(part)
    values = _encode_features(part, spec, faults)
    ids = part.series(spec.id) if spec.id and spec.id in part.columns else None
    if ids is not None and ids.dtype == pl.String:
        ids = ids.str.strip_chars()
    if not labelled:
        faults.raise_any()
        return People(values, part.first_row, ids=ids)

    label = LABEL if LABEL in part.columns else str(spec.label)
    distinct, verdicts = _map_distinct(part, label, lambda cell: is_favorable(cell, spec.favorable))
    faults.add(label, np.isnan(verdicts), f"is not a label that can be set against {spec.favorable!r}")
    weight = WEIGHT if WEIGHT in part.columns else spec.weight
    weights = np.ones(part.rows)
    if weight is not None and weight in part.columns:
        weights = _numbers(part, weight, faults)
        faults.add(weight, ~((weights >= 0) & (weights < LARGEST_VALUE)), "is not a weight of zero or more")
    faults.raise_any()
    keys = frozenset(label_key(cell) for cell in distinct[:1000])
    groups = {name: _group_names(part, name) for name in spec.groups if name in part.columns}
    return People(values, part.first_row, verdicts == 1, weights, keys, groups, ids)


def level_finder(feature: Feature) -> Callable[[object], float]:
    """Return a function from a cell to its position among the levels: NaN if missing, -1 if unknown."""
    loose = {label_key(level): position for position, level in enumerate(feature.levels)}
    exact = {match_key(level): position for position, level in enumerate(feature.levels)}

    def find(cell: object) -> float:
        key = match_key(cell)
        if cell is not None and key in exact:
            return exact[key]
        if cell is None or key in MISSING_WORDS:
            return np.nan
        # An apostrophe is what keeps "-none" from being a formula in the files that upstep writes.
        return exact.get(
            key.removeprefix("'"),
            loose.get(label_key(cell), _UNREADABLE) if len(loose) <= 2 or "," in key else _UNREADABLE,
        )

    return find


def _encode_features(part: Part, spec: Spec, faults: "_Faults") -> np.ndarray:
    features = spec.features
    as_given = part.matrix is not None and not any(feature.categorical for feature in features.values())
    if part.matrix is not None and as_given:
        values = part.matrix.astype(float, copy=False)
    else:
        values = np.empty((part.rows, len(features)), order="F")
        for position, (name, feature) in enumerate(features.items()):
            if feature.categorical:
                values[:, position] = _map_distinct(part, name, level_finder(feature))[1]
                faults.add(name, values[:, position] == _UNREADABLE, "is not one of its known categories")
            else:
                values[:, position] = _numbers(part, name, faults)
    if part.rows and not -LARGEST_VALUE < values.min() <= values.max() < LARGEST_VALUE:
        for column, (name, feature) in zip(values.T, features.items(), strict=True):
            faults.add(name, np.abs(column) >= LARGEST_VALUE, "is infinity, or too large to score")
            if feature.missing is False:
                faults.add(name, np.isnan(column), "is missing (NaN), and the rule has no weight for that")
    return values


def _numbers(part: Part, name: str, faults: "_Faults") -> np.ndarray:
    column = part.columns[name]
    if isinstance(column, np.ndarray):
        return column.astype(float, copy=False)
    if column.dtype == pl.String:
        column, unreadable = to_numbers(column, part.notation.decimal, name in part.notation.fractions)
        faults.add(name, unreadable.to_numpy(), "is not a number")
        column = column.set(unreadable, 0) if unreadable.any() else column
    return column.cast(pl.Float64).to_numpy()


def _map_distinct(
    part: Part, name: str, convert: Callable[[Any], float | None]
) -> tuple[list[Any], np.ndarray]:
    """Convert each distinct cell once. Return those cells, and a number a row (NaN for None)."""
    column = part.series(name)
    distinct = column.unique()
    cells = distinct.to_list()
    numbers = pl.Series(np.array([convert(cell) for cell in cells], dtype=float))
    if not cells:
        return cells, np.empty(0)
    return cells, column.replace_strict(distinct, numbers, return_dtype=pl.Float64).to_numpy()


def _group_names(part: Part, name: str) -> pl.Series:
    column = part.series(name)
    distinct = column.unique()
    if len(distinct) > MAX_GROUP_LEVELS:
        with naming(part.source):
            raise DataError(f"the group {name!r} has over {MAX_GROUP_LEVELS} values. Band it first.")
    names = ["missing" if match_key(cell) in MISSING_WORDS else show(cell).strip() for cell in distinct]
    return column.replace_strict(distinct, pl.Series(names, dtype=pl.String), return_dtype=pl.String)


class _Faults:
    """Collects bad cells, so that one error can name several."""

    SHOWN = 10

    def __init__(self, part: Part) -> None:
        self.part = part
        self.count = 0
        self.found: list[tuple[int, str, str]] = []

    def add(self, name: str, bad: np.ndarray, why: str) -> None:
        rows = np.flatnonzero(bad)
        self.count += len(rows)
        self.found += [(int(row), name, why) for row in rows[: self.SHOWN]]

    def raise_any(self) -> None:
        if not self.count:
            return
        lines = []
        for row, name, why in sorted(self.found)[: self.SHOWN]:
            cell = self.part.series(name)[row]
            shown = "the cell" if cell is None or cell == "" else repr(str(cell)[:60])
            lines.append(f"row {self.part.first_row + row}, column {name.lstrip(chr(0))!r}: {shown} {why}")
        if self.count > len(lines):
            lines.append(f"and at least {self.count - len(lines):,} more")
        with naming(self.part.source):
            raise DataError(
                "\n".join(lines) + "\nRows count from 0, below the header. Mend these cells or the spec."
            )
