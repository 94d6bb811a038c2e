"""What each cutoff would approve, lose and earn, as people stand and once they respond."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from upstep import threads
from upstep.audit.audit import load_judged
from upstep.audit.improvement import CAUSAL, LabelModel
from upstep.display import Grid, Result, number, percent
from upstep.errors import UpstepError
from upstep.models.interface import SAME_SCORE
from upstep.models.points import USUAL_SCALE, Scale
from upstep.people.encode import People
from upstep.people.labels import ClassWeight, check_class_weight, class_factors
from upstep.people.population import Population, Sample
from upstep.policy.evaluation import weighting
from upstep.policy.game import APPROVED, DENIED, Game
from upstep.policy.policy import Policy
from upstep.response.moves import of_rows
from upstep.response.tolerances import FINE_GAP

SHARES = np.linspace(
    0.02, 0.98, 25
)  # of people, below the cutoffs that are shown unless others are asked for
MOST_CUTOFFS = 1000
# The columns of the approval rate, the bad rate and the profit. The rates are named as in `Evaluation`.
VIEWS = {
    "as they stand": ("approved_as_is", "static_bad_rate", "static_profit"),
    "after responses": ("approval_rate", "bad_rate", "profit"),
    "with improvement credited": ("approval_rate", "credited_bad_rate", "credited_profit"),
}


@dataclass(frozen=True, repr=False)
class Cutoffs(Result):
    """A line a cutoff, from the most lenient: its `points`, its `score` and the columns of `VIEWS`."""

    table: pl.DataFrame
    loss_ratio: float
    loss_ratio_stated: bool
    rows: int
    population: str  # how the classes were weighed
    people: str  # who was assumed to respond

    @property
    def current(self) -> dict[str, float]:
        return self.table.row(by_predicate=pl.col("score") == 0, named=True)

    @property
    def best(self) -> dict[str, dict[str, float]]:
        """The most profitable line in each view. Of equals, it is the nearest to the current cutoff."""
        table = self.table.sort(pl.col("score").abs())
        places = {view: table[profit].fill_nan(None).arg_max() for view, (*_, profit) in VIEWS.items()}
        return {view: table.row(place, named=True) for view, place in places.items() if place is not None}

    def to_polars(self) -> pl.DataFrame:
        return self.table

    def to_dict(self) -> dict[str, Any]:
        """Return the lines ready for JSON, with None for NaN, and the scores of the best."""
        best = {view: line["score"] for view, line in self.best.items()}
        return vars(self) | {"table": self.table.fill_nan(None).to_dicts(), "best": best}

    def grids(self) -> list[Grid]:
        stars = {(VIEWS[view][2], line["score"]) for view, line in self.best.items()}

        def cell(name: str, line: dict[str, float]) -> str:
            if name.endswith("profit"):
                return "*" * ((name, line["score"]) in stars) + number(line[name], 3)
            return percent(line[name])

        rows = [
            [
                f"{line['points']:.5g}" + " <" * (line["score"] == 0),
                number(line["score"]),
                *(cell(name, line) for name in self.table.columns[2:]),
            ]
            for line in self.table.iter_rows(named=True)
        ]
        header = [
            "Points",
            "Score",
            "As is",
            "Bad %",
            "Profit",
            "After",
            "Bad %",
            "Profit",
            "Credited",
            "Profit",
        ]
        guess = ", the ratio at which approving everyone would break even. State yours with --loss-ratio"
        notes = [
            "< marks the current cutoff, and * the most profitable.",
            "As is, After: the shares approved before and after people respond, each with its bad rate.",
            f"Credited: the bad rate after responses, if real improvement changes labels. {CAUSAL}",
            "Profit: per applicant, where a good loan earns 1 and a bad one "
            f"loses {self.loss_ratio:g}{'' if self.loss_ratio_stated else guess}.",
        ]
        return [
            Grid(
                f"Cutoffs on {self.rows:,} rows, {self.population}; {self.people}",
                header,
                rows,
                "\n".join(notes),
            )
        ]


def cutoffs(
    policy: Policy,
    X: Any,
    y: Any = None,
    *,
    loss_ratio: float | None = None,
    scores: Sequence[float] = (),
    points: Sequence[float] = (),
    scale: tuple[float, float, float] = USUAL_SCALE,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    client: Any = None,
    n_jobs: int | None = None,
) -> Cutoffs:
    """Judge a rule at its own cutoff and at others, with exact responses.

    Parameters
    ----------
    loss_ratio
        What a bad loan loses, where a good one earns 1. By default, approving everyone breaks even.
    scores, points
        The cutoffs to judge. By default they are round totals of points that span the applicants.
    scale
        The arguments of `Policy.points_table`.
    """
    check_loss_ratio(loss_ratio)
    own = policy.points_scale(*scale)
    asked = np.append(scores, own.score_of(np.asarray(points, float)))
    if len(asked) > MOST_CUTOFFS or not (np.abs(asked) < 1e100).all():
        raise UpstepError(f"the cutoffs must be finite numbers, and at most {MOST_CUTOFFS:,} of them.")
    with threads.limit(n_jobs):
        population = load_judged(policy, X, y, sample_weight, client)
        return judge_cutoffs(policy.game, population, class_weight, loss_ratio, own, asked)


def check_loss_ratio(loss_ratio: float | None) -> None:
    if loss_ratio is not None and not 0 < loss_ratio < math.inf:
        raise UpstepError(f"loss_ratio must be a finite number above zero, not {loss_ratio}.")


def judge_cutoffs(
    game: Game,
    population: Population,
    class_weight: ClassWeight,
    loss_ratio: float | None,
    scale: Scale,
    asked: Sequence[float] | np.ndarray = (),
) -> Cutoffs:
    """Count the approved among all rows. Whose label improvement would turn is estimated on the sample."""
    census = population.census
    check_class_weight(class_weight, population.spec, census.label_keys)
    factors = class_factors(class_weight, population.spec, census.weight)
    odds = np.divide(*(factors * census.weight)[::-1]) if census.rows.all() else 1
    ratio = loss_ratio or float(f"{odds:.2g}")

    cuts = np.union1d(asked if len(asked) else population.sample.apply(partial(_spanning, game, scale)), [0])
    parts = population.people.map(partial(_approved, game, cuts), "Moving the cutoff")
    standing, responding = reduce(np.add, parts) * factors
    turned = np.minimum(population.sample.apply(partial(_turned, game, cuts)) * factors, responding)
    credited = responding - turned + turned[:, ::-1]

    columns = {"points": scale.totals(cuts).round(9), "score": cuts + 0.0}
    for names, approved in zip(VIEWS.values(), (standing, responding, credited), strict=True):
        (bad, good), rate = approved.T, approved.sum(axis=1)
        figures = rate, bad / np.where(rate > 0, rate, np.nan), good - ratio * bad
        columns |= dict(zip(names, figures, strict=True))
    classes = "population as given" if class_weight is None else f"classes {weighting(class_weight)}"
    people = game.responders.title(game.response_name, game.budget)
    return Cutoffs(
        pl.DataFrame(columns), ratio, loss_ratio is not None, int(census.rows.sum()), classes, people
    )


class _Reach:
    """The best score that each kind of person can reach. They are approved at any cutoff up to it."""

    def __init__(self, game: Game, people: People) -> None:
        self.scores, self.budget = game.model.score(people.values), game.budget_of(people)
        self.shares, multiples = np.transpose(game.responders.kinds)
        gains = np.zeros((len(multiples), len(people)))
        for kind in np.flatnonzero(multiples):
            gains[kind] = game.response.reach(game.model, people.values, "all", self.budget * multiples[kind])
        self.best = self.scores + gains  # (kinds, people)
        # Rounding and the solver's gap leave this much doubt, which only a search for a move can settle.
        doubt = 3 * FINE_GAP * gains + SAME_SCORE * (1 + np.abs(self.scores))
        self.surely, self.perhaps = self.best - doubt, self.best + doubt


def _moved(game: Game, cut: float) -> Game:
    return Game(game.model.with_cutoff(cut), game.response_name, game.response)


def _by_label(people: People) -> np.ndarray:
    """Return the weights with shape (people, unfavorable or favorable)."""
    return np.column_stack([~people.favorable, people.favorable]) * people.weights[:, None]


def _spanning(game: Game, scale: Scale, sample: Sample) -> np.ndarray:
    """Return the scores of round totals that step evenly through people, as they stand and at their best."""
    reach = _Reach(game, sample.people)
    scores, weights = (
        np.vstack([reach.scores, reach.best]),
        np.outer([1, *reach.shares], sample.people.weights),
    )
    totals = scale.totals(np.quantile(scores, SHARES, weights=weights, method="inverted_cdf"))
    decimals = max(0, math.ceil(-math.log10(np.ptp(totals) / len(totals) or 1)))
    cuts = scale.score_of(totals.round(min(decimals, 6)))
    return np.where(np.abs(cuts) < SAME_SCORE, 0, cuts)


def _approved(game: Game, cuts: np.ndarray, people: People) -> np.ndarray:
    """Return the approved weight, with shape (as they stand or after responses, cutoffs, label)."""
    reach, weights = _Reach(game, people), _by_label(people)
    sums = np.empty((2, len(cuts), 2))
    for place, cut in enumerate(cuts):
        surely = reach.surely >= cut
        chances = np.array([reach.scores >= cut, reach.shares @ surely])
        on_the_cut = np.abs(reach.scores - cut) <= SAME_SCORE * (1 + abs(cut))
        if len(rows := np.flatnonzero((surely != (reach.perhaps >= cut)).any(axis=0) | on_the_cut)):
            shares = _moved(game, cut).outcomes(people.values[rows], of_rows(reach.budget, rows)).shares
            chances[:, rows] = shares[APPROVED], shares[:DENIED].sum(axis=0)
        sums[:, place] = chances @ weights
    return sums


def _turned(game: Game, cuts: np.ndarray, sample: Sample) -> np.ndarray:
    """Return the weight of the movers whose label turns, with shape (cutoffs, the label that they had).

    A mover makes the cheapest move of any kind. So someone who could get in by improving alone still games
    where that is cheaper, and someone who must game may improve a little too.
    """
    people, sums = sample.people, np.zeros((len(cuts), 2))
    if not game.actions.of("improvable") or not (budgets := game.budgets(game.budget_of(people))):
        return sums
    if (labels := LabelModel.fit(game, people)) is None:
        return sums * np.nan
    reach, weights = _Reach(game, people), _by_label(people)
    for place, cut in enumerate(cuts):
        moved = _moved(game, cut)
        scores = moved.model.score(people.values)
        rows = np.flatnonzero((scores < 0) & (reach.perhaps[-1] >= cut))
        moves = moved.cheapest(people.values, scores, "all", budgets[-1], budgets[:-1], rows)
        turning = labels.turning(people.values[rows], moves.values, people.favorable[rows])
        sums[place] = (game.chance_to_pay(moves.cost, of_rows(reach.budget, rows)) * turning) @ weights[rows]
    return sums
