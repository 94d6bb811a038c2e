"""Turn a part's typed columns into arrays. What becomes of a row depends on that row and the spec alone."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from upstep.errors import DataError
from upstep.files.cells import MISSING_WORDS, UNSAVED_FORMULA, YES_NO, is_spreadsheet_error, to_words
from upstep.files.part import Part, naming
from upstep.forks import check_threads
from upstep.people.hashing import hash_rows
from upstep.people.knockouts import meets
from upstep.people.labels import doubt_of_labels, is_favorable, label_key, loose_key
from upstep.people.referrals import (
    IMPOSSIBLE,
    KNOCKED_OUT,
    NO_PROBLEMS,
    UNREADABLE,
    Faults,
    Problems,
    Referrals,
)
from upstep.spec import Feature, Spec, match_key, show
from upstep.spec.decimals import as_printed

# Labels, weights and groups may come beside a table in place of in it; parts hold them under these names.
LABEL, WEIGHT = "\0label", "\0weight"
MAX_GROUP_LEVELS = 200
LARGEST_VALUE = 1e100  # past this, squares and sums overflow
UNSEEN, FAILED_FORMULA = -1, -2  # in place of a category's position

# What is wrong with a cell. The SQL export says the same.
NO_WEIGHT_FOR_MISSING = "it is missing (NaN), and the rule has no weight for that"
TOO_LARGE = "it is infinity, or too large to score"
NO_NUMBER = "is not a number"
NO_CATEGORY = "is not one of its known categories"
BAD_FORMULA = "is a formula that failed"
UNTRAINED = "is a code that no training row had, so the rule has no weight for it"


@dataclass(frozen=True)
class People:
    """Rows, encoded.

    `values` has a column a feature, in spec order: a number, a position among the feature's levels,
    or NaN where the value is missing. A referred row is all zeros, until `admitted` takes it out.
    """

    values: np.ndarray
    first_row: int = 0
    favorable: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))
    label_keys: frozenset[str] = frozenset()
    groups: dict[str, pl.Series] = field(default_factory=dict)
    ids: pl.Series | None = None
    problems: Problems = NO_PROBLEMS
    referrals: Referrals = field(default_factory=Referrals)
    places: np.ndarray | None = None  # where each row stood in its part, once some are taken out
    # Of rows that need no labels: 1 if favorable, 0 if not, and NaN if that is not known.
    outcomes: np.ndarray = field(default_factory=lambda: np.empty(0))
    referred_hash: int = 0  # of the referred rows as they were read, if they have labels

    def __len__(self) -> int:
        return len(self.values)

    @property
    def row_numbers(self) -> np.ndarray:
        return self.first_row + (np.arange(len(self)) if self.places is None else self.places)


def take(people: People, rows: np.ndarray | slice) -> People:
    """Select rows by position. Values that lie by column are gathered by column, which is much quicker."""
    values = people.values
    if values.flags.f_contiguous and isinstance(rows, np.ndarray) and rows.dtype != bool:
        values = values.T.take(rows, axis=1).T
    else:
        values = values[rows]
    return People(
        values,
        people.first_row,
        people.favorable[rows] if len(people.favorable) else people.favorable,
        people.weights[rows] if len(people.weights) else people.weights,
        people.label_keys,
        {name: column[rows] for name, column in people.groups.items()},
        None if people.ids is None else people.ids[rows],
        outcomes=people.outcomes[rows] if len(people.outcomes) else people.outcomes,
    )


def admitted(people: People) -> People:
    """Take out the referred rows, and keep the account of them."""
    if not len(people.problems.rows):
        return people
    kept = np.delete(np.arange(len(people)), people.problems.rows)
    return replace(
        take(people, kept), referrals=people.referrals, places=kept, referred_hash=people.referred_hash
    )


def hash_of(spec: Spec, people: People) -> int:
    """Hash admitted rows with those that were taken out, so that it does not matter which are referred."""
    return hash_rows(spec, people.values, people.favorable, people.weights) + people.referred_hash


class Encoder:
    """Encodes parts by one spec, and refers each row that cannot or may not be scored."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._levels = {name: LevelFinder(f) for name, f in spec.features.items() if f.categorical}
        ranges = [f.valid or (0 if f.categorical else -np.inf, np.inf) for f in spec.features.values()]
        self._lows, self._highs = np.clip(ranges, -LARGEST_VALUE, LARGEST_VALUE).T
        self._all_trained = np.array([not feature.untrained for feature in spec.features.values()])
        self._amounts = {name for name, feature in spec.features.items() if not takes_words(feature)}
        self._knockouts = spec.knockouts()

    def __call__(
        self, part: Part, labelled: bool = False, weighted: bool = False, faults: Faults | None = None
    ) -> People:
        """Encode every row. `faults` holds any that the caller has found in other columns."""
        spec, faults = self.spec, faults or Faults(part.rows, part.first_row, part.source)
        values = self.read(part, faults)
        favorable = self._favorable(part, faults) if labelled else np.empty(0, bool)
        weights = self._weights(part, faults) if labelled or weighted else np.empty(0)
        problems, referrals = faults.conclude()
        referred_hash = 0
        if len(problems.rows):
            if labelled:
                referred_hash = hash_rows(spec, *(own[problems.rows] for own in (values, favorable, weights)))
            values = values.copy(order="K")
            values[problems.rows] = 0
        ids = part.text(spec.id) if spec.id and spec.id in part.columns else None
        if ids is not None and ids.dtype == pl.String:
            ids = ids.str.strip_chars()
        people = People(
            values, part.first_row, favorable, weights, ids=ids, problems=problems, referrals=referrals
        )
        if not labelled:
            return replace(people, outcomes=self._sure_outcomes(part)) if weighted else people
        labels = part.text(self._label(part))
        if len(problems.rows):
            labels = labels.filter(problems.column(part.rows).is_null())
        return replace(
            people,
            referred_hash=referred_hash,
            label_keys=_label_keys(labels),
            groups={name: _group_names(part, name) for name in spec.groups if name in part.columns},
        )

    def read(self, part: Part, faults: Faults) -> np.ndarray:
        """Return the features' values as they were read, and note each fault and knock-out."""
        spec = self.spec
        if part.broken is not None:
            faults.add(
                UNREADABLE, None, part.broken.is_not_null().arg_true().to_numpy(), part.broken.drop_nulls()
            )
        values = self._values(part, faults)
        if self._knockouts and part.rows:
            columns = dict(zip(spec.features, values.T, strict=True))
            for knockout, condition in zip(spec.refer, self._knockouts, strict=True):
                with np.errstate(invalid="ignore", over="ignore"):
                    rows = np.flatnonzero(meets(condition, spec.features, columns))
                faults.add(KNOCKED_OUT, None, rows, knockout.reason)
        return values

    def admit(self, part: Part, labelled: bool = False, weighted: bool = False) -> People:
        """Encode the rows that are not referred."""
        return admitted(self(part, labelled, weighted))

    def outcomes(self, part: Part) -> tuple[np.ndarray, frozenset[str]]:
        """Read labels that may be blank or absent, as in `People.outcomes`. Return the distinct ones too."""
        label, favorable = self._label(part), self.spec.favorable
        if favorable is None or label not in part.columns:
            return np.full(part.rows, np.nan), frozenset()
        outcomes = _map_distinct(part, label, lambda cell: is_favorable(cell, favorable))
        return outcomes, _label_keys(part.text(label).filter(~np.isnan(outcomes)))

    def _sure_outcomes(self, part: Part) -> np.ndarray:
        outcomes, keys = self.outcomes(part)
        return outcomes if doubt_of_labels(self.spec, keys) is None else np.full(part.rows, np.nan)

    def _values(self, part: Part, faults: Faults) -> np.ndarray:
        features = self.spec.features
        if part.matrix is not None and not self._levels:
            values = as_printed(part.matrix)
        else:
            values = np.empty((part.rows, len(features)), order="F")
            for position, name in enumerate(features):
                levels = self._levels.get(name)
                values[:, position] = (
                    _map_distinct(part, name, levels)
                    if levels
                    else _numbers(part, name, faults, name in self._amounts)
                )
        if part.rows:
            lows, highs = _ends(values)
            inside = (lows >= self._lows) & (highs <= self._highs) & self._all_trained
            for position in () if inside.all() else np.flatnonzero(~inside).tolist():
                _check_column(part, *self._items[position], values[:, position], faults)
        return values

    @cached_property
    def _items(self) -> list[tuple[str, Feature]]:
        return list(self.spec.features.items())

    def _label(self, part: Part) -> str:
        return LABEL if LABEL in part.columns else str(self.spec.label)

    def _favorable(self, part: Part, faults: Faults) -> np.ndarray:
        spec, label = self.spec, self._label(part)
        verdicts = _map_distinct(part, label, lambda cell: is_favorable(cell, spec.favorable))
        why = f"is not a label that can be set against {spec.favorable!r}"
        _add(faults, IMPOSSIBLE, part, label, np.isnan(verdicts), why)
        return verdicts == 1

    def _weights(self, part: Part, faults: Faults) -> np.ndarray:
        weight = WEIGHT if WEIGHT in part.columns else self.spec.weight
        if weight is None or weight not in part.columns:
            return np.ones(part.rows)
        weights = _numbers(part, weight, faults)
        _add(faults, IMPOSSIBLE, part, weight, ~are_weights(weights), "is not a weight of zero or more")
        return weights


