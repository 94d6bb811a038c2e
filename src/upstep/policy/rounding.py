"""A rule in whole points, as a policy of its own, and the decisions that rounding changes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from upstep import threads
from upstep.display import Grid, Result, percent
from upstep.files.columns import listing
from upstep.models.interface import Model
from upstep.models.points import USUAL_SCALE
from upstep.models.reference import describe_sample
from upstep.models.rounding import round_card
from upstep.models.scales import Calibration
from upstep.models.scorecard import SLOPE, as_scorecard
from upstep.people.encode import People
from upstep.people.population import Census, Sample, load_applicants
from upstep.policy.policy import Policy


@dataclass(frozen=True, repr=False)
class Rounding(Result):
    """The rounded rule, whose score is its total less its cutoff, and how it differs on some rows."""

    policy: Policy
    rows: int  # that were not referred
    newly_approved: int
    newly_denied: int

    @property
    def changed(self) -> int:
        return self.newly_approved + self.newly_denied

    def to_polars(self) -> pl.DataFrame:
        return self.policy.points_table()

    def grids(self) -> list[Grid]:
        note = (
            f"Rounding changes {self.changed:,} of {self.rows:,} decisions "
            f"({percent(self.changed / self.rows, 2)}): {self.newly_approved:,} are now approved, "
            f"and {self.newly_denied:,} now denied."
        )
        if lines := [name for name, own in self.policy.weights.items() if own.get(SLOPE, 0) % 1]:
            note += (
                f" Points per unit keep the decimals that they need, in {listing(lines)}. "
                "For whole totals, give those features bins."
            )
        return [Grid("", [], [], note)]


def round_points(
    policy: Policy,
    X: Any,
    *,
    scale: tuple[float, float, float] = USUAL_SCALE,
    sample_weight: Any = None,
    client: Any = None,
    n_jobs: int | None = None,
) -> Rounding:
    """Round a rule's points to whole numbers, and count the rows of `X` whose decision that changes.

    `scale` holds the arguments of `points_table`. The rows need no labels, and become the new reference.
    """
    with threads.limit(n_jobs):
        population = load_applicants(policy.spec, X, sample_weight, client)
        rounded = population.sample.apply(partial(_rounded, policy, scale, population.census))
        counts = population.people.map(partial(_changes, policy.model, rounded.model), "Comparing")
        return Rounding(rounded, *np.sum(list(counts), axis=0).tolist())


def _rounded(policy: Policy, asked: tuple[float, float, float], census: Census, sample: Sample) -> Policy:
    old, scale, people = as_scorecard(policy.model, "rounding"), policy.points_scale(*asked), sample.people
    card, points = round_card(old, scale, people)
    factor, odds = abs(scale.per_score), policy.calibration
    if odds:  # whose mean log-odds stay as they were
        shift = np.average(
            old.score(people.values) - card.score(people.values) / factor, weights=people.weights
        )
        odds = Calibration(slope=odds.slope / factor, intercept=odds.intercept + odds.slope * shift)
    return replace(
        policy,
        model=card,
        calibration=odds,
        reference=describe_sample(card, sample, census),
        points=points,
        cutoff_moved=policy.cutoff_moved * factor,
        provenance=policy.provenance and policy.provenance.model_copy(update={"rounded": True}),
    )


def _changes(old: Model, new: Model, people: People) -> tuple[int, int, int]:
    before, after = (model.score(people.values) >= 0 for model in (old, new))
    return len(people), int((after & ~before).sum()), int((before & ~after).sum())
