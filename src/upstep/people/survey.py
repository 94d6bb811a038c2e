"""Learn from a table what its spec leaves open: categories, labels, and the spread of each column."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from upstep.errors import DataError
from upstep.files.cells import MISSING_WORDS, count_numbers, is_spreadsheet_error
from upstep.files.part import Part
from upstep.people.encode import LABEL, People
from upstep.people.labels import label_key
from upstep.people.partitions import Partitions
from upstep.people.tails import Tally
from upstep.spec import ColumnSummary, Level, Spec, match_key, show
from upstep.spec.decimals import as_printed
from upstep.spec.limits import MAX_LEVELS
from upstep.spec.privacy import FEWEST_ROWS, OTHER


def discover(table: Partitions[Part], spec: Spec, features: bool = True, pool: bool = False) -> Spec:
    """Return the spec with the categories that the table shows, and a favorable label if it names none.

    With `pool`, rare categories become one, which also takes in any that are yet to be seen.
    """
    names = [name for name, feature in spec.features.items() if features and feature.may_have_levels]
    if spec.favorable is None:
        names += [LABEL, *filter(None, [spec.label])]
    stated = {name for name in names if name not in spec.features or spec.features[name].categorical}
    if not names:
        return spec
    seen: dict[str, _Cells] = {}
    for found in table.map(partial(_count_cells, names, stated)):
        for name, cells in found.items():
            seen[name] = seen[name] + cells if name in seen else cells

    changes = {}
    for name, cells in seen.items():
        if name in spec.features and (name in stated or cells.words > cells.numbers):
            changes[name] = category_keys(name, cells.spellings, spec.mentions(name) if pool else None)
    if any(name not in stated for name in changes) and any(seen[name].partial for name in changes):
        # Some parts looked like numbers, so their cells were not kept.
        return discover(
            table, spec.replace_features({name: {"categories": "auto"} for name in changes}), pool=pool
        )
    labels = seen.get(LABEL) or seen.get(spec.label or LABEL)
    if labels and labels.spellings:
        spec = spec.replace(favorable=max(choose_levels("the label", labels.spellings), key=_label_order))
    return spec.replace_features(changes) if changes else spec


def category_keys(name: str, spellings: Counter[str], named: Collection[str] | None) -> dict[str, Any]:
    """Return a feature's `categories`. Given those that the user has named, pool any other rare one."""
    levels, rows = choose_levels(name, spellings), Counter[str]()
    for text, count in spellings.items():
        rows[match_key(text)] += count
    keys = map(match_key, levels)
    common = [
        own
        for own, key in zip(levels, keys, strict=True)
        if named is None or key in named or rows[key] >= FEWEST_ROWS
    ]
    if len(common) == len(levels):
        return {"categories": levels}
    return {"categories": [*(own for own in common if match_key(own) != OTHER), OTHER], "other": OTHER}


def choose_levels(name: str, spellings: Counter[str]) -> list[Level]:
    """List a column's categories, each in its commonest spelling."""
    levels = as_levels(sorted(spellings, key=lambda text: (-spellings[text], text)))
    if not 0 < len(levels) <= MAX_LEVELS:
        problem = f"over the limit of {MAX_LEVELS:,} categories" if levels else "no values"
        raise DataError(f"column {name!r} has {problem}. Leave it out of the spec, or group its values.")
    return levels


def as_levels(texts: Iterable[str]) -> list[Level]:
    """List the categories that some cells name, each in its first spelling: numbers in order, then words."""
    chosen: dict[str, Level] = {}
    for text in texts:
        key = match_key(text)
        if key not in MISSING_WORDS and not is_spreadsheet_error(key):
            chosen.setdefault(key, int(key) if re.fullmatch(r"0|-?[1-9]\d{0,14}", key) else text.strip())
    return sorted(
        chosen.values(),
        key=lambda level: (isinstance(level, str), match_key(level) if isinstance(level, str) else level),
    )


def _label_order(level: Level) -> tuple[float, str]:
    try:
        return float(label_key(level)), ""
    except ValueError:
        return np.inf, str(level)


@dataclass(frozen=True)
class _Cells:
    numbers: int
    words: int
    spellings: Counter[str]
    partial: bool = False

    def __add__(self, other: "_Cells") -> "_Cells":
        spellings = Counter(dict((self.spellings + other.spellings).most_common(10 * MAX_LEVELS)))
        return _Cells(
            self.numbers + other.numbers, self.words + other.words, spellings, self.partial or other.partial
        )


def _count_cells(names: list[str], stated: set[str], part: Part) -> dict[str, _Cells]:
    found = {}
    for name in filter(part.columns.__contains__, names):
        column = part.columns[name]
        if name not in stated and not isinstance(column, pl.Series):
            found[name] = _Cells(part.rows, 0, Counter(), partial=True)
            continue
        cells = part.text(name).drop_nulls().alias("cell")
        numbers, words = count_numbers(cells) if cells.dtype == pl.String else (len(cells), 0)
        spellings: Counter[str] = Counter()
        if keep := name in stated or words > numbers:
            counts = cells.value_counts(sort=True).head(10 * MAX_LEVELS)
            spellings.update({show(cell): count for cell, count in counts.iter_rows()})
        found[name] = _Cells(numbers, words, spellings, partial=not keep)
    return found


