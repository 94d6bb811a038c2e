"""Two policies side by side on the same people."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from upstep import threads
from upstep.display import Grid, Result, percent
from upstep.files.part import Part
from upstep.people.encode import Encoder
from upstep.people.labels import ClassWeight, class_factors
from upstep.people.partitions import open_labelled
from upstep.people.survey import discover
from upstep.policy.evaluation import Evaluation, Tally, judge, setting_of, share, side_by_side, tally
from upstep.policy.game import APPROVED, DENIED, Game
from upstep.policy.policy import Policy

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
    n_jobs: int | None = None,
) -> Comparison:
    """Judge each policy with its own spec's people, on the labels, weights and λ of the new one."""
    features = incumbent.spec.features | new.spec.features
    both = new.spec.model_copy(update={"features": features})  # a feature of one may be a group of the other
    with threads.limit(n_jobs):
        table = open_labelled(X, y, sample_weight, both, client, needs_weights=False)
        labelled = discover(table, new.spec, features=False)
        shared = {key: getattr(labelled, key) for key in ("label", "favorable", "weight", "groups")}
        encoders = [Encoder(policy.spec.model_copy(update=shared)) for policy in (incumbent, new)]
        results = list(table.map(partial(_play_both, [incumbent.game, new.game], encoders), "Comparing"))
    old, fresh = (
        judge(
            (result[0][side] for result in results),
            labelled,
            class_weight,
            **setting_of(policy.game, new.recourse_weight),
        )
        for side, policy in enumerate((incumbent, new))
    )
    counts, weights = np.sum([result[1] for result in results], axis=0)
    weights = weights * class_factors(class_weight, labelled, weights[0].sum(axis=0))
    rows = [
        (
            when,
            who,
            round(counts[moment, kind].sum()),
            weights[moment, kind].sum(),
            share(weights[moment, kind, 0], weights[moment, kind].sum()),
        )
        for moment, when in enumerate(MOMENTS)
        for kind, who in enumerate(SWAPS)
    ]
    return Comparison(
        old, fresh, pl.DataFrame(rows, ["when", "swap", "rows", "share", "bad_rate"], orient="row")
    )


def _play_both(games: list[Game], encoders: list[Encoder], part: Part) -> tuple[list[Tally], np.ndarray]:
    """Return each policy's sums, and (rows or weight, moment, swap, label) totals.

    Someone whom only one policy refers swaps in or out, since a referral is no approval. A person is as keen
    under one policy as under the other, so both approve them with the lesser of their two chances.
    """
    if encoders[0].spec.names() != encoders[1].spec.names():
        part = replace(part, matrix=None)
    tallies, approvals = [], np.zeros((len(games), len(MOMENTS), part.rows))
    favorable, weights, judged = np.zeros(part.rows, int), np.zeros(part.rows), np.zeros(part.rows, bool)
    for game, encoder, approved in zip(games, encoders, approvals, strict=True):
        people = encoder.admit(part, labelled=True)
        outcomes, rows = (
            game.outcomes(people.values, game.budget_of(people)),
            people.row_numbers - part.first_row,
        )
        tallies.append(tally(people, outcomes))
        approved[:, rows] = outcomes.shares[APPROVED], 1 - outcomes.shares[DENIED]
        favorable[rows], weights[rows], judged[rows] = people.favorable, people.weights, True
    old, new, both = *approvals, approvals.min(axis=0)
    chances = np.stack([1 - approvals.max(axis=0), new - both, old - both, both], axis=1)
    labels = np.eye(2)[favorable]
    return tallies, np.array([chances @ (labels * amounts[:, None]) for amounts in (judged, weights)])
