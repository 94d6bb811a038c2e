"""Read a spec back against the data, and find what a policy's advice takes for granted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import tomli_w

from upstep import threads
from upstep.audit.loopholes import RewardedBlank, Twin, find_rewarded_blanks, find_twins
from upstep.audit.relations import Relation, count_breaks, find_relations
from upstep.audit.sentences import NOTHING_ACTIONABLE, describe_features, describe_game
from upstep.audit.states import Misranked, find_misranked
from upstep.display import Grid, Result, percent
from upstep.errors import DataError
from upstep.files.columns import Columns
from upstep.files.part import Part
from upstep.people.encode import LABEL, Encoder, People
from upstep.people.partitions import Partitions, open_table
from upstep.people.population import Population, load_population, summarise
from upstep.policy.policy import Policy
from upstep.response.actions import ActionSet
from upstep.response.moves import affordable
from upstep.response.referee import Referee
from upstep.spec import Rule, Spec

MOST_RELATIONS, MOST_UNGUARDED = 20, 6
MOST_WARNINGS = 3  # of each kind, after a fit
OFTEN = 0.01  # the share of plans that must break a relation for a fit to mention it


@dataclass(frozen=True, repr=False)
class Check(Result):
    """What the spec says once the data has filled its gaps, and where the two disagree."""

    spec: Spec
    rows: int
    rule_breaks: dict[str, float]  # the share of rows that break each rule as they stand
    out_of_bounds: dict[str, float]
    immovable: tuple[str, ...]  # actionable features that nobody can move within the usual budget
    relations: tuple[Relation, ...] | None  # those that advice breaks; None without a policy
    unguarded: tuple[Rule, ...]  # relations that this advice keeps, though the spec does not make it
    misranked: tuple[Misranked, ...] | None  # None without a policy and labels
    rewarded_blanks: tuple[RewardedBlank, ...] | None  # None without a policy
    twins: tuple[Twin, ...]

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
        notes = []
        if outside := ", ".join(f"{name} {percent(share, 2)}" for name, share in self.out_of_bounds.items()):
            notes.append(f"Rows that are outside a feature's bounds, and need not move: {outside}.")
        if self.immovable:
            notes.append(f"Nobody can move these within the usual budget: {', '.join(self.immovable)}.")
        if not ActionSet(self.spec).actions:
            notes.append(NOTHING_ACTIONABLE)
        elif self.relations == ():
            notes.append("Advice breaks no simple relation that holds in every row.")
        if self.unguarded:
            notes.append("These also hold in every row. This advice keeps them, but other weights might not:")
            notes += [f"  {rule}" for rule in self.unguarded]
        grids = [_rules_grid(self.rule_breaks), Grid("", [], [], "\n".join(notes)), *self._lists()]
        if self.relations:
            note = "To keep advice within what the data shows, add these to the spec and fit again."
            fixed = sorted({name for own in self.relations for name in own.fixed})
            if still := ", ".join(name for name in fixed if not self.spec.features[name].follows):
                note += f" If {still} would really change along with the rest, also set follows = true there."
            grids.append(_relations_grid(self.relations, note, self.rules_to_add))
        return [grid for grid in grids if grid.rows or grid.note]

    def warnings(self, command: str) -> list[Grid]:
        """Return the findings that call for action, and refer to a command for the rest."""
        often = [own for own in self.relations or () if own.share >= OFTEN][:MOST_WARNINGS]
        grids = [
            _rules_grid({rule: share for rule, share in self.rule_breaks.items() if share}),
            Grid("", [], [], "" if ActionSet(self.spec).actions else NOTHING_ACTIONABLE),
            *self._lists(MOST_WARNINGS),
            _relations_grid(often, f"`{command}` gives the rules to add to the spec." * bool(often)),
        ]
        return [grid for grid in grids if grid.rows or grid.note]

    def _lists(self, most: int | None = None) -> list[Grid]:
        lists = {
            "Unactionable features that nearly duplicate a changeable one": self.twins,
            "Blanks that outscore every real value": self.rewarded_blanks,
            "Codes and blanks that are ranked against their own bad rate": self.misranked,
        }
        return [_list_grid(title, found or (), most) for title, found in lists.items()]


def _list_grid(title: str, found: Sequence[Twin | RewardedBlank | Misranked], most: int | None) -> Grid:
    lines = [f"  {own}" for own in found[:most]]
    lines += [f"  `upstep check` lists {len(found) - len(lines)} more."] * (len(lines) < len(found))
    lines += dict.fromkeys(own.remedy for own in found[:most])
    return Grid(title, [], [], "\n".join(lines))


def _rules_grid(breaks: dict[str, float]) -> Grid:
    return Grid(
        "Rules", ["Rule", "Rows that break it"], [[rule, percent(own, 2)] for rule, own in breaks.items()]
    )


def _relations_grid(relations: Sequence[Relation], note: str, code: str = "") -> Grid:
    rows = [[str(own.rule), percent(own.improving_share), percent(own.gaming_share)] for own in relations]
    title = "Relations that hold in every row, and the share of plans that break them"
    return Grid(title, ["Relation", "Improving", "Gaming"], rows, note, code)


def check(
    subject: Spec | Policy, X: Any, y: Any = None, *, client: Any = None, n_jobs: int | None = None
) -> Check:
    """Check a spec against a table, which needs no labels.

    Given a policy, check its advice too and, if there are labels, how it ranks special codes and blanks.
    """
    spec, policy = (subject, None) if isinstance(subject, Spec) else (subject.spec, subject)
    with threads.limit(n_jobs):
        wanted = Columns.of(spec, (), [spec.label, spec.weight] if policy else ())
        table = open_table(X, wanted, {LABEL: y}, client)
        population = load_population(table, spec, labelled=False)
        return check_population(population, policy, _with_labels(table, spec) if policy else None)


def _with_labels(table: Partitions[Part], spec: Spec) -> Population | None:
    """Return the rows that have a label, unless most have none, as with new applicants."""
    if spec.favorable is None or not {LABEL, spec.label} & next(table.map(_column_names)):
        return None
    try:
        return summarise(table.derive(partial(Encoder(spec).admit, labelled=True)), spec)
    except DataError:
        return None


def _column_names(part: Part) -> set[str]:
    return set(part.columns)


def check_population(population: Population, policy: Policy | None, labelled: Population | None) -> Check:
    spec = population.spec if policy is None else policy.spec
    actions = ActionSet(spec)
    parts = population.people.map(partial(_count, actions, Referee(spec)), "Checking")
    rows, breaks, outside, movers = (np.sum(own, axis=0) for own in zip(*parts, strict=True))
    names = spec.names()
    found = () if policy is None else find_relations(policy.game, population)
    broken = [own for own in found if own.share]
    return Check(
        spec,
        int(rows),
        {str(rule): float(count / rows) for rule, count in zip(spec.rules, breaks, strict=True)},
        {name: float(count / rows) for name, count in zip(names, outside, strict=True) if count},
        tuple(names[column] for column in actions.changeable("all") if not movers[column]),
        None if policy is None else tuple(broken[:MOST_RELATIONS]),
        tuple(own.rule for own in found if not own.share)[:MOST_UNGUARDED],
        labelled.sample.apply(partial(find_misranked, policy.model)) if policy and labelled else None,
        find_rewarded_blanks(policy.model, population) if policy else None,
        population.sample.apply(partial(find_twins, actions, population.summaries)),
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