@dataclass(frozen=True)
class Moments:
    """Weighted sums over the ordinary values of each feature. Those of two parts add up."""

    weight: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # about the mean
    low: np.ndarray
    high: np.ndarray
    rows_at_low: np.ndarray
    rows_at_high: np.ndarray
    whole: np.ndarray
    has_missing: np.ndarray

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share = np.divide(other.weight, weight, out=np.zeros_like(weight), where=weight > 0)
        gap = other.mean - self.mean
        return Moments(
            weight,
            self.mean + share * gap,
            self.squares + other.squares + self.weight * share * gap**2,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.rows_at_low * (self.low <= other.low) + other.rows_at_low * (other.low <= self.low),
            self.rows_at_high * (self.high >= other.high) + other.rows_at_high * (other.high >= self.high),
            self.whole & other.whole,
            self.has_missing | other.has_missing,
        )

    def deviations(self) -> np.ndarray:
        varies = (self.high > self.low) & ~_only_rounding(self.low, self.high, self.whole)
        return np.sqrt(np.divide(self.squares, self.weight, out=np.zeros(len(varies)), where=varies))

    def summaries(self) -> list[ColumnSummary]:
        """Summarise each column, outliers and all."""
        seen = self.weight > 0
        low, high = np.where(seen, self.low, 0), np.where(seen, self.high, 0)
        columns: list[Any] = [self.mean, self.deviations(), low, high]
        columns += [self.rows_at_low, self.rows_at_high, self.whole, self.has_missing]
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [ColumnSummary(*row, farthest=row[2:4]) for row in rows]  # type: ignore[misc]


def _only_rounding(low: np.ndarray, high: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Flag the ranges that arithmetic leaves of a constant, such as shares that sum to 1."""
    ends = np.nan_to_num([low, high], posinf=0, neginf=0)
    size, width = np.abs(ends).max(axis=0), ends[1] - ends[0]
    with np.errstate(over="ignore"):
        narrow = ends.astype(np.float32)
    single = ((narrow == ends) | (as_printed(narrow.ravel()).reshape(ends.shape) == ends)).all(axis=0)
    # What is left of a zero has no size to go by, but it is tiny, and only its first few bits are set.
    residue = (size < 1e-6) & (np.frexp(ends)[0] * 256 % 1 == 0).all(axis=0)
    # Shares and percentages are often rounded, or stored in single precision, before they are summed.
    slack = np.select([size < 101, single], [1e-5, 2.0**-21], 2.0**-46)
    return ~whole & (residue | (width <= size * slack))


def measure(spec: Spec, people: People) -> Moments:
    """Summarise one part."""
    size = max(1, 2**17 // len(spec.features))  # blocks that stay in the cache
    weights = people.weights if len(people.weights) else np.ones(len(people))
    blocks = (slice(start, start + size) for start in range(0, max(len(people), 1), size))
    codes = {j: f.special for j, f in enumerate(spec.features.values()) if f.special and not f.categorical}
    return reduce(Moments.__add__, (_measure(people.values[rows], weights[rows], codes) for rows in blocks))


def measure_column(values: np.ndarray, weights: np.ndarray) -> ColumnSummary:
    """Summarise a column's ordinary values, outliers and all."""
    return _measure(values[:, None], weights, {}).summaries()[0]


def summarise_values(
    values: np.ndarray, people: np.ndarray | None = None, table: ColumnSummary | None = None
) -> ColumnSummary:
    """Summarise a column's ordinary values without its outliers.

    `people` is how many each stands for. If the values are a sample, `table` summarises all rows.
    """
    weights = np.ones(len(values)) if people is None else people
    summary = table or measure_column(values, weights)
    if not (summary.deviation and len(values)):
        return summary
    tally = Tally.of(values, people).reaching(summary.low, summary.high)
    low, high = tally.end(-1), tally.end(1)
    if (low, high) != (summary.low, summary.high):
        kept = (low <= values) & (values <= high)
        inside = measure_column(values[kept], weights[kept])
        farthest = tally.farthest(-1), tally.farthest(1)
        summary = replace(inside, has_missing=summary.has_missing, farthest=farthest)
    return replace(summary, tails=(tally.tail(-1, low), tally.tail(1, high)))


def _measure(values: np.ndarray, weights: np.ndarray, codes: dict[int, Any]) -> Moments:
    if not weights.all():
        values, weights = values[weights > 0], weights[weights > 0]
    absent = np.isnan(values)
    has_missing = absent.any(axis=0)
    for position, special in codes.items():
        absent[:, position] |= np.isin(values[:, position], special)
    gaps = bool(codes) or has_missing.any()
    ordinary = np.where(absent, np.nan, values) if gaps else values
    filled = np.where(absent, 0, values) if gaps else values
    weight = weights @ ~absent if gaps else np.full(values.shape[1], weights.sum())
    mean = np.divide(weights @ filled, weight, out=np.zeros_like(weight), where=weight > 0)
    centred = np.where(absent, 0, filled - mean) if gaps else filled - mean
    low, high = (
        np.fmin.reduce(ordinary, axis=0, initial=np.inf),
        np.fmax.reduce(ordinary, axis=0, initial=-np.inf),
    )
    return Moments(
        weight,
        mean,
        weights @ np.square(centred, out=centred),
        low,
        high,
        (ordinary == low).sum(axis=0, dtype=np.int32).astype(int),
        (ordinary == high).sum(axis=0, dtype=np.int32).astype(int),
        (filled == np.rint(filled)).all(axis=0),
        has_missing,
    )
