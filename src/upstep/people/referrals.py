"""The rows that get no score: why each was referred, and an account of them all."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import polars as pl

from upstep.errors import DataError, ReferralWarning
from upstep.forks import check_threads

T = TypeVar("T")

# Why a row is referred. Where several apply, only the first kind is given.
UNREADABLE, KNOCKED_OUT, IMPOSSIBLE = range(3)
SHOWN = 5  # rows in a message, and causes in a row's problem
FEWEST_TO_STOP = 5  # fewer failures than this say nothing about how a table was read


@dataclass(frozen=True)
class Referrals:
    """How many of a table's rows were referred, and why. Those of two parts add up."""

    rows: int = 0  # referred or not
    bad_values: int = 0
    knocked_out: int = 0
    causes: Counter[str] = field(default_factory=Counter)  # rows, by column or by knock-out reason
    examples: tuple[str, ...] = ()  # of bad values
    unreadable: tuple[str, ...] = ()  # examples again, of cells that could not be read at all
    from_file: bool = False

    @property
    def count(self) -> int:
        return self.bad_values + self.knocked_out

    def __add__(self, other: "Referrals") -> "Referrals":
        return Referrals(
            self.rows + other.rows,
            self.bad_values + other.bad_values,
            self.knocked_out + other.knocked_out,
            self.causes + other.causes,
            (self.examples + other.examples)[:SHOWN],
            (self.unreadable + other.unreadable)[:SHOWN],
            self.from_file or other.from_file,
        )

    def stop_if_most_failed(self) -> None:
        if self.bad_values >= FEWEST_TO_STOP and 2 * self.bad_values > self.rows:
            raise DataError(
                f"{self.bad_values:,} of {self.rows:,} rows have a bad value, so the table was probably "
                f"misread. Check its columns, units and decimal mark against the spec. {self._details()}"
            )

    def stop_if_nobody_is_left(self) -> None:
        if self.count == self.rows > 0:
            raise DataError(f"every row was referred, so nobody is left. {self._details()}")

    def stop_if_unreadable(self) -> None:
        if self.unreadable:
            raise DataError(
                "\n".join(self.unreadable) + "\nRows count from 0, below the header. Mend these cells, or "
                "call `decisions`, which refers their rows and answers the rest."
            )

    def announce(self) -> None:
        """Close a batch of answers. Only a file can be misread: rows in memory get their lines regardless."""
        if self.from_file:
            self.stop_if_most_failed()
        self.warn()

    def warn(self, outcome: str = "") -> None:
        """Say that rows were referred, if any were, and with what outcome."""
        if self.count:
            said = f"{self.count:,} of {self.rows:,} rows {'was' if self.count == 1 else 'were'} referred"
            message = f"{said}{outcome and ', and '}{outcome}. {self._details()}"
            warnings.warn(ReferralWarning(message, self.bad_values), stacklevel=3)

    def _details(self) -> str:
        causes = [f"{cause} ({count:,})" for cause, count in self.causes.most_common(SHOWN)]
        more = f", and {len(self.causes) - SHOWN:,} more" if len(self.causes) > SHOWN else ""
        return "\n  ".join([f"Causes: {', '.join(causes)}{more}.", *self.examples])


@dataclass(frozen=True)
class Problems:
    """The referred rows of one part, in order, with what is wrong with each."""

    rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    texts: pl.Series | None = None

    def of(self, row: int) -> str | None:
        place = int(np.searchsorted(self.rows, row))
        return self.texts[place] if self.texts is not None and row in self.rows[place : place + 1] else None

    def column(self, size: int, places: np.ndarray | None = None) -> pl.Series:
        """Return a column that is null but for the problems, which stand at their rows or these places."""
        empty = pl.Series(dtype=pl.String).clear(size)
        return (
            empty
            if self.texts is None
            else empty.scatter(self.rows if places is None else places, self.texts)
        )


NO_PROBLEMS = Problems()


class Faults:
    """Collects what is wrong with a part's cells."""

    def __init__(self, rows: int, first_row: int, source: str) -> None:
        self.rows, self.first_row, self.source = rows, first_row, source
        self._found: list[pl.DataFrame] = []

    def add(self, kind: int, column: str | None, rows: np.ndarray, why: str | pl.Series) -> None:
        """Note a fault in some rows. It has no column if it is of the whole row."""
        if len(rows):
            check_threads()
            self._found.append(
                pl.DataFrame({"row": rows.astype(np.intp)}).with_columns(
                    kind=kind, column=pl.lit(column, pl.String), why=pl.lit(why)
                )
            )

    def conclude(self) -> tuple[Problems, Referrals]:
        if not self._found:
            return NO_PROBLEMS, Referrals(self.rows, from_file=bool(self.source))
        kind, column = pl.col("kind"), pl.col("column")
        faults = (
            pl.concat(self._found).filter(kind == kind.min().over("row")).sort("row", maintain_order=True)
        )
        text = pl.concat_str(column, "why", separator=": ", ignore_nulls=True)
        by_row = faults.group_by("row", maintain_order=True).agg(
            kind.first(), text=text.head(SHOWN).str.join("; ")
        )
        knocked_out = int((by_row["kind"] == KNOCKED_OUT).sum())
        cause = pl.when(kind == KNOCKED_OUT).then("why").otherwise(column.fill_null("a broken row"))
        return Problems(by_row["row"].to_numpy(), by_row["text"]), Referrals(
            self.rows,
            by_row.height - knocked_out,
            knocked_out,
            Counter(dict(faults.group_by(cause=cause, maintain_order=True).len().iter_rows())),
            self._examples(faults.filter(kind != KNOCKED_OUT)),
            self._examples(faults.filter(kind == UNREADABLE)),
            bool(self.source),
        )

    def _examples(self, faults: pl.DataFrame) -> tuple[str, ...]:
        source = f"{self.source}: " if self.source else ""
        return tuple(
            f"{source}row {self.first_row + row}{'' if column is None else f', column {column!r}'}: {why}"
            for row, _, column, why in faults.head(SHOWN).iter_rows()
        )


def accounted(results: Iterable[tuple[T, Referrals]]) -> Iterator[T]:
    """Pass on each part's answers. After the last, and so before a file is kept, announce the referrals."""
    total = None
    for result, referrals in results:
        total = referrals if total is None else total + referrals
        yield result
    if total is not None:
        total.announce()
