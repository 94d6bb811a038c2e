"""Settle how a file writes its numbers, once, on the evidence of all its cells."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from upstep.errors import DataError
from upstep.files.cells import to_words, without_signs
from upstep.files.options import ReadOptions
from upstep.spec import Feature

_OTHER = {".": ",", ",": "."}
CLEAR_LEAD = 2  # in votes, so that one odd cell never decides how others are read


@dataclass(frozen=True)
class Notation:
    decimal: str = "."
    fractions: frozenset[str] = frozenset()  # the columns in which 35% is 0.35


@dataclass(frozen=True)
class Evidence:
    """Counts of cells, by their shape and their column. Those of two runs of rows add up.

    For each mark there are the shapes "proves" (it is the decimal mark, as in 38.5 or 1,200,000), "doubtful"
    (1.234), and among the doubtful "padded" (1.230) and "uneven" (all but 1.000). The rest are "whole",
    "percent", "percent above" (the feature's max) and "stored percent" (in a workbook).
    """

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    doubtful: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # by mark: a column and a cell

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.counts + other.counts, {**other.doubtful, **self.doubtful})

    def columns(self, shape: str) -> dict[str, int]:
        return {name: count for (own, name), count in self.counts.items() if own == shape}

    def total(self, shape: str) -> int:
        return sum(self.columns(shape).values())


def gather(
    text: Mapping[str, pl.Series], percentages: Mapping[str, pl.Series], features: Mapping[str, Feature]
) -> Evidence:
    """Count the shapes in some columns of typed numbers, and in a workbook's percentages (35 for 35%)."""
    evidence = Evidence()
    for name, sizes in percentages.items():
        sizes, largest = sizes.abs().drop_nulls(), largest_size(features.get(name)) or 0
        counts = {
            "stored percent": len(sizes),
            "percent": (sizes > 0).sum(),
            "percent above": (sizes > largest).sum(),
        }
        evidence += Evidence(Counter({(shape, name): int(count) for shape, count in counts.items()}))
    if not text:
        return evidence
    names = list(text)
    columns = pl.Series(np.repeat(np.arange(len(names)), [len(own) for own in text.values()]))
    cells = pl.DataFrame({"column": columns, "cell": pl.concat(text.values())}).drop_nulls()
    cells = cells.group_by("column", "cell", maintain_order=True).len()
    words = to_words(cells["cell"])
    digits = without_signs(words)
    limits = pl.Series([largest_size(features.get(name)) for name in names], dtype=pl.Float64)
    sizes = (
        digits.str.replace(",", ".").cast(pl.Float64, strict=False).abs().set(~words.str.contains("%"), None)
    )
    shapes = {
        "whole": digits.str.contains(r"^-?\d+$"),
        "percent": sizes > 0,
        "percent above": sizes > limits.gather(cells["column"]),
    }
    examples = {}
    for mark, other in _OTHER.items():
        doubtful = digits.str.contains(rf"^-?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
        fraction = rf"^-?[\d '{other}]*[{mark}]\d+(?:e[+-]?\d+)?$"
        millions = rf"^-?[1-9]\d{{0,2}}(?:[{other}]\d{{2,3}})+[{other}]\d{{3}}$"
        shapes |= {
            f"proves {mark}": digits.str.contains(f"{fraction}|{millions}") & ~doubtful,
            f"doubtful {mark}": doubtful,
            f"padded {mark}": doubtful & digits.str.ends_with("0"),
            f"uneven {mark}": doubtful & ~digits.str.ends_with("000"),
        }
        if doubtful.any():
            place = doubtful.arg_true()[0]
            examples[mark] = (names[cells["column"][place]], cells["cell"][place].strip())
    sums = cells.with_columns(**shapes).group_by("column").agg((pl.col(list(shapes)) * pl.col("len")).sum())
    found = {
        (shape, names[column]): count
        for column, *own in sums.iter_rows()
        for shape, count in zip(shapes, own, strict=True)
    }
    return evidence + Evidence(Counter(found), examples)


def settle(
    evidence: Evidence, features: Mapping[str, Feature], options: ReadOptions, delimiter: str
) -> Notation:
    """Work out the notation, or name a cell that leaves it open."""
    fractions = (
        name
        for name in evidence.columns("percent") | evidence.columns("stored percent")
        if _means_fraction(evidence, name, features.get(name), options.percent)
    )
    return Notation(options.decimal or _decimal_mark(evidence, features, delimiter), frozenset(fractions))


def largest_size(feature: Feature | None) -> float | None:
    """Return how large the spec lets a feature's values be, if it says."""
    if feature is None or (feature.max is None and feature.valid is None):
        return None
    low, high = (feature.min or 0, feature.max) if feature.max is not None else feature.valid or (0, 0)
    return max(abs(low), abs(high))


def _decimal_mark(evidence: Evidence, features: Mapping[str, Feature], delimiter: str) -> str:
    """Let the cells vote. The delimiter has one vote: a semicolon for commas, and any other for dots."""
    votes = {mark: evidence.total(f"proves {mark}") for mark in _OTHER}
    doubtful = {mark: evidence.total(f"doubtful {mark}") for mark in _OTHER}
    for mark in "," if delimiter == "," else ".,":
        votes[_OTHER[mark]] += _count_thousands(evidence, features, mark)
    if delimiter != ";":
        votes["."] += 1
    elif votes[","]:
        votes[","] += 1
    winner = "," if votes[","] > votes["."] else "."
    lead, loser = abs(votes[","] - votes["."]), min(votes.values())
    # A few decimal commas are too little to turn a file's many plain numbers into thousands.
    clear = lead >= CLEAR_LEAD + (winner == ",") * (doubtful["."] // 100) and (
        loser <= 2 or lead >= 3 * loser
    )
    only_plain = delimiter != ";" and not doubtful[","] and votes[","] <= 1
    if clear or only_plain or not any(doubtful.values()):
        return winner
    mark = "," if doubtful[","] else "."
    name, cell = evidence.doubtful[mark]
    raise DataError(
        f"column {name!r} holds {cell!r}, in which {mark!r} may mark decimals or thousands. "
        "Say which the decimal mark is with --decimal . or --decimal ,"
    )


def _count_thousands(evidence: Evidence, features: Mapping[str, Feature], mark: str) -> int:
    """Count the doubtful cells that their column shows to be thousands."""
    total = 0
    for name in evidence.columns(f"doubtful {mark}"):
        step, counts = features[name].step if name in features else None, evidence.counts
        # No program writes both 850 and 1,200 for decimals: it pads all with zeros, or none.
        padded = min(counts[f"padded {mark}", name], counts["whole", name])
        total += max(padded, counts[f"uneven {mark}", name] if step and step % 1 == 0 else 0)
    return total


def _means_fraction(evidence: Evidence, name: str, feature: Feature | None, stated: str | None) -> bool:
    if stated:
        return stated == "fraction"
    largest, counts = largest_size(feature), evidence.counts
    if largest is None:  # a workbook stores 35% as 0.35
        return counts["stored percent", name] > 0
    if largest > 10 or 2 * counts["percent above", name] <= counts["percent", name]:
        return largest <= 1.5 and counts["stored percent", name] > 0
    if largest > 1.5 and counts["percent above", name] >= CLEAR_LEAD:
        raise DataError(
            f"column {name!r} holds percentages above its max of {largest:g}. "
            "Say whether 35% means 35 or 0.35 with --percent number or --percent fraction."
        )
    return largest <= 1.5
