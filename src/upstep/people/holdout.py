"""Set rows aside to judge a rule on: a share of them, or those after a date. No ID is on both sides."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from upstep.errors import DataError, UpstepError
from upstep.files.dates import NO_DATE, read_dates, show_date, without_times
from upstep.files.part import Part, naming
from upstep.people.encode import Encoder, People, take
from upstep.people.partitions import Partitions
from upstep.people.population import Population, Sample, draw, join, sample_rates, scramble


@dataclass(frozen=True)
class Split:
    """Rows in memory. Those of a large table are a sample, whose weights make up for the rest."""

    training: People
    held_out: People
    which: str  # the held-out rows, in words
    note: str = ""


Splitter = Callable[[Population], Partitions[Split]]


def splitter(
    table: Partitions[Part], share: float, date_column: str | None, after: object, date_order: str | None
) -> Splitter:
    """Settle how to split, so that a bad request or date is refused before any training."""
    if not 0 < share < 1:
        raise UpstepError(f"holdout must be a share above 0 and below 1, not {share!r}.")
    if date_column is None:
        if after is not None or date_order:
            raise UpstepError("to hold out the rows after a date, name its column with --date-column.")
        return lambda population: population.sample.derive(partial(_by_share, share))

    cells = sum(table.map(partial(_count_cells, date_column), "Reading dates"), Counter[str]())
    with naming(f"column {date_column!r}"):
        days, rows = read_dates(cells, date_order), Counter[int]()
        for cell, count in cells.items():
            rows[days[cell]] += count
        last = _last_training_day(rows, share) if after is None else _stated_day(after, date_order, rows)
    later = [cell for cell in cells if days[cell] > last]
    which = f"{date_column} after {show_date(last)}"
    note = f"{rows[NO_DATE]:,} rows have no date, and count as earlier." * bool(rows[NO_DATE])
    later_share = sum(cells[cell] for cell in later) / cells.total()

    def by_date(population: Population) -> Partitions[Split]:
        spec, classes = population.spec, population.census.rows
        rates = [sample_rates(classes * own, spec) for own in (1 - later_share, later_share)]
        pick = partial(_draw_sides, Encoder(spec), date_column, later, rates)
        return table.pool(pick, partial(_join_sides, which, note))

    return by_date


def applicants(people: People) -> np.ndarray:
    """Number the applicants from 0. Rows with one ID are one applicant, and each row with none is another."""
    numbers = -1 - np.arange(len(people))
    if people.ids is not None:
        ranks = people.ids.cast(pl.String).replace("", None).rank("dense").fill_null(0).to_numpy()
        numbers = np.where(ranks > 0, ranks, numbers)
    return np.unique(numbers, return_inverse=True)[1]


def turns(people: People) -> np.ndarray:
    """Shuffle the applicants within each class, and return the turn in which each row is dealt out."""
    owners = applicants(people)
    ever_unfavorable = np.bincount(owners, ~people.favorable) > 0
    return np.lexsort((scramble(np.arange(len(ever_unfavorable))), ever_unfavorable)).argsort()[owners]


def _by_share(share: float, sample: Sample) -> Split:
    people, turn = sample.people, turns(sample.people)
    held = np.floor(share * (turn + 1)) > np.floor(share * turn)
    which = f"{100 * share:.3g}% of {'rows' if turn.max() + 1 == len(people) else 'IDs'}, at random"
    return Split(take(people, np.flatnonzero(~held)), take(people, np.flatnonzero(held)), which)


def _count_cells(column: str, part: Part) -> Counter[str]:
    return Counter(dict(without_times(part.text(column)).alias("cell").value_counts().sort("cell").rows()))


def _last_training_day(rows: Counter[int], share: float) -> int:
    """Return the day that comes nearest to having this share of the dated rows after it."""
    days = _two_or_more(rows)
    earlier = np.cumsum([rows[day] for day in days])
    return days[int(np.abs(1 - earlier[:-1] / earlier[-1] - share).argmin())]


def _stated_day(after: object, order: str | None, rows: Counter[int]) -> int:
    cell, days = without_times(pl.Series([str(after)]))[0], _two_or_more(rows)
    day = read_dates([cell], order)[cell]
    if not days[0] <= day < days[-1]:
        raise DataError(
            f"{'no' if day >= days[-1] else 'every'} date is after {str(after)!r}. "
            f"They run from {show_date(days[0])} to {show_date(days[-1])}."
        )
    return day


def _two_or_more(rows: Counter[int]) -> list[int]:
    if len(days := sorted(rows.keys() - {NO_DATE})) < 2:
        raise DataError("it does not hold two different dates, so no rows are later than others.")
    return days


def _draw_sides(
    encoder: Encoder, column: str, later: list[str], rates: list[np.ndarray], part: Part
) -> list[People]:
    people = encoder.admit(part, labelled=True)
    is_later = without_times(part.text(column)).is_in(later).to_numpy()[people.row_numbers - part.first_row]
    sides = (replace(people, weights=people.weights * side) for side in (~is_later, is_later))
    return [draw(own, side).people for own, side in zip(rates, sides, strict=True)]


def _join_sides(which: str, note: str, parts: list[list[People]]) -> Split:
    earlier, later = (join(list(side)) for side in zip(*parts, strict=True))
    owners = applicants(join([earlier, later]))
    returning = np.isin(owners[: len(earlier)], owners[len(earlier) :])
    if returning.any():
        note += f" {returning.sum():,} earlier rows of the held-out IDs are on neither side."
    return Split(take(earlier, np.flatnonzero(~returning)), later, which, note.strip())
