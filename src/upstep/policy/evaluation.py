"""A rule's figures, as sums over people that add up across parts."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from upstep.display import Grid, Result, number, percent
from upstep.errors import DataError
from upstep.people.encode import People
from upstep.people.labels import ClassWeight, check_class_weight, check_labels, class_factors
from upstep.people.referrals import Referrals
from upstep.policy.game import APPROVED, DENIED, GAMES, IMPROVES, OUTCOMES, Game, Outcomes
from upstep.policy.objective import Objective
from upstep.spec import Spec, match_key
from upstep.spec.privacy import FEWEST_ROWS
from upstep.spec.responders import Responders

# Sums have a row for each label (unfavorable first). Their columns are the four outcomes, then these.
LOCKED, UNDECIDED, WITH_PATH, COST, SQUARES, ROWS = range(4, 10)

FIGURES = {
    "accuracy": "Accuracy after gaming",
    "static_accuracy": "Accuracy if nobody moves",
    "recourse_fraction": "Recourse fraction",
    "objective": "Objective",
    "approved_as_is": "Approved as is",
    "by_improving": "Can get in by improving alone",
    "only_by_gaming": "Can get in only by gaming",
    "denied": "Denied",
    "locked_out": "Locked out, of those denied as they stand",
    "burden": "Burden on favorable people with a path",
    "no_path": "Favorable people with no path",
    "static_bad_rate": "Bad rate among the approved, if nobody moves",
    "bad_rate": "Bad rate among the approved, after gaming",
}


@dataclass(frozen=True, repr=False)
class Evaluation(Result):
    """How a rule does once people respond; docs/method.md defines each figure. NaN is a share of nobody."""

    rows: int  # those that are judged
    classes: str  # "as given", "balanced" or "weighted"
    response: str
    budget: float  # the usual one
    responsive_share: float
    budget_spread: float
    recourse_weight: float
    accuracy: float
    static_accuracy: float
    recourse_fraction: float
    objective: float
    approved_as_is: float
    by_improving: float
    only_by_gaming: float
    denied: float
    locked_out: float
    burden: float
    no_path: float
    static_bad_rate: float
    bad_rate: float
    undecided: float
    sums: np.ndarray = field(compare=False)
    groups: dict[str, dict[str, "Evaluation"]] = field(default_factory=dict)
    referred: int = 0  # further rows, which are in none of the figures

    @property
    def outcome_split(self) -> dict[str, float]:
        shares = (self.approved_as_is, self.by_improving, self.only_by_gaming, self.denied)
        return dict(zip(OUTCOMES, shares, strict=True))

    @property
    def approval_rate(self) -> float:
        """The share approved once people respond."""
        return 1 - self.denied

    @property
    def recourse_gap(self) -> float:
        """The widest difference in recourse fraction between two values of one group column."""
        columns = (
            [e.recourse_fraction for e in values.values() if e.sums[0, ROWS]]
            for values in self.groups.values()
        )
        return max((max(shares) - min(shares) for shares in columns if shares), default=np.nan)

    @property
    def population(self) -> str:
        return "population as given" if self.classes == "as given" else f"classes {self.classes}"

    @property
    def people(self) -> str:
        """Who was assumed to respond."""
        return Responders(self.responsive_share, self.budget_spread).title(self.response, self.budget)

    def figures(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in ("sums", "groups")}

    def to_dict(self) -> dict[str, Any]:
        """Return the figures ready for JSON, with None for NaN."""
        plain = {name: None if value != value else value for name, value in self.figures().items()}
        groups = {
            name: {key: e.to_dict() for key, e in values.items()} for name, values in self.groups.items()
        }
        return plain | ({"groups": groups} if groups else {})

    def to_polars(self) -> pl.DataFrame:
        """Return a row for everyone, then one for each value of each group."""
        parts = [(name, key, e) for name, values in self.groups.items() for key, e in values.items()]
        rows = [{"group": name, "value": key} | e.figures() for name, key, e in [(None, None, self), *parts]]
        return pl.DataFrame(rows, schema_overrides={"group": pl.String, "value": pl.String})

    def grids(self) -> list[Grid]:
        grids = [side_by_side({"": self})]
        for name, values in self.groups.items():
            header = [name, "Rows", "Accuracy", "Approved as is", "Recourse", "Locked out", "Burden"]
            rows = [
                [
                    key,
                    f"{e.rows:,}",
                    *map(percent, (e.accuracy, e.approved_as_is, e.recourse_fraction, e.locked_out)),
                    number(e.burden),
                ]
                for key, e in values.items()
                if e.rows >= FEWEST_ROWS
            ]
            note = f"Values with under {FEWEST_ROWS} rows are not shown." * (len(rows) < len(values))
            grids.append(Grid(f"By {name}", header, rows, note))
        return grids


def side_by_side(evaluations: dict[str, Evaluation]) -> Grid:
    """Lay out several rules' figures on the same rows, a column each."""
    first = next(iter(evaluations.values()))
    labels = FIGURES | {"objective": f"Objective at λ = {first.recourse_weight:g}"}
    if any(evaluation.undecided for evaluation in evaluations.values()):
        labels["undecided"] = "Undecided at the solver's limit"
    rows = []
    for name, label in labels.items():
        values = [getattr(evaluation, name) for evaluation in evaluations.values()]
        rows.append(
            [label, *(number(v, 3) if name in ("objective", "burden") else percent(v) for v in values)]
        )
    title = f"{first.rows:,} rows, {first.population}; {first.people}"
    if any(evaluation.referred for evaluation in evaluations.values()):
        rows.append(
            ["Further rows, referred and not judged", *(f"{e.referred:,}" for e in evaluations.values())]
        )
    return Grid(title, ["", *evaluations], rows)


