"""What is asked of a solver, and what it answers."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

BUDGET_TOLERANCE = 1e-8  # a cost this little over the budget, relatively, is a tie, and ties move

Budget = float | np.ndarray  # a cost: one for everyone, or one a person


class Moves(NamedTuple):
    """Each person's cheapest way to approval."""

    values: np.ndarray  # after the move; unchanged where there is none
    cost: np.ndarray  # infinite where no move was found
    proved: np.ndarray  # False where a limit was hit, so that a (cheaper) move may exist


@dataclass(frozen=True)
class Request:
    """What a search for cheapest moves must respect, beyond the spec."""

    budget: Budget = np.inf
    margin: float = 0.0  # the score to reach
    max_changes: int | None = None
    frozen: np.ndarray | None = None  # (people, features): what each person cannot change
    earlier: np.ndarray | None = None  # (people, plans, features): sets that a plan may not contain
    gap: float = 0.0  # a result within this share of the best will do
    cutoffs: tuple[Budget, ...] = ()  # budgets that a cost exceeds only if the very cheapest move's does
    time_limit: float = 10.0  # seconds for one person, over all that is asked with this request and its parts
    _spent: dict[int, float] = field(default_factory=dict)  # by each slow person of the whole request
    _people: int | np.ndarray = 0  # where this part's people stand in the whole: each, or the first of a run

    def time_left(self, person: int) -> float:
        return self.time_limit - self._spent.get(self._place(person), 0.0)

    def charge(self, person: int, seconds: float) -> None:
        self._spent[self._place(person)] = self._spent.get(self._place(person), 0.0) + seconds

    def _place(self, person: int) -> int:
        return int(self._people[person] if isinstance(self._people, np.ndarray) else self._people + person)

    @property
    def restricts(self) -> bool:
        return self.max_changes is not None or self.frozen is not None or self.earlier is not None

    def of(self, rows: slice | np.ndarray) -> "Request":
        """Return the request for some of its people."""
        people = self._people
        if isinstance(people, np.ndarray):
            people = people[rows]
        elif isinstance(rows, np.ndarray):
            people += np.flatnonzero(rows) if rows.dtype == bool else rows
        elif rows.start:
            people += rows.start
        elif np.ndarray not in map(type, (self.budget, self.frozen, self.earlier, *self.cutoffs)):
            return self
        return replace(
            self,
            _people=people,
            budget=of_rows(self.budget, rows),
            frozen=of_rows(self.frozen, rows),
            earlier=of_rows(self.earlier, rows),
            cutoffs=tuple(of_rows(cutoff, rows) for cutoff in self.cutoffs),
        )


def of_rows(values: Any, rows: slice | np.ndarray) -> Any:
    """Return some people's part of an array. Anything else is the same for everyone."""
    return values[rows] if isinstance(values, np.ndarray) else values


def changed(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return (old != new) & ((old == old) | (new == new))


def affordable(cost: np.ndarray, budget: Budget) -> np.ndarray:
    return np.isfinite(cost) & (cost <= budget * (1 + BUDGET_TOLERANCE))