class LevelFinder:
    """Finds a cell's position among a feature's levels, or NaN if it is missing."""

    def __init__(self, feature: Feature) -> None:
        self.exact = {match_key(level): position for position, level in enumerate(feature.levels)}
        self.loose = {loose_key(level): position for position, level in enumerate(feature.levels)}
        self.other = UNSEEN if feature.other is None else feature.position(feature.other)
        self.yes_no = self.loose.keys() - {loose_key(feature.other)} <= {"0", "1"}

    def __call__(self, cell: object) -> float:
        key = match_key(cell)
        if cell is not None and key in self.exact:
            return self.exact[key]
        if cell is None or key in MISSING_WORDS:
            return np.nan
        if is_spreadsheet_error(key):
            return FAILED_FORMULA
        # An apostrophe is what keeps "-none" from being a formula in the files that upstep writes.
        if key.removeprefix("'") in self.exact:
            return self.exact[key.removeprefix("'")]
        is_loose = self.yes_no or key not in YES_NO
        return self.loose.get(loose_key(cell), self.other) if is_loose else self.other


def are_weights(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values < LARGEST_VALUE)


def takes_words(feature: Feature) -> bool:
    """Whether yes, no, true and false stand for 1 and 0. Among amounts, a stray "n" or FALSE is no zero."""
    return feature.max is None or feature.max <= 1


