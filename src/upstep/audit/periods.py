"""Sort a batch's rows into periods, by a column of dates or of the periods' own names."""

import re
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from upstep.errors import DataError, UpstepError
from upstep.files.dates import NO_DATE, read_dates, show_date, without_times
from upstep.files.part import Part, naming
from upstep.people.partitions import Partitions

Every = Literal["day", "week", "month", "quarter", "year"]

FORMATS = {
    "day": "{0:%Y-%m-%d}",
    "week": "{0:%G-W%V}",
    "month": "{0:%Y-%m}",
    "quarter": "{0:%Y}-Q{1}",
    "year": "{0:%Y}",
}
USUAL_PERIODS, MOST_PERIODS = 36, 400  # unasked, and at all
BLANK = "(blank)"


@dataclass(frozen=True)
class Periods:
    column: str
    names: list[str]  # in order
    places: dict[str, int]  # of each cell's period among them

    def of(self, part: Part) -> np.ndarray:
        cells = part.text(self.column)
        distinct = cells.unique()
        places = without_times(distinct).replace_strict(self.places, return_dtype=pl.Int64)
        return cells.replace_strict(distinct, places, return_dtype=pl.Int64).to_numpy()


def find_periods(table: Partitions[Part], column: str, every: Every | None, order: str | None) -> Periods:
    """By default, group dates into months, or into longer periods if those are too many."""
    if every not in (None, *FORMATS):
        raise UpstepError(f"every must be one of {', '.join(FORMATS)}, not {every!r}.")
    cells = set[str]().union(*table.map(partial(_cells, column), "Reading dates"))
    with naming(f"column {column!r}"):
        named = _name(cells - {""}, every, order) | ({"": BLANK} if "" in cells else {})
        places = {name: place for place, name in enumerate(dict.fromkeys(named.values()))}
        if len(places) > MOST_PERIODS:
            raise DataError(
                f"it has {len(places):,} periods, and the most is {MOST_PERIODS}. Take longer ones."
            )
    return Periods(column, list(places), {cell: places[name] for cell, name in named.items()})


def _cells(column: str, part: Part) -> list[str]:
    return without_times(part.text(column).unique()).to_list()


def _name(cells: set[str], every: Every | None, order: str | None) -> dict[str, str]:
    """Return each cell's period, in order of time."""
    try:
        days = {cell: day for cell, day in read_dates(cells, order).items() if day != NO_DATE}
    except DataError:
        if every or order or any(re.fullmatch(r"\d+\W\w+\W\d+", cell) for cell in cells):
            raise
        return {cell: cell.upper().removesuffix(".0") for cell in sorted(cells, key=_with_numbers_in_order)}
    dates = {cell: date.fromisoformat(show_date(days[cell])) for cell in sorted(days, key=days.__getitem__)}
    # Dates that all end a quarter or a year stand for it.
    ends = {f"{day:%m%d}" for day in dates.values()}
    shortest = (ends <= {"0331", "0630", "0930", "1231"}) + (ends <= {"1231"})
    for unit in [every] if every else ["month", "quarter", "year"][shortest:]:
        named = {cell: FORMATS[unit].format(day, (day.month + 2) // 3) for cell, day in dates.items()}
        if len(set(named.values())) <= USUAL_PERIODS:
            break
    return named


def _with_numbers_in_order(cell: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), cell)
