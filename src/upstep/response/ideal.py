"""The paper's people, who can move anywhere (Theorem 1)."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from upstep.models.design import Design
from upstep.models.scorecard import Scorecard, Slots
from upstep.response.actions import KINDS, ActionSet
from upstep.response.moves import Budget, Moves, Request, affordable
from upstep.response.referee import Referee
from upstep.response.relaxed.norm import ForbiddenMoves, NormReach
from upstep.response.relaxed.reach import RelaxedReach
from upstep.spec import Spec

if TYPE_CHECKING:
    from upstep.response.feasible import FeasibleResponse


def without_limits(spec: Spec) -> Spec:
    """Return the spec as ideal people see it: its costs, and none of its limits."""
    free = {"direction": "any", "max_change": None}
    unbounded = free | {"min": -np.inf, "max": np.inf, "step": 0, "valid": None}
    features = {
        name: feature.model_copy(update=free if feature.categorical else unbounded)
        if feature.actionable
        else feature
        for name, feature in spec.features.items()
    }
    # Taking limits away leaves a spec valid, so it is not checked again.
    return spec.model_copy(update={"features": features, "rules": (), "refer": ()})


class IdealResponse:
    """Reach is `budget·sqrt(wᵀSw)`, and the cheapest move is `need·Sw / wᵀSw`."""

    def __init__(self, slots: Slots) -> None:
        self.referee = Referee(without_limits(slots.spec))
        self.actions = ActionSet(self.referee.spec)
        self.ignores_limits = bool(self.actions.actions)
        # Theorem 1 covers plain numbers. Caps, bins, categories and missing values need the search.
        self._closed_form = {*slots.tabled, *slots.capped}.isdisjoint(self.actions.changeable("all"))
        self._matrices = {using: self.actions.cost_matrix(using) for using in KINDS}

    def reach(
        self, card: Scorecard, values: np.ndarray, using: str, budget: Budget, gap: float = 0.0
    ) -> np.ndarray:
        if not self._closed_form:
            return self._search.reach(card, values, using, budget, gap)
        rate = self._steepest(card, using)[1]
        return np.full(len(values), budget * rate if rate else 0.0)

    def cheapest(
        self, card: Scorecard, values: np.ndarray, scores: np.ndarray, using: str, request: Request
    ) -> Moves:
        if request.restricts or not self._closed_form:
            return self._search.cheapest(card, values, scores, using, request)
        direction, rate = self._steepest(card, using)
        need = request.margin - scores
        cost = need / rate if rate else np.full(len(values), np.inf)
        cost[~affordable(cost, request.budget)] = np.inf
        moved, movers = values.copy(), np.flatnonzero(np.isfinite(cost))
        # On the boundary itself, rounding would deny about half of the movers.
        overshoot = 4 * (card.rounding_error(values[movers]) + np.spacing(need[movers]))
        while len(movers):
            moved[movers] = values[movers] + np.outer((need[movers] + overshoot) / rate, direction)
            short = card.score(moved[movers]) < request.margin
            movers, overshoot = movers[short], 4 * overshoot[short]
        return Moves(moved, cost, np.ones(len(values), bool))

    def relaxed_reach(self, design: Design, values: np.ndarray, matrix: np.ndarray) -> RelaxedReach:
        if not self._closed_form:
            return self._search.relaxed_reach(design, values, matrix)
        return NormReach(design, self.actions)

    def forbidden_moves(self, design: Design) -> ForbiddenMoves | None:
        moves = ForbiddenMoves.of(design, self.actions)
        return moves if len(moves.rows) else None

    def _steepest(self, card: Scorecard, using: str) -> tuple[np.ndarray, float]:
        """Return the best move of cost 1, and its gain."""
        matrix = self._matrices[using]
        direction = matrix @ card.slopes
        # Training holds a forbidden move at zero; under correlated costs, rounding leaves a trace of it.
        direction[np.abs(direction) <= 1e-9 * (np.abs(matrix) @ np.abs(card.slopes))] = 0
        rate = float(np.sqrt(max(card.slopes @ direction, 0)))
        return direction / (rate or 1), rate

    @cached_property
    def _search(self) -> "FeasibleResponse":
        from upstep.response.feasible import FeasibleResponse  # Numba is slow to import

        return FeasibleResponse(Slots(self.referee.spec))
