"""Advice as users see it: a sequence of people, a frame, or sentences."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np
import polars as pl

from upstep.display import Grid, Result, percent
from upstep.forks import check_threads
from upstep.policy.advice import APPROVED, REFERRED, STATUSES, Advice
from upstep.policy.game import Game
from upstep.policy.roles import ROLES
from upstep.spec import Feature, Level, show

_WORDS = {0.0: "no", 1.0: "yes"}
_NO_PLAN = {
    "approved": "Approved as is.",
    "locked_out": "No allowed change wins approval.",
    "undecided": "The solver reached its limit before it found a way in or proved that there is none.",
}


@dataclass(frozen=True)
class Change:
    """One feature's part in a plan. A value of None is a missing one, and a yes/no one is "yes" or "no"."""

    feature: str
    role: str
    old: Level | None
    new: Level | None
    sentence: str

    def __str__(self) -> str:
        return self.sentence


@dataclass(frozen=True)
class Plan:
    """Changes that together win approval."""

    status: str
    cost: float
    changes: tuple[Change, ...]
    breaks_spec: bool  # only the paper's ideal people ever do

    def __str__(self) -> str:
        steps = "; ".join(map(str, self.changes))
        status = "maybe not the cheapest" if self.status == "undecided" else self.status.replace("_", " ")
        caveat = "; ignores the spec's limits" if self.breaks_spec else ""
        return f"{steps[0].upper()}{steps[1:]} (cost {self.cost:.3g}, {status}{caveat})."


@dataclass(frozen=True)
class Flipset:
    """One person's status and plans, cheapest first."""

    row: int
    id: object
    status: str
    cost: float
    plans: tuple[Plan, ...]
    problem: str | None = None  # why the person is referred
    restricted: bool = False  # whether max_changes or frozen features narrowed the search

    @property
    def changes(self) -> tuple[Change, ...]:
        """The changes of the cheapest plan."""
        return self.plans[0].changes if self.plans else ()

    def __str__(self) -> str:
        if self.problem is not None:
            return f"Referred. {self.problem}"
        if self.restricted and self.status == "locked_out":
            return "No change within the limits that were asked for wins approval. Others may."
        return "\nOr: ".join(map(str, self.plans)) if self.plans else _NO_PLAN[self.status]


class Flipsets(Result):
    """Advice for each row of a table. Index it for one person; its frame has a line a change."""

    def __init__(self, game: Game, parts: list[Advice]) -> None:
        self._game, self._parts = game, parts

    def __len__(self) -> int:
        return self._parts[-1].first_row + len(self._parts[-1].status)

    def __iter__(self) -> Iterator[Flipset]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: int) -> Flipset:
        row = range(len(self))[row]
        part = self._parts[bisect_right(self._parts, row, key=lambda part: part.first_row) - 1]
        person, lines = row - part.first_row, part.lines
        own = np.arange(*np.searchsorted(lines.row, [person, person + 1]))
        plans = []
        for plan in range(1, lines.plan[own[-1]] + 1):
            places = own[lines.plan[own] == plan]
            cells = (column[places].tolist() for column in (lines.column, lines.old, lines.new))
            found = map(partial(_change, self._game), *cells)
            changes = tuple(sorted(found, key=lambda change: change.role == "follows"))  # after its causes
            first = places[0]
            plans.append(
                Plan(
                    STATUSES[lines.status[first]],
                    float(lines.cost[first]),
                    changes,
                    bool(lines.breaks_spec[first]),
                )
            )
        identity = None if part.ids is None else part.ids[person]
        status, problem = STATUSES[part.status[person]], part.problems.of(person)
        return Flipset(
            row, identity, status, float(part.cost[person]), tuple(plans), problem, part.restricted
        )

    @cached_property
    def status(self) -> np.ndarray:
        """Each person's status."""
        return np.array(STATUSES, object)[np.concatenate([part.status for part in self._parts])]

    @cached_property
    def cost(self) -> np.ndarray:
        """Each person's cheapest cost: 0 if approved, and infinite with no plan."""
        return np.concatenate([part.cost for part in self._parts])

    @property
    def denied(self) -> np.ndarray:
        """The rows of those who are neither approved nor referred."""
        return np.flatnonzero(
            ~np.isin(np.concatenate([part.status for part in self._parts]), (APPROVED, REFERRED))
        )

    def to_polars(self) -> pl.DataFrame:
        return pl.concat([advice_frame(self._game, part) for part in self._parts])

    def grids(self) -> list[Grid]:
        counts = np.sum([count_statuses(part) for part in self._parts], axis=0)
        denied = (self[int(row)] for row in self.denied)
        sample = [[str(person.row), str(person).replace("\n", " ")] for person in islice(denied, 5)]
        return [
            status_grid(dict(zip(STATUSES, counts, strict=True))),
            Grid("The first who are denied", ["Row", "Advice"], sample),
        ]


