"""Read a spec back against the data, and find what a policy's advice takes for granted."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import tomli_w

from upstep import threads
from upstep.audit.relations import Relation, count_breaks, find_relations
from upstep.audit.sentences import NOTHING_ACTIONABLE, describe_features, describe_game
from upstep.display import Grid, Result, percent
from upstep.files.columns import Columns
from upstep.people.encode import People
from upstep.people.partitions import open_table
from upstep.people.population import Population, load_population
from upstep.policy.policy import Policy
from upstep.response.actions import ActionSet
from upstep.response.moves import affordable
from upstep.response.referee import Referee
from upstep.spec import Rule, Spec

MOST_RELATIONS, MOST_UNGUARDED = 20, 6


@dataclass(frozen=True, repr=False)
class Check(Result):
    """What the spec says once the data has filled its gaps, and where the two disagree."""

    spec: Spec
    rows: int
    rule_breaks: dict[str, float]  # the share of rows that break each rule as they stand
    out_of_bounds: dict[str, float]
    immovable: tuple[str, ...]  # actionable features that nobody can move within the budget
    relations: tuple[Relation, ...] | None  # those that advice breaks; None without a policy
    unguarded: tuple[Rule, ...]  # relations that this advice keeps, though the spec does not make it

    @property
    def rules_to_add(self) -> str:
        """The relations as text to append to the spec."""
        tables = (
            tomli_w.dumps(relation.rule.model_dump(exclude_none=True)) for relation in self.relations or ()
        )
        return "\n".join(f"[[rules]]\n{table}" for table in tables)

    def to_polars(self) -> pl.DataFrame:
        readings = describe_features(ActionSet(self.spec))
        rows = [(name, feature.role, readings[name]) for name, feature in self.spec.features.items()]
        return pl.DataFrame(rows, ["feature", "role", "description"], orient="row")

    def grids(self) -> list[Grid]:
        rows = [[name, sentence] for name, _, sentence in self.to_polars().iter_rows()]
        blocks = (
            f" Changes to {', '.join(block.features)} have correlated costs."
            for block in self.spec.cost_blocks
        )
        return [
            Grid(
                f"The spec, against {self.rows:,} rows",
                ["Feature", "Reading"],
                rows,
                describe_game(ActionSet(self.spec)) + "".join(blocks),
            ),
            *self.findings(),
        ]

    def findings(self) -> list[Grid]:
        """Return the tables that say where to look again."""
        grids = []
        if self.rule_breaks:
            rows = [[rule, percent(share, 2)] for rule, share in self.rule_breaks.items()]
            grids.append(Grid("Rules", ["Rule", "Rows that break it"], rows))
        notes = [
            f"{percent(share, 2)} of rows are outside the bounds of {name}; they need not move."
            for name, share in self.out_of_bounds.items()
        ]
        if self.immovable:
            notes.append(f"Nobody can move these within the budget: {', '.join(self.immovable)}.")
        if not ActionSet(self.spec).actions:
            notes.append(NOTHING_ACTIONABLE)
        elif self.relations == ():
            notes.append("Advice breaks no simple relation that holds in every row.")
        if self.unguarded:
            notes.append("These also hold in every row. This advice keeps them, but other weights might not:")
            notes += [f"  {rule}" for rule in self.unguarded]
        if notes:
            grids.append(Grid("", [], [], "\n".join(notes)))
        if self.relations:
            rows = [
                [str(own.rule), percent(own.improving_share, 0), percent(own.gaming_share, 0)]
                for own in self.relations
            ]
            note = "To keep advice within what the data shows, add these to the spec and fit again."
            fixed = sorted({name for own in self.relations for name in own.fixed})
            if still := ", ".join(name for name in fixed if not self.spec.features[name].follows):
                note += f" If {still} would really change along with the rest, also set follows = true there."
            title = "Relations that hold in every row, and the share of plans that break them"
            grids.append(Grid(title, ["Relation", "Improving", "Gaming"], rows, note, self.rules_to_add))
        return grids


def check(subject: Spec | Policy, X: Any, *, client: Any = None, n_jobs: int | None = None) -> Check:
    """Check a spec against a table, which needs no labels. Given a policy, check its advice too."""
    spec = subject if isinstance(subject, Spec) else subject.spec
    with threads.limit(n_jobs):
        population = load_population(open_table(X, Columns.of(spec), client=client), spec, labelled=False)
        return check_population(population, None if isinstance(subject, Spec) else subject)


def check_population(population: Population, policy: Policy | None) -> Check:
    spec = population.spec if policy is None else policy.spec
    actions = ActionSet(spec)
    parts = population.people.map(partial(_count, actions, Referee(spec)), "Checking")
    rows, breaks, outside, movers = (np.sum(own, axis=0) for own in zip(*parts, strict=True))
    names = spec.names()
    found = () if policy is None else find_relations(policy.game, population)
    broken = [own for own in found if own.improving_share or own.gaming_share]
    return Check(
        spec,
        int(rows),
        {str(rule): float(count / rows) for rule, count in zip(spec.rules, breaks, strict=True)},
        {name: float(count / rows) for name, count in zip(names, outside, strict=True) if count},
        tuple(names[column] for column in actions.changeable("all") if not movers[column]),
        None if policy is None else tuple(broken[:MOST_RELATIONS]),
        tuple(own.rule for own in found if not (own.improving_share or own.gaming_share))[:MOST_UNGUARDED],
    )


def _count(actions: ActionSet, referee: Referee, people: People) -> tuple[int, list[int], Any, Any]:
    """Count the rows, those that break each rule and, by feature, those out of bounds or able to move."""
    outside, movers = np.zeros((2, len(actions.columns)), int)
    for action in actions.actions:
        values = people.values[:, action.column]
        movers[action.column] += affordable(action.least_cost(values), actions.budget).sum()
    for shift in actions.shifts("all"):
        values = people.values[:, shift.column]
        amounts = values[~shift.feature.in_state(values)]
        outside[shift.column] = ((amounts < shift.limits.low) | (amounts > shift.limits.high)).sum()
    return len(people), count_breaks(referee, people), outside, movers
