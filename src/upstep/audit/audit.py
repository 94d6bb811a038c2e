"""What a rule does to whom, and how far that depends on what was assumed."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from upstep import threads
from upstep.audit import breakdown
from upstep.audit.bins import BinTable, count_bins
from upstep.audit.improvement import CAUSAL
from upstep.audit.measures import Measures, measure_sample
from upstep.display import Grid, Result, number, percent
from upstep.people.labels import ClassWeight
from upstep.people.population import Population, summarise
from upstep.policy.evaluation import Evaluation, conclude, play, setting_of
from upstep.policy.policy import Policy
from upstep.policy.provenance import Rows


@dataclass(frozen=True, repr=False)
class Audit(Result):
    """The figures of all rows, and further measures, which a large table gets from a sample."""

    policy: Policy
    evaluation: Evaluation
    measures: Measures
    bins: BinTable
    table: Rows  # to set against the training rows

    @property
    def split(self) -> pl.DataFrame:
        """The outcome split for everyone, by true label and by group, with 95% intervals."""
        return breakdown.outcome_split(self.evaluation)

    @property
    def gaps(self) -> pl.DataFrame:
        """For each group column, the lowest approval rate over the highest, and the widest gaps."""
        return breakdown.gaps(self.evaluation)

    @property
    def alterations(self) -> dict[str, str]:
        """What was done to the rule since it was trained or imported."""
        policy, done = self.policy, {}
        if policy.cutoff_moved:
            scale = policy.points_scale()
            was = scale.cutoff - scale.per_score * policy.cutoff_moved
            done["Cutoff moved"] = f"from {was:.5g} to {scale.cutoff:.5g} points"
        if policy.provenance and policy.provenance.rounded:
            done["Rounded"] = "to whole points"
        return done

    def to_polars(self) -> pl.DataFrame:
        return self.split

    def to_dict(self) -> dict[str, Any]:
        """Return all figures ready for JSON."""
        own, made = self.measures, self.policy.provenance
        frames = {
            name: getattr(own, name) for name in ("costs", "effort", "sensitivity", "ranking", "calibration")
        }
        tables = {
            name: frame.fill_nan(None).to_dicts()
            for name, frame in ({"split": self.split, "gaps": self.gaps} | frames).items()
        }
        plain = {
            name: getattr(own, name) for name in ("manipulation_share", "favorable_before", "favorable_after")
        }
        return (
            {"figures": self.evaluation.to_dict()}
            | tables
            | self.bins.to_dict()
            | {"table": dict(self.table), "provenance": made and made.model_dump()}
            | {"cutoff_moved": self.policy.cutoff_moved}
            | {k: v if v == v else None for k, v in plain.items()}
        )

    def sections(self) -> dict[str, Grid]:
        own = self.measures
        effort = [
            [name, role, percent(share), percent(movers)]
            for name, role, share, movers in own.effort.head(15).iter_rows()
        ]
        sensitivity = [
            [
                f"× {row['cost_factor']:g}",
                percent(row["responsive_share"], 0),
                *(
                    percent(row[name])
                    for name in ("accuracy", "recourse_fraction", "only_by_gaming", "bad_rate")
                ),
            ]
            for row in own.sensitivity.iter_rows(named=True)
        ]
        costs = [
            [who, *map(number, quantiles), percent(none)] for who, *quantiles, none in own.costs.iter_rows()
        ]
        ranking = [
            [when, number(auc, 3), number(ks, 3), percent(bad)]
            for when, auc, ks, bad in own.ranking.iter_rows()
        ]
        calibration = [
            [str(band), number(score), percent(predicted), percent(observed)]
            for band, score, predicted, observed in own.calibration.iter_rows()
        ]
        improvement = [
            ["Before improving", percent(own.favorable_before)],
            ["After improving", percent(own.favorable_after)],
        ]
        manipulation = f"Manipulation is {percent(own.manipulation_share)} of all effort (squared cost)."
        assumed = f"Among {self.evaluation.people}."
        return {
            "figures": self.evaluation.grids()[0],
            "split": breakdown.split_grid(self.split),
            "groups": breakdown.group_grid(self.evaluation),
            "gaps": breakdown.gap_grid(self.gaps),
            "costs": Grid(
                "Cost of improving, for those denied as they stand",
                ["Who", "10%", "Median", "90%", "No path"],
                costs,
            ),
            "effort": Grid(
                "Where the effort goes when people may game",
                ["Feature", "Role", "Share of effort", "Movers who use it"],
                effort,
                f"{manipulation} {assumed}",
            ),
            "sensitivity": Grid(
                "If the assumptions are wrong",
                ["Costs", "Respond", "Accuracy", "Recourse", "Only by gaming", "Bad rate"],
                sensitivity,
                f"Each line changes the costs or the share who respond, from {self.evaluation.people}.",
            ),
            "ranking": Grid("Discrimination", ["Scores", "AUC", "KS", "Bad rate"], ranking, assumed),
            "calibration": Grid(
                "Calibration, if nobody moves",
                ["Score band", "Mean score", "Predicted favorable", "Observed"],
                calibration,
            ),
            "improvement": Grid(
                "Estimated favorable rate of those who can get in by improving, if they do just that",
                ["", ""],
                improvement,
                f"{assumed} {CAUSAL}",
            ),
            "information": self.bins.summary(),
            "provenance": made.grid(self.table, self.alterations)
            if (made := self.policy.provenance)
            else Grid("How the rule was made", ["", ""], list(map(list, self.alterations.items()))),
        }

    def grids(self) -> list[Grid]:
        return [grid for grid in self.sections().values() if grid.rows]


def audit_policy(
    policy: Policy,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    client: Any = None,
    n_jobs: int | None = None,
) -> Audit:
    """Audit a trained or imported policy on labelled rows, by default on the population as given."""
    with threads.limit(n_jobs):
        return audit_population(policy, load_judged(policy, X, y, sample_weight, client), class_weight)


def load_judged(policy: Policy, X: Any, y: Any, sample_weight: Any, client: Any) -> Population:
    """Read the labelled rows that a policy is judged on, and say who was referred."""
    spec, people = policy.labelled(X, y, sample_weight, client)
    population = summarise(people, spec)
    population.census.referrals.warn("left out of the figures")
    return population


def audit_population(policy: Policy, population: Population, class_weight: ClassWeight) -> Audit:
    spec, tallies = population.spec, population.people.map(partial(play, policy.game, None), "Evaluating")
    evaluation = conclude(tallies, spec, class_weight, **setting_of(policy.game, policy.recourse_weight))
    return Audit(
        policy,
        evaluation,
        population.sample.apply(partial(measure_sample, policy, spec, class_weight)),
        count_bins(policy, spec, population.people)[0],
        Rows.of(population.census.referrals.rows, population.census.hash),
    )
