"""People who obey bounds, directions, steps, categories and rules."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from upstep.response import search
from upstep.response.moves import BUDGET_TOLERANCE, Moves, Referee, Request
from upstep.response.problem import Model
from upstep.response.records import Workspace, workspace
from upstep.response.scorecard import Scorecard, Slots
from upstep.threads import parallel_map

# The search gives up on a person after this many nodes times levers, which is about a second.
MAX_EFFORT = 30_000_000
REACH_EFFORT = 300_000  # training settles for the best move found by then
RULE_TOLERANCE = 1e-7  # in cost units
_NO_NEEDS, _NOT_FROZEN, _NO_PLANS = np.empty((0, 2)), np.empty((1, 0), bool), np.empty((1, 0, 0), bool)


class FeasibleResponse:
    """Exact reach and cheapest moves, for any weights on one spec."""

    def __init__(self, slots: Slots, max_effort: int = MAX_EFFORT) -> None:
        self.referee = Referee(slots)
        self.max_effort = max_effort
        self._models: dict[str, Model] = {}
        self._scratch = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return FeasibleResponse, (self.referee.slots, self.max_effort)

    def model(self, using: str) -> Model:
        if using not in self._models:
            self._models[using] = Model(self.referee, using)
        return self._models[using]

    def reach(self, card: Scorecard, values: np.ndarray, using: str, budget: float) -> np.ndarray:
        """Return the most score that each person can gain within the budget."""

        def solve(rows: slice) -> np.ndarray:
            block = np.array(values[rows], order="C")
            return self._search(card, block, _NO_NEEDS, using, Request(budget), REACH_EFFORT)[0]

        return np.concatenate(parallel_map(solve, self._blocks(len(values), using)))

    def cheapest(
        self, card: Scorecard, values: np.ndarray, scores: np.ndarray, using: str, request: Request
    ) -> Moves:
        """Return each person's cheapest move to `request.margin`, confirmed by the score itself."""
        moves = Moves(np.array(values, order="C"), np.empty(len(values)), np.empty(len(values), bool))

        def solve(rows: slice) -> None:
            own = Moves(moves.values[rows], moves.cost[rows], moves.proved[rows])
            self._confirm(card, values[rows], scores[rows], using, _select(request, rows), own)

        parallel_map(solve, self._blocks(len(values), using))
        return moves

    def _confirm(
        self, card: Scorecard, old: np.ndarray, scores: np.ndarray, using: str, request: Request, moves: Moves
    ) -> None:
        """Search until every move passes the score and the referee.

        A move whose gain ties with the need may round either way. The first try allows it; whoever
        that fails must clear the need by a growing margin.
        """
        error, need = card.rounding_error(old), request.margin - scores
        rows: Any = slice(None)
        new = moves.values
        for allowance in (-1.0, 4.0, 1e3, 1e6):
            needs = need[rows, None] + error[rows, None] * [allowance, max(2 * allowance, 4)]
            own = _select(request, rows)
            cost, proved = self._search(card, new, needs, using, own, self.max_effort)
            for person in np.flatnonzero(~proved):
                one = _select(own, slice(person, person + 1))
                start, wanted = old[rows][person], need[rows][person]
                general = self.solve_generally(card, start, wanted, using, one)
                proved[person] = general.proved[0] and general.cost[0] <= cost[person] * (1 + 1e-6)
                if general.cost[0] < cost[person]:
                    new[person], cost[person] = general.values[0], general.cost[0]
            failed = np.isfinite(cost) & self._fails(card, old[rows], new, request)
            if new is not moves.values:
                moves.values[rows] = new
            moves.cost[rows], moves.proved[rows] = cost, proved
            if not failed.any():
                return
            rows = np.arange(len(old))[rows][failed]
            new = np.array(old[rows], order="C")
        moves.values[rows], moves.cost[rows], moves.proved[rows] = new, np.inf, False

    def _fails(self, card: Scorecard, old: np.ndarray, new: np.ndarray, request: Request) -> np.ndarray:
        failed = card.score(new) < request.margin
        return failed | self.referee.breaks_rules(old, new, RULE_TOLERANCE) if self.referee.rules else failed

    def solve_generally(
        self, card: Scorecard, values: np.ndarray, need: float, using: str, request: Request
    ) -> Moves:
        """Solve for one person with SCIP."""
        from upstep.response.general import solve_with_scip  # slow to import, and seldom needed

        model, work = self.model(using), self._workspace(using)
        old = np.array(values[None], order="C")
        budget, max_changes, frozen, earlier = _arguments(request, model)
        search.lay_out_one(model.problem, work, card.weights, old[0], frozen[0], budget)
        steepest = np.abs(card.slopes * self.referee.units).max() + np.abs(card.weights).max() * bool(
            card.slots.tabled
        )
        for allowance in (0.0, 1e-8 * (steepest + abs(need))):
            found, proved = solve_with_scip(
                model.problem,
                work,
                need + allowance,
                model.headroom(old)[0],
                earlier[0],
                budget,
                max_changes,
                request.time_limit,
            )
            if not found:
                return Moves(old, np.array([np.inf]), np.array([proved]))
            new = old.copy()
            search.read_off_one(model.problem, work, new[0])
            if not self._fails(card, old, new, request)[0]:
                return Moves(new, self.referee.cost(old, new), np.array([proved]))
        return Moves(old, np.array([np.inf]), np.array([False]))

    def _search(
        self,
        card: Scorecard,
        values: np.ndarray,
        needs: np.ndarray,
        using: str,
        request: Request,
        effort: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        model = self.model(using)
        budget, max_changes, frozen, earlier = _arguments(request, model)
        results, proved = np.empty(len(values)), np.empty(len(values), bool)
        problem, work, headroom = model.problem, self._workspace(using), model.headroom(values)
        search.search(
            problem,
            work,
            card.weights,
            values,
            needs,
            headroom,
            frozen,
            earlier,
            budget,
            max_changes,
            effort,
            results,
            proved,
        )
        return results, proved

    def _workspace(self, using: str) -> Workspace:
        if not hasattr(self._scratch, using):
            work = workspace(self.model(using).problem)
            work.goal["quantum"] = self.model(using).quantum
            setattr(self._scratch, using, work)
        return getattr(self._scratch, using)

    def _blocks(self, people: int, using: str) -> list[slice]:
        """Cut people into blocks that share out evenly, and return to Python often enough to interrupt."""
        problem = self.model(using).problem
        load = len(problem.levers) + 4 * len(problem.curvature)
        count = (
            max(-(-people * (load + 4) // 2**16), 1) if people < 128 else 2 * -(-people * (load + 4) // 2**17)
        )
        return [slice(people * block // count, people * (block + 1) // count) for block in range(count)]


def _arguments(request: Request, model: Model) -> tuple[float, int, np.ndarray, np.ndarray]:
    return (
        float(request.budget * (1 + BUDGET_TOLERANCE)) ** 2,
        min(request.max_changes or len(model.columns), len(model.columns)),
        _NOT_FROZEN if request.frozen is None else np.ascontiguousarray(request.frozen),
        _NO_PLANS if request.earlier is None else np.ascontiguousarray(request.earlier),
    )


def _select(request: Request, rows: Any) -> Request:
    if request.frozen is None and request.earlier is None:
        return request
    frozen, earlier = (None if own is None else own[rows] for own in (request.frozen, request.earlier))
    return replace(request, frozen=frozen, earlier=earlier)
