"""Two policies side by side on the same people."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from upstep.display import Grid, Result, percent
from upstep.files.part import Part
from upstep.people.encode import encode
from upstep.people.labels import ClassWeight, class_factors
from upstep.people.partitions import open_labelled
from upstep.people.survey import discover
from upstep.policy.evaluation import Evaluation, Tally, conclude, share, side_by_side, tally
from upstep.policy.game import DENIED, Game
from upstep.policy.policy import Policy
from upstep.spec import Spec

SWAPS = ("denied by both", "swapped in", "swapped out", "approved by both")
MOMENTS = ("as they stand", "after gaming")


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """The figures of an incumbent and a new policy, and who swaps between them."""

    incumbent: Evaluation
    new: Evaluation
    swaps: pl.DataFrame  # for each moment and kind of swap: rows, their share, and their bad rate

    def to_polars(self) -> pl.DataFrame:
        return self.swaps

    def grids(self) -> list[Grid]:
        rows = [
            [when, who, f"{count:,}", percent(part), percent(bad)]
            for when, who, count, part, bad in self.swaps.iter_rows()
        ]
        swaps = Grid(
            "Who swaps in and out under the new policy", ["People", "Swap", "Rows", "Share", "Bad rate"], rows
        )
        return [side_by_side({"Incumbent": self.incumbent, "New": self.new}), swaps]


def compare(
    incumbent: Policy,
    new: Policy,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    client: Any = None,
) -> Comparison:
    """Judge each policy with its own spec's people, on the labels, weights and λ of the new one."""
    features = incumbent.spec.features | new.spec.features
    both = new.spec.model_copy(update={"features": features})  # a feature of one may be a group of the other
    table = open_labelled(X, y, sample_weight, both, client, needs_weights=False)
    labelled = discover(table, new.spec, features=False)
    shared = {key: getattr(labelled, key) for key in ("label", "favorable", "weight", "groups")}
    specs = [policy.spec.model_copy(update=shared) for policy in (incumbent, new)]
    results = list(table.map(partial(_play_both, [incumbent.game, new.game], specs), "Comparing"))
    old, fresh = (
        conclude(
            (result[0][side] for result in results),
            labelled,
            class_weight,
            response=policy.response,
            budget=policy.spec.budget,
            recourse_weight=new.recourse_weight,
        )
        for side, policy in enumerate((incumbent, new))
    )
    counts, weights = np.sum([result[1] for result in results], axis=0)
    weights = weights * class_factors(class_weight, labelled, weights[0].sum(axis=0))
    rows = [
        (
            when,
            who,
            int(counts[moment, kind].sum()),
            weights[moment, kind].sum(),
            share(weights[moment, kind, 0], weights[moment, kind].sum()),
        )
        for moment, when in enumerate(MOMENTS)
        for kind, who in enumerate(SWAPS)
    ]
    return Comparison(
        old, fresh, pl.DataFrame(rows, ["when", "swap", "rows", "share", "bad_rate"], orient="row")
    )


def _play_both(games: list[Game], specs: list[Spec], part: Part) -> tuple[list[Tally], np.ndarray]:
    """Return each policy's sums, and (rows or weight, moment, swap, label) totals."""
    tallies, approvals = [], []
    for game, spec in zip(games, specs, strict=True):
        people = encode(
            replace(part, matrix=part.matrix if specs[0].names() == specs[1].names() else None),
            spec,
            labelled=True,
        )
        outcomes = game.outcomes(people.values, spec.budget)
        tallies.append(tally(people, outcomes))
        approvals.append([outcomes.scores >= 0, outcomes.outcome != DENIED])
    cells = [4 * old + 2 * new + people.favorable for old, new in zip(*approvals, strict=True)]
    sums = [
        [np.bincount(own, weights, 8).reshape(4, 2) for own in cells] for weights in (None, people.weights)
    ]
    return tallies, np.array(sums)