def _label_keys(labels: pl.Series) -> frozenset[str]:
    return frozenset(map(label_key, labels.unique().head(1000)))


def _ends(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's least and greatest value, or NaN if it has a missing one."""
    if len(values) == 1:
        return values[0], values[0]
    if values.flags.c_contiguous and (folded := len(values) // 64 * 64):
        # NumPy is slow down the columns of short rows, so lay 64 of them side by side.
        wide, width = values[:folded].reshape(folded // 64, -1), values.shape[1]
        values = np.vstack(
            [*(own(axis=0).reshape(-1, width) for own in (wide.min, wide.max)), values[folded:]]
        )
    return values.min(axis=0), values.max(axis=0)


def _check_column(part: Part, name: str, feature: Feature, values: np.ndarray, faults: Faults) -> None:
    if feature.missing is False:
        rows = np.flatnonzero(np.isnan(values))
        faults.add(IMPOSSIBLE, name, rows, NO_WEIGHT_FOR_MISSING)
    if feature.categorical:
        _add(faults, UNREADABLE, part, name, values == FAILED_FORMULA, BAD_FORMULA)
        _add(faults, IMPOSSIBLE, part, name, values == UNSEEN, NO_CATEGORY)
        return
    huge = np.abs(values) > LARGEST_VALUE
    faults.add(IMPOSSIBLE, name, np.flatnonzero(huge), TOO_LARGE)
    if feature.untrained:
        rows = np.flatnonzero(np.isin(values, feature.untrained))
        faults.add(IMPOSSIBLE, name, rows, "'" + _written(pl.Series(values[rows])) + f"' {UNTRAINED}")
    if feature.valid:
        low, high = feature.valid
        rows = np.flatnonzero(((values < low) | (values > high)) & ~huge)
        rows = rows[~np.isin(values[rows], feature.codes)]
        if len(rows):
            faults.add(IMPOSSIBLE, name, rows, _written(pl.Series(values[rows])) + f" {outside(low, high)}")


def outside(low: float, high: float) -> str:
    return f"is outside the valid range, {show(low)} to {show(high)}"


def _add(faults: Faults, kind: int, part: Part, name: str, bad: np.ndarray, why: str) -> None:
    """Note the flagged cells, quoting each."""
    if len(rows := np.flatnonzero(bad)):
        check_threads()
        cells = _written(part.text(name).gather(rows)).str.strip_chars().str.slice(0, 60).replace("", None)
        said = ("'" + cells + "'").fill_null("a blank") + f" {why}"
        unsaved = "it is a formula with no saved value; open the workbook in a spreadsheet, and save it again"
        faults.add(kind, name.lstrip("\0"), rows, said.set(cells.eq_missing(UNSAVED_FORMULA), unsaved))


def _written(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def _numbers(part: Part, name: str, faults: Faults, amounts: bool = False) -> np.ndarray:
    values, unreadable = part.numbers(name)
    if amounts and (cells := part.words(name)) is not None:
        flags = np.flatnonzero((values == 0) | (values == 1))
        if len(stray := flags[_are_words(cells.gather(flags))]):
            unreadable = np.zeros(part.rows, bool) if unreadable is None else unreadable.copy()
            unreadable[stray] = True
    if unreadable is not None:
        _add(faults, UNREADABLE, part, name, unreadable, NO_NUMBER)
    return values


def _are_words(cells: pl.Series) -> np.ndarray:
    distinct = cells.unique()
    return cells.is_in(distinct.filter(to_words(distinct).is_in(list(YES_NO))).to_list()).to_numpy()


def _map_distinct(part: Part, name: str, convert: Callable[[Any], float | None]) -> np.ndarray:
    """Convert each distinct cell once, and return a number a row (NaN for None)."""
    column = part.text(name)
    if len(column) <= 16:
        return np.array([convert(cell) for cell in column.to_list()], dtype=float)
    check_threads()
    distinct = column.unique()
    numbers = np.array([convert(cell) for cell in distinct.to_list()], dtype=float)
    if len(distinct) == 2:  # as labels are, for which a comparison is several times as quick
        return numbers.take(column.ne_missing(distinct.head(1)).to_numpy())
    return column.replace_strict(distinct, pl.Series(numbers), return_dtype=pl.Float64).to_numpy()


def _group_names(part: Part, name: str) -> pl.Series:
    column = part.text(name)
    distinct = column.unique()
    if len(distinct) > MAX_GROUP_LEVELS:
        with naming(part.source):
            raise DataError(f"the group {name!r} has over {MAX_GROUP_LEVELS} values. Band it first.")
    names = ["missing" if match_key(cell) in MISSING_WORDS else show(cell).strip() for cell in distinct]
    return column.replace_strict(distinct, pl.Series(names, dtype=pl.String), return_dtype=pl.String)
