"""Work out flipsets for one part of a table."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upstep.errors import DataError, UpstepError
from upstep.files.cells import NO_NUMBER_WORDS
from upstep.files.columns import header_key
from upstep.files.part import Part
from upstep.people.encode import People
from upstep.people.referrals import UNREADABLE, Faults, Problems, Referrals
from upstep.policy.game import Game
from upstep.policy.plans import find_plans
from upstep.response.interface import check_using
from upstep.response.moves import Budget, Moves, Request, affordable, changed, of_rows
from upstep.spec import Spec, match_key, suggest

STATUSES = ("approved", "within_budget", "over_budget", "locked_out", "undecided", "referred")
APPROVED, WITHIN_BUDGET, OVER_BUDGET, LOCKED_OUT, UNDECIDED, REFERRED = map(np.uint8, range(6))
MAX_ALTERNATIVES = 20


@dataclass(frozen=True)
class AdviceOptions:
    """What is asked of advice; see `Policy.flipsets`."""

    using: str = "improvable"
    max_changes: int | None = None
    alternatives: int = 1
    margin: float = 0.0
    time_limit: float = 10.0
    frozen: Mapping[str, np.ndarray | bool] = field(default_factory=dict)
    frozen_column: str | None = None

    @classmethod
    def of(cls, spec: Spec, frozen: Any = None, **options: Any) -> "AdviceOptions":
        return cls(frozen=frozen_masks(frozen, spec), **options)

    def growth(self, game: Game) -> int:
        """Return how many times a table's memory its advice may need. A line takes about four cells'."""
        lines = self.alternatives * len(game.changeable[self.using])
        return 2 + 4 * lines // len(game.features)

    def __post_init__(self) -> None:
        check_using(self.using)
        if self.max_changes is not None and not (self.max_changes >= 1 and self.max_changes % 1 == 0):
            raise UpstepError(f"max_changes must be a whole number from 1 up, not {self.max_changes}.")
        if self.alternatives not in range(1, MAX_ALTERNATIVES + 1):
            raise UpstepError(f"alternatives must be from 1 to {MAX_ALTERNATIVES}, not {self.alternatives}.")
        if not 0 <= self.margin < np.inf:
            raise UpstepError(f"margin must be zero or more, not {self.margin}.")
        if not self.time_limit >= 0:
            raise UpstepError(f"time_limit must be zero or more seconds, not {self.time_limit}.")


def frozen_masks(
    frozen: Mapping[str, Any] | Collection[str] | None, spec: Spec
) -> dict[str, np.ndarray | bool]:
    """Check what `Policy.flipsets` was told that people cannot change."""
    if frozen is None:
        return {}
    given = (
        frozen
        if isinstance(frozen, Mapping)
        else dict.fromkeys([frozen] if isinstance(frozen, str) else frozen, True)
    )
    masks: dict[str, np.ndarray | bool] = {}
    for name, flags in given.items():
        mask = np.asarray(flags)
        if name not in spec.features:
            raise UpstepError(f"cannot freeze {name!r}: it is not a feature.{suggest(name, spec.features)}")
        if mask.dtype != bool or mask.ndim > 1:
            raise UpstepError(f"frozen[{name!r}] must be True, or one True or False a row.")
        masks[name] = mask if mask.ndim else bool(mask)
    return masks


@dataclass(frozen=True)
class Lines:
    """One line a change, and one for each person who has no change to make. Rows count within the part."""

    row: np.ndarray
    plan: np.ndarray  # from 1, or 0 where there is none
    status: np.ndarray
    cost: np.ndarray
    column: np.ndarray  # the number of features where there is no change
    old: np.ndarray
    new: np.ndarray
    breaks_spec: np.ndarray


@dataclass(frozen=True)
class Advice:
    """The flipsets of one part."""

    first_row: int
    ids: pl.Series | None
    status: np.ndarray
    cost: np.ndarray
    lines: Lines
    problems: Problems
    referrals: Referrals
    worded: frozenset[int]  # the yes/no features that the table holds as words or booleans
    restricted: bool  # by max_changes or frozen features


class Applicants(NamedTuple):
    """Encoded people, and what else advice needs to know of their table."""

    people: People
    frozen: np.ndarray | None = None  # (people, features)
    single: Sequence[int] = ()  # the columns that it holds as float32
    worded: Sequence[int] = ()  # and as yes or no


def read_applicants(game: Game, options: AdviceOptions, part: Part) -> Applicants:
    faults = Faults(part.rows, part.first_row, part.source)
    frozen = _frozen(game.spec, options, part, faults)
    single = [column for column, name, _ in game.movable_numbers if part.is_single(name)]
    worded = [column for column, name, flag in game.movable_numbers if flag and part.is_worded(name)]
    return Applicants(game.encoder(part, faults=faults), frozen, single, worded)


def advise(game: Game, options: AdviceOptions, applicants: Applicants) -> Advice:
    people, frozen, single, worded = applicants
    scores = game.scores(people)
    (rows,) = (scores < 0).nonzero()
    budget = of_rows(game.budget_of(people), rows)
    request = Request(
        margin=options.margin,
        max_changes=options.max_changes and int(options.max_changes),
        frozen=of_rows(frozen, rows),
        cutoffs=(budget,),
        time_limit=options.time_limit,
    )
    status, cost = np.full(len(people), APPROVED), np.zeros(len(people))
    status[people.problems.rows], cost[people.problems.rows] = REFERRED, np.inf
    old = people.values[rows]
    rounds, ranks = find_plans(game, old, scores[rows], options.using, request, options.alternatives, single)
    plans = []
    for place, found in enumerate(rounds):
        who = found.people if place else slice(None)
        own, rank = _statuses(found.moves, of_rows(budget, who)), ranks[who, place]
        first = rank == 1 if place else slice(None)
        status[rows[who][first]], cost[rows[who][first]] = own[first], found.moves.cost[first]
        plans.append(_changes(game, rank, rows[who], old[who], found.moves, own))
    lines = _for_everyone(_in_order(plans), status, cost, len(game.spec.features))
    return Advice(
        people.first_row,
        people.ids,
        status,
        cost,
        lines,
        people.problems,
        people.referrals,
        frozenset(worded),
        request.restricts,
    )


def _statuses(moves: Moves, budget: Budget) -> np.ndarray:
    status = np.where(moves.cost < np.inf, OVER_BUDGET, LOCKED_OUT)
    status[affordable(moves.cost, budget)] = WITHIN_BUDGET
    status[~moves.proved] = UNDECIDED
    return status


def _changes(
    game: Game, plan: np.ndarray, rows: np.ndarray, old: np.ndarray, moves: Moves, status: np.ndarray
) -> Lines:
    (cells,) = (changed(old, moves.values) if game.has_blanks else old != moves.values).ravel().nonzero()
    person = cells // old.shape[1]
    breaks = np.zeros(len(old), bool)
    if game.response.ignores_limits:
        breaks = game.referee.breaks_limits(old, moves.values) | game.referee.breaks_rules(old, moves.values)
    return Lines(
        rows[person],
        plan.astype(np.uint8)[person],
        status[person],
        moves.cost[person],
        cells - person * old.shape[1],
        old.take(cells),
        moves.values.take(cells),
        breaks[person],
    )


def _in_order(plans: list[Lines]) -> Lines:
    """Sort the lines by person and then plan, without those of plans that were left out."""
    if len(plans) == 1:
        return plans[0]
    columns = [np.concatenate([getattr(lines, own.name) for lines in plans]) for own in fields(Lines)]
    lines = Lines(*columns)
    order = np.argsort(lines.row * (MAX_ALTERNATIVES + 1) + lines.plan, kind="stable")
    order = order[lines.plan[order] > 0]
    return Lines(*(column[order] for column in columns))


def _for_everyone(lines: Lines, status: np.ndarray, cost: np.ndarray, features: int) -> Lines:
    """Add a line for each person without a plan."""
    counts = np.bincount(lines.row, minlength=len(status))
    if np.count_nonzero(counts) == len(counts):
        return lines
    row = np.repeat(np.arange(len(status)), np.maximum(counts, 1))
    size = len(row)
    merged = Lines(
        row,
        np.zeros(size, np.uint8),
        status[row],
        cost[row],
        np.full(size, features, np.uint16),
        np.full(size, np.nan),
        np.full(size, np.nan),
        np.zeros(size, bool),
    )
    places = np.arange(len(lines.row)) + (counts == 0).cumsum()[lines.row]
    for name in ("plan", "status", "cost", "column", "old", "new", "breaks_spec"):
        getattr(merged, name)[places] = getattr(lines, name)
    return merged


def _frozen(spec: Spec, options: AdviceOptions, part: Part, faults: Faults) -> np.ndarray | None:
    if not options.frozen and options.frozen_column is None:
        return None
    frozen = np.zeros((part.rows, len(spec.features)), bool)
    columns = {header_key(name): column for column, name in enumerate(spec.features)}
    for name, mask in options.frozen.items():
        flags = mask if isinstance(mask, bool) else mask[part.first_row : part.first_row + part.rows]
        if not isinstance(flags, bool) and len(flags) < part.rows:
            raise DataError(f"frozen[{name!r}] has {len(mask):,} values, but the table has more rows.")  # type: ignore[arg-type]
        frozen[:, spec.names().index(name)] = flags
    if options.frozen_column is not None:
        cells = part.text(options.frozen_column).cast(pl.String).fill_null("")
        for cell in cells.unique(maintain_order=True):
            rows = (cells == cell).to_numpy()
            for name in filter(None, map(str.strip, re.split("[;,|]", cell))):
                if header_key(name) in columns:
                    frozen[rows, columns[header_key(name)]] = True
                elif match_key(name) not in NO_NUMBER_WORDS:
                    why = f"{name!r} is not a feature.{suggest(name, spec.features)}"
                    faults.add(UNREADABLE, options.frozen_column, np.flatnonzero(rows), why)
    return frozen