def count_statuses(advice: Advice) -> np.ndarray:
    return np.bincount(advice.status, minlength=len(STATUSES))


def status_grid(counts: dict[str, int]) -> Grid:
    total = sum(counts.values())
    rows = [[name, f"{count:,}", percent(count / total)] for name, count in counts.items() if count]
    return Grid(f"Flipsets for {total:,} people", ["Status", "People", "Share"], rows)


def with_identity(
    columns: dict[str, pl.Series], rows: np.ndarray, ids: pl.Series | None, id_name: str | None
) -> pl.DataFrame:
    """Put the row number, and the ID if there is one, before an output's columns."""
    front = {"row": pl.Series(rows, dtype=pl.Int64)}
    if ids is not None and id_name is not None:
        front[f"{id_name}_id" if id_name in columns or id_name == "row" else id_name] = ids
    return pl.DataFrame(front | columns)


def named(names: list[str] | tuple[str, ...], codes: np.ndarray) -> pl.Series:
    """Look up names by position. One past the last is null."""
    return pl.Series([*names, None], dtype=pl.Enum(list(dict.fromkeys(names)))).gather(
        codes.astype(np.uint32)
    )


def advice_frame(game: Game, advice: Advice) -> pl.DataFrame:
    check_threads()
    lines = advice.lines
    columns = {
        "status": named(STATUSES, lines.status),
        "plan": pl.Series(lines.plan).replace(0, None),
        "cost": pl.Series(np.where(np.isfinite(lines.cost), lines.cost, np.nan), nan_to_null=True),
        "feature": named(game.spec.names(), lines.column),
        "role": named(ROLES, game.roles.of(lines.column, lines.old, lines.new)),
        "old": _cells(game, advice.worded, lines.column, lines.old),
        "new": _cells(game, advice.worded, lines.column, lines.new),
    }
    if game.response.ignores_limits:
        columns["breaks_spec"] = pl.Series(lines.breaks_spec)
    columns["problem"] = advice.problems.column(
        len(lines.row), np.searchsorted(lines.row, advice.problems.rows)
    )
    ids = None if advice.ids is None else advice.ids.gather(lines.row)
    return with_identity(columns, advice.first_row + lines.row, ids, game.spec.id)


def _cells(game: Game, worded: frozenset[int], columns: np.ndarray, values: np.ndarray) -> pl.Series:
    """Return values as the table holds them: numbers, or text if a word or a text category can change."""
    categories = {j.column: j.feature.levels for j in game.actions.jumps("all") if j.feature.categorical}
    as_text = bool(worded) or any(
        isinstance(level, str | bool) for levels in categories.values() for level in levels
    )
    cells = pl.Series(values, nan_to_null=True)
    cells = cells.cast(pl.String).str.strip_suffix(".0") if as_text else cells
    for column, levels in categories.items():
        places = np.flatnonzero((columns == column) & ~np.isnan(values))
        names = pl.Series([show(level) if as_text else float(level) for level in levels])
        cells = cells.clone().scatter(places, names.gather(values[places].astype(np.uint32)))
    for value, word in _WORDS.items() if worded else ():
        cells = cells.clone().scatter(
            np.flatnonzero(np.isin(columns, list(worded)) & (values == value)), word
        )
    return cells


def decoded(feature: Feature, value: float) -> Level | None:
    return None if value != value else feature.levels[int(value)] if feature.categorical else float(value)


def _change(game: Game, column: int, before: float, after: float) -> Change:
    name, feature = game.spec.names()[column], game.features[column]
    role = ROLES[game.roles.of(column, before, after)]
    old, new = decoded(feature, before), decoded(feature, after)
    flips = feature.yes_no and {old, new} <= {None, *_WORDS}
    if flips:
        old, new = _WORDS.get(before), _WORDS.get(after)
    if new is None:
        sentence = f"withhold {name}"
    elif old is None:
        sentence = f"disclose {name}, if it is {show(new)}"
    elif role == "follows":
        sentence = f"with that, {name} goes from {show(old)} to {show(new)}"
    elif feature.categorical or flips:
        sentence = f"change {name} from {show(old)} to {show(new)}"
    else:
        verb, beyond = ("raise", " or above") if after > before else ("lower", " or below")
        is_last = name in game.referee.guarded or after in (feature.min, feature.max)
        is_open = not is_last and game.model.holds_beyond(column, after, after > before)
        sentence = f"{verb} {name} from {show(old)} to {show(new)}{beyond if is_open else ''}"
    return Change(name, role, old, new, sentence)