@dataclass(frozen=True)
class Tally:
    """Sums for everyone, and for each value of each group."""

    everyone: np.ndarray
    groups: dict[str, dict[str, np.ndarray]]
    label_keys: frozenset[str]
    referrals: Referrals

    def __add__(self, other: "Tally") -> "Tally":
        groups = {name: dict(values) for name, values in self.groups.items()}
        for name, values in other.groups.items():
            for key, sums in values.items():
                groups.setdefault(name, {})[key] = groups.get(name, {}).get(key, 0) + sums
        return Tally(
            self.everyone + other.everyone,
            groups,
            self.label_keys | other.label_keys,
            self.referrals + other.referrals,
        )


def play(game: Game, budget: float | None, people: People) -> Tally:
    """Add up what becomes of people, with this usual budget or else with their own."""
    return tally(people, game.outcomes(people.values, game.budget_of(people) if budget is None else budget))


def tally(people: People, outcomes: Outcomes) -> Tally:
    weights, has_path = people.weights, np.isfinite(outcomes.cost)
    columns = list(weights * outcomes.shares)
    columns += [weights * (~has_path & outcomes.proved), weights * ~outcomes.proved, weights * has_path]
    columns += [weights * np.where(has_path, outcomes.cost, 0), weights**2, np.ones(len(weights))]

    def sums(cells: np.ndarray, count: int) -> np.ndarray:
        cells = 2 * cells + people.favorable
        totals = [np.bincount(cells, column, 2 * count) for column in columns]
        return np.stack(totals, 1).reshape(count, 2, len(columns))

    groups = {}
    for name, column in people.groups.items():
        keys, codes = group_codes(column)
        groups[name] = dict(zip(keys, sums(codes, len(keys)), strict=True))
    return Tally(sums(np.zeros(len(weights), np.intp), 1)[0], groups, people.label_keys, people.referrals)


def group_codes(column: pl.Series) -> tuple[list[str], np.ndarray]:
    keys = column.unique().sort().to_list()
    return keys, column.cast(pl.Enum(keys)).to_physical().to_numpy().astype(np.intp)


