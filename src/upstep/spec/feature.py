"""What one feature is, how people can change it and at what cost."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from upstep.spec.document import Document
from upstep.spec.limits import MAX_LEVELS
from upstep.spec.names import Level, match_key

Role = Literal["improvable", "manipulable", "unactionable"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Code = int | FiniteFloat | str

BLANK = "missing"  # among the pinned states
NUMERIC_KEYS = ("min", "max", "step", "bins", "valid", "cap")
UNBOUNDED = (-math.inf, math.inf)


class Feature(Document):
    """One scored column. Keys left as None come from the training data; see docs/spec.md."""

    role: Role
    unit_change: Positive | None = None
    most_change: Positive | None = None
    min: float | None = None
    max: float | None = None
    valid: tuple[float, float] | None = None
    cap: tuple[float, float] | None = None
    step: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    direction: Literal["up", "down", "any"] | None = None
    max_change: Annotated[float, Field(ge=0)] | None = None
    categories: tuple[Level, ...] | Literal["auto"] | None = None
    other: Level | None = None
    ordered: bool = False
    switch_cost: Positive | dict[str, dict[str, Positive]] | None = None
    special: tuple[Code, ...] = ()
    best: tuple[Code, ...] = ()
    worst: tuple[Code, ...] = ()
    untrained: tuple[FiniteFloat, ...] = ()
    missing: bool | None = None
    disclose_cost: Positive | None = None
    disclose_value: Level | None = None
    withhold_cost: Positive | None = None
    bins: tuple[FiniteFloat, ...] | Literal["auto"] | None = None
    monotone: Literal["up", "down", False] | None = None
    follows: bool = False

    @property
    def actionable(self) -> bool:
        return self.role != "unactionable"

    @property
    def categorical(self) -> bool:
        return self.categories is not None

    @property
    def in_order(self) -> bool:
        """Whether its values run from low to high."""
        return self.ordered or not self.categorical

    @property
    def movable(self) -> bool:
        """Whether a move can change it, by choice or by dragging it along."""
        return self.actionable or self.follows

    @property
    def may_have_levels(self) -> bool:
        """Whether it is left to the data to list the categories, or to say if there are any."""
        if self.categorical:
            return self.categories == "auto"
        return all(getattr(self, key) is None for key in NUMERIC_KEYS)

    @property
    def levels(self) -> tuple[Level, ...]:
        """The categories, then any special codes not among them. Arrays hold a position in this tuple."""
        if not isinstance(self.categories, tuple) or not self.special:
            return self.categories if isinstance(self.categories, tuple) else ()
        listed = {match_key(level) for level in self.categories}
        return self.categories + tuple(code for code in self.special if match_key(code) not in listed)

    @property
    def codes(self) -> tuple[float, ...]:
        """The special codes as arrays hold them: a number as it is, and a category as its position."""
        return tuple(float(self.position(code) if self.categorical else code) for code in self.special)

    @property
    def pins(self) -> tuple[Code, ...]:
        """The codes, and perhaps the blank, that score as its best or worst real value."""
        return self.best + self.worst

    @property
    def edges(self) -> tuple[float, ...]:
        """The upper ends of all bins but the last. A bin includes its upper end."""
        return self.bins if isinstance(self.bins, tuple) else ()

    @property
    def linear(self) -> bool:
        """Whether the score rises in proportion to the value."""
        return not self.categorical and self.bins is None

    @property
    def capped(self) -> bool:
        """Whether its line goes flat at either end."""
        return self.cap not in (None, UNBOUNDED)

    @property
    def line_ends(self) -> tuple[float, float]:
        """The least and the greatest amount that its slope multiplies."""
        low, high = self.within_cap(np.array(self.valid or UNBOUNDED)).tolist()
        return low, high

    @property
    def yes_no(self) -> bool:
        return (self.min, self.max, self.step) == (0, 1, 1)

    @property
    def changes_state(self) -> bool:
        """Whether the value can be disclosed or withheld."""
        return self.disclose_cost is not None or self.withhold_cost is not None

    @property
    def disclosed(self) -> float:
        """The `disclose_value` as arrays hold it, or NaN if there is none."""
        if self.disclose_value is None:
            return math.nan
        return float(self.position(self.disclose_value) if self.categorical else self.disclose_value)

    @property
    def greatest_change(self) -> tuple[float, float]:
        """How far the feature may fall, and how far it may rise."""
        most = math.inf if self.max_change is None else self.max_change
        return (0 if self.direction == "up" else most), (0 if self.direction == "down" else most)

    @property
    def span(self) -> tuple[float, float]:
        """The least and the greatest value at which a move may end."""
        least, most = self.valid or UNBOUNDED
        return (
            least if self.min is None else max(self.min, least),
            most if self.max is None else min(self.max, most),
        )

    def encoded(self, states: tuple[Code, ...]) -> np.ndarray:
        """Return special codes, or the blank, as arrays hold them."""
        codes = dict(zip(map(match_key, self.special), self.codes, strict=True))
        return np.array([codes.get(match_key(state), np.nan) for state in states])

    def within_cap(self, values: np.ndarray) -> np.ndarray:
        return values.clip(*self.cap) if self.cap else values

    def in_state(self, values: np.ndarray) -> np.ndarray:
        """Flag the values that are missing or a special code."""
        states = np.isnan(values)
        for code in self.codes:
            states |= values == code
        return states

    def switch_costs(self) -> np.ndarray:
        """Return the cost from each level to each other: infinite where the spec forbids the switch."""
        count = len(self.levels)
        steps = np.arange(count) - np.arange(count)[:, None]
        costs = np.full((count, count), np.inf)
        if isinstance(self.switch_cost, dict):
            for source, targets in self.switch_cost.items():
                for target, cost in targets.items():
                    costs[self.position(source), self.position(target)] = cost
        elif self.switch_cost:
            costs[:] = self.switch_cost * (np.abs(steps) if self.ordered else 1)
        down, up = self.greatest_change
        costs[(steps < -down) | (steps > up)] = np.inf
        states = [self.position(code) for code in self.special]
        costs[states, :] = costs[:, states] = np.inf
        if self.other is not None:  # the pool of rare categories is not something that one can become
            costs[:, self.position(self.other)] = np.inf
        np.fill_diagonal(costs, 0)
        return costs

    def position(self, level: object) -> int:
        """Return where a category stands in `levels`, however it is spelled."""
        keys = [match_key(known) for known in self.levels]
        if match_key(level) not in keys:
            raise ValueError(f"{level!r} is not one of the categories {list(self.levels)}")
        return keys.index(match_key(level))

    @model_validator(mode="before")
    @classmethod
    def _infer_categories(cls, keys: Any) -> Any:
        """Only a category has a switch cost."""
        implied = isinstance(keys, dict) and keys.get("switch_cost") and keys.get("categories") is None
        return keys | {"categories": "auto"} if implied else keys

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.unit_change and self.most_change:
            raise ValueError("give unit_change or most_change, not both")
        if self.follows and self.actionable:
            raise ValueError("only an unactionable feature can have follows = true")
        if self.changes_state and not self.actionable:
            raise ValueError("disclose_cost and withhold_cost need an improvable or manipulable role")
        if self.changes_state and self.missing is False:
            raise ValueError("disclose_cost and withhold_cost need missing values, but missing = false")
        if max(len(self.levels), len(self.edges), len(self.special)) > MAX_LEVELS:
            raise ValueError(f"it has more than the limit of {MAX_LEVELS:,} categories, bins or codes")
        if self.categorical:
            self._check_categories()
        else:
            self._check_numbers()
        if self.pins:
            self._check_pins()
        return self

    def _check_pins(self) -> None:
        if BLANK in self.pins and self.missing is False:
            raise ValueError("best or worst pins the blank, but missing = false")
        for state in self.pins:
            if state != BLANK and match_key(state) not in map(match_key, self.special):
                raise ValueError(f'best and worst take "{BLANK}" and the codes in special, but not {state!r}')
        if len(set(map(match_key, self.pins))) < len(self.pins):
            raise ValueError(f"best and worst list a state twice: {list(self.pins)}")
        if set(self.pins) & set(self.untrained):
            raise ValueError("a code cannot be both pinned and untrained")
        if 0 < len(self.levels) == len(self.special):
            raise ValueError("best and worst need a category that is not a special code")

    def _check_numbers(self) -> None:
        low = -math.inf if self.min is None else self.min
        high = math.inf if self.max is None else self.max
        if not low <= high or low == math.inf or high == -math.inf:
            raise ValueError(f"min ({low:g}) and max ({high:g}) leave no value between them")
        if self.valid and not max(low, self.valid[0]) <= min(high, self.valid[1]):
            raise ValueError(f"valid = {list(self.valid)} leaves no value, or none from min to max")
        if self.cap and not self.cap[0] < self.cap[1]:
            raise ValueError(f"cap = {list(self.cap)} must be a low end and then a higher one")
        if self.capped and not self.linear:
            raise ValueError("give cap or bins, not both: the outer bins are flat already")
        if self.other is not None:
            raise ValueError("other names one of the categories, so it needs a list of them")
        if any(left >= right for left, right in pairwise(self.edges)):
            raise ValueError(f"bins must rise strictly, got {list(self.edges)}")
        if self.ordered:
            raise ValueError("ordered = true needs a list of categories, lowest first")
        if any(isinstance(value, str) for value in (*self.special, self.disclose_value)):
            raise ValueError("special codes and disclose_value are numbers, unless categories is set")
        if not set(self.untrained) <= set(self.special):
            raise ValueError(f"untrained lists {list(self.untrained)}, which are not all special codes")
        disclosed = self.disclose_value
        if (
            self.valid
            and isinstance(disclosed, int | float)
            and not self.valid[0] <= disclosed <= self.valid[1]
        ):
            raise ValueError(f"disclose_value ({disclosed:g}) is outside valid, so it would be referred")
        if len(set(self.special)) < len(self.special):
            raise ValueError(f"special lists a code twice: {list(self.special)}")

    def _check_categories(self) -> None:
        for key in NUMERIC_KEYS:
            if getattr(self, key) is not None:
                raise ValueError(f"{key} is for numbers, but this feature has categories")
        if self.untrained:
            raise ValueError("untrained is for numbers, but this feature has categories")
        if self.follows:
            raise ValueError("a category cannot follow; code it as a number")
        if self.switch_cost and (self.unit_change or self.most_change):
            raise ValueError("give switch_cost or unit_change (in levels), not both")
        needs_order = self.direction in ("up", "down") or self.monotone or self.max_change is not None
        if needs_order and not self.ordered:
            raise ValueError("direction, monotone and max_change need ordered = true on categories")
        if self.categories == "auto":
            if self.ordered:
                raise ValueError("ordered = true needs a list of categories, lowest first")
            if self.other is not None:
                raise ValueError("other names one of the categories, so it needs a list of them")
            return
        if not self.categories:
            raise ValueError("categories is empty")
        if len({match_key(level) for level in self.levels}) < len(self.levels):
            raise ValueError(f"two of the categories {list(self.levels)} differ only in case or spelling")
        for level in (self.disclose_value, self.other):
            if level is not None:
                self.position(level)
        if isinstance(self.switch_cost, dict):
            for source, targets in self.switch_cost.items():
                for level in (source, *targets):
                    self.position(level)
