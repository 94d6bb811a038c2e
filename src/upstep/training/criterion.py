"""What a fit is judged by: its settings turned into terms, and their true figures at every threshold."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from upstep.models.design import Design
from upstep.people.encode import People
from upstep.people.labels import class_factors
from upstep.policy.game import Game
from upstep.policy.objective import Objective
from upstep.response.interface import Response
from upstep.response.relaxed.norm import ForbiddenMoves
from upstep.spec.responders import Kinds, Responders
from upstep.training import goal, limits
from upstep.training.margins import (
    AT_ANY_COST,
    NO_DEAL,
    Deal,
    Margin,
    Margins,
    find_margins,
    gaming,
    margins_of,
)
from upstep.training.scan import Counts, Cuts, Scan, exact_cuts
from upstep.training.settings import Settings
from upstep.training.terms import AccuracyAndRecourse, DirectionPenalty, Term

Figures = dict[str, np.ndarray]  # by name, at each cut


@dataclass(frozen=True, eq=False)
class Criterion:
    """The objective is the sum of `terms` in the worst of `scenarios`. `limits` hold among `kinds`."""

    settings: Settings
    design: Design
    response: Response

    @cached_property
    def main_term(self) -> AccuracyAndRecourse:
        ratio = float(self.settings.goal.loss_ratio or 1)
        return AccuracyAndRecourse(Objective(self.settings.recourse_weight, ratio))

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        eta = self.settings.direction_penalty
        if self._forbidden and 0 < eta < np.inf:
            return self.main_term, DirectionPenalty(eta, self._forbidden)
        return (self.main_term,)

    @property
    def constraints(self) -> np.ndarray:
        """Rows such that `rows @ θ <= 0` must hold. An infinite η is a constraint, not a term."""
        if self._forbidden and self.settings.direction_penalty == np.inf:
            return self._forbidden.rows
        return np.empty((0, self.design.size))

    @cached_property
    def limits(self) -> dict[str, limits.Limit]:
        return {figure: limits.BY_FIGURE[figure] for figure in goal.limits(self.settings.goal)}

    @cached_property
    def scenarios(self) -> tuple[Kinds, ...]:
        """The kinds of people around each budget that the rule should withstand."""
        return tuple(map(self._responders.at, self.settings.budgets() or (self.response.actions.budget,)))

    @cached_property
    def kinds(self) -> Kinds:
        """Those around the usual budget. Where no term or limit needs them, the poorest save a search."""
        usual = self._responders.at(self.response.actions.budget)
        return usual if self.limits or usual in self.scenarios else self.scenarios[0]

    @cached_property
    def can_improve(self) -> bool:
        return bool(self.response.actions.of("improvable"))

    @cached_property
    def deciding(self) -> list[Margin]:
        """The margins on which a figure turns, but for the one at any cost, which may be infinite."""
        margins = {margin for term, kinds in self._counted for margin in term.margins(kinds)}
        return sorted(margins.union(margins_of(self.kinds, gaming)) - {AT_ANY_COST})

    def deal(self, turns: np.ndarray) -> Deal:
        """Deal the kinds' budgets in turn, unless a limit or another scenario needs them one by one."""
        budgets = tuple(budget for _, budget in self.kinds if budget)
        if len(budgets) < 2 or len(self.scenarios) > 1 or self.limits:
            return NO_DEAL
        return Deal(budgets, np.take(budgets, turns % len(budgets)))

    def class_factors(self, people: People) -> np.ndarray:
        totals = np.bincount(people.favorable, people.weights, 2)
        return class_factors(self.settings.class_weight, self.design.slots.spec, totals)

    def game(self, theta: np.ndarray, offset: float = 0.0) -> Game:
        return Game(self.design.scorecard(theta, offset), self.settings.response, self.response)

    def margins(
        self,
        theta: np.ndarray,
        people: People,
        scores: np.ndarray | None = None,
        gap: float = 0.0,
        deal: Deal = NO_DEAL,
    ) -> Margins:
        return find_margins(
            self.response, self.design.scorecard(theta), people.values, self._margins, scores, gap, deal
        )

    def exact_cuts(self, margins: Margins) -> Cuts:
        most = min((own.most_cuts for own in self.limits.values() if own.most_cuts), default=None)
        return exact_cuts(margins, self.deciding, most)

    def count(self, scan: Scan, factors: np.ndarray) -> Counts:
        weights = scan.people.weights
        distinct = {id(scan.margins[own]): own for own in self._margins}
        approved = {key: scan.approved(own, weights) for key, own in distinct.items()}
        sums: dict[Hashable, np.ndarray] = {own: approved[id(scan.margins[own])] for own in self._margins}
        for term, kinds in self._counted:
            sums |= term.tally(scan, kinds)
        return Counts(scan.cuts.values, factors, scan.classes(weights).sum(axis=1), sums)

    def exact_counts(self, theta: np.ndarray, people: People, deal: Deal = NO_DEAL) -> Counts:
        """Count a whole table at every cut that makes a difference, with exact responses."""
        margins = self.margins(theta, people, deal=deal)
        return self.count(Scan(people, theta, margins, self.exact_cuts(margins)), self.class_factors(people))

    def objective(self, counts: Counts) -> np.ndarray:
        terms = [[term.count(counts, kinds) for term in self.terms] for kinds in self.scenarios]
        return np.sum(terms, axis=1).min(axis=0)

    def figures(self, counts: Counts) -> Figures:
        """Return figures at each cut. The objective and accuracy take class weights; rates do not."""
        main, scenarios = self.main_term, self.scenarios
        return {
            "cut": counts.cuts,
            "objective": self.objective(counts),
            "accuracy": np.min([1 - sum(main.errors(counts, own)) for own in scenarios], axis=0),
            "recourse_fraction": np.min([main.recourse_fraction(counts, own) for own in scenarios], axis=0),
            "approval_rate": counts.share(gaming, self.kinds),
            # With nothing to improve, being locked out is only being denied, which the objective weighs.
            "locked_share": limits.locked_share(counts) * self.can_improve,
        } | {figure: limit.count(counts, self.kinds) for figure, limit in self.limits.items()}

    def threshold_gap(self, counts: Counts) -> float:
        """Bound what a threshold between two cuts could add: it changes only those who lie between them."""
        between = max(np.max(-np.diff(counts.class_factors @ counts.sums[own])) for own in self.deciding)
        objective = self.main_term.objective
        return float(between * (max(objective.error_costs) + objective.recourse_weight))

    @property
    def _responders(self) -> Responders:
        return self.design.slots.spec.responders(self.settings.response)

    @property
    def _margins(self) -> list[Margin]:
        return [*self.deciding, AT_ANY_COST]

    @cached_property
    def _counted(self) -> list[tuple[Term, Kinds]]:
        limited = [(limit, self.kinds) for limit in self.limits.values()]
        return [*((term, kinds) for term in self.terms for kinds in self.scenarios), *limited]

    @cached_property
    def _forbidden(self) -> ForbiddenMoves | None:
        return self.response.forbidden_moves(self.design)