def setting_of(game: Game, recourse_weight: float, budget: float | None = None) -> dict[str, Any]:
    """Return what an evaluation says of the people that it assumed."""
    return {
        "response": game.response_name,
        "budget": game.budget if budget is None else budget,
        "responsive_share": game.responders.share,
        "budget_spread": game.responders.spread,
        "recourse_weight": recourse_weight,
    }


def conclude(tallies: Iterable[Tally], spec: Spec, class_weight: ClassWeight, **setting: Any) -> Evaluation:
    """Turn the sums of all parts into figures. `setting` is what `setting_of` returns."""
    total = reduce(Tally.__add__, tallies)
    total.referrals.stop_if_most_failed()
    total.referrals.stop_if_nobody_is_left()
    check_labels(spec, total.label_keys)
    check_class_weight(class_weight, spec, total.label_keys)
    classes = total.everyone[:, :4].sum(axis=1)
    if not classes.sum():
        raise DataError("the table has no rows, or every weight is zero.")
    factors = np.ones((2, ROWS + 1))
    if class_weight is not None:
        factors[:, :ROWS] = (class_factors(class_weight, spec, classes) * classes.sum())[:, None]
        factors[:, SQUARES] **= 2
    weighted = weighting(class_weight)
    groups = {
        name: {key: _figures(sums * factors, weighted, {}, setting) for key, sums in _merge_spellings(values)}
        for name, values in total.groups.items()
    }
    return replace(
        _figures(total.everyone * factors, weighted, groups, setting), referred=total.referrals.count
    )


def judge(tallies: Iterable[Tally], spec: Spec, class_weight: ClassWeight, **setting: Any) -> Evaluation:
    """Conclude on a user's table, and say who was referred."""
    total = reduce(Tally.__add__, tallies)
    evaluation = conclude([total], spec, class_weight, **setting)
    total.referrals.warn("left out of the figures")
    return evaluation


def weighting(class_weight: ClassWeight) -> str:
    return "as given" if class_weight is None else "balanced" if class_weight == "balanced" else "weighted"


def _merge_spellings(values: dict[str, np.ndarray]) -> list[tuple[str, np.ndarray]]:
    merged: dict[str, tuple[str, np.ndarray]] = {}
    for spelling, sums in sorted(values.items(), key=lambda item: (-item[1][:, ROWS].sum(), item[0])):
        name, earlier = merged.get(match_key(spelling), (spelling, 0 * sums))
        merged[match_key(spelling)] = name, earlier + sums
    return [merged[key] for key in sorted(merged)]


def share(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def _figures(
    sums: np.ndarray, classes: str, groups: dict[str, dict[str, Evaluation]], setting: dict[str, Any]
) -> Evaluation:
    bad, good = sums
    both = bad + good
    everyone = both[:4].sum()
    errors = share(bad[:DENIED].sum(), everyone), share(good[DENIED], everyone)
    return Evaluation(
        rows=int(both[ROWS]),
        classes=classes,
        accuracy=share(bad[DENIED] + good[:DENIED].sum(), everyone),
        static_accuracy=share(good[APPROVED] + bad[IMPROVES:4].sum(), everyone),
        recourse_fraction=share(bad[:GAMES].sum(), bad[:4].sum()),
        objective=Objective(setting["recourse_weight"])(*errors, share(both[:GAMES].sum(), everyone)),
        approved_as_is=share(both[APPROVED], everyone),
        by_improving=share(both[IMPROVES], everyone),
        only_by_gaming=share(both[GAMES], everyone),
        denied=share(both[DENIED], everyone),
        locked_out=share(both[LOCKED], both[IMPROVES:4].sum() or 1),
        burden=share(good[COST], good[WITH_PATH]),
        no_path=share(good[LOCKED], good[:4].sum()),
        static_bad_rate=share(bad[APPROVED], both[APPROVED]),
        bad_rate=share(bad[:DENIED].sum(), both[:DENIED].sum()),
        undecided=share(both[UNDECIDED], everyone),
        sums=sums,
        groups=groups,
        **setting,
    )
