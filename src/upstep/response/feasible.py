"""People who obey bounds, directions, steps, categories and rules."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from upstep.response import search
from upstep.response.moves import BUDGET_TOLERANCE, Moves, Referee, Request
from upstep.response.problem import Model
from upstep.response.records import FINE_GAP, Workspace, workspace
from upstep.response.scorecard import Scorecard, Slots
from upstep.threads import parallel_map

# The search gives up on a person after this many nodes times levers, which is about a second.
MAX_EFFORT = 30_000_000
ROUGH_EFFORT = 300_000  # where a gap is allowed, the best move found by then will do
RULE_TOLERANCE = 1e-7  # in cost units
# For each attempt, in rounding errors of the score: the gain that counts as enough, and the gain to aim for.
_ALLOWANCES = np.array([[-1, 4], [4, 8], [1e3, 2e3], [1e6, 2e6]])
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

    def reach(
        self, card: Scorecard, values: np.ndarray, using: str, budget: float, gap: float = 0.0
    ) -> np.ndarray:
        """Return the most score that each person can gain within the budget, or up to a share `gap` less."""

        def solve(rows: slice) -> np.ndarray:
            block = np.array(values[rows], order="C")
            effort = ROUGH_EFFORT if gap else MAX_EFFORT
            return self._search(card, block, _NO_NEEDS, using, Request(budget, gap=gap), effort)[0]

        return np.concatenate(parallel_map(solve, self._blocks(len(values), using)))

    def cheapest(
        self, card: Scorecard, values: np.ndarray, scores: np.ndarray, using: str, request: Request
    ) -> Moves:
        """Return each person's cheapest move to `request.margin`, confirmed by the score itself."""

        def solve(rows: slice) -> Moves:
            return self._confirmed(card, values[rows], scores[rows], using, _select(request, rows))

        parts = parallel_map(solve, self._blocks(len(values), using))
        moves = parts[0] if len(parts) == 1 else Moves(*map(np.concatenate, zip(*parts, strict=True)))
        for person in () if moves.proved.all() else np.flatnonzero(~moves.proved):
            own = _select(request, slice(person, person + 1))
            general = self.solve_generally(card, values[person], scores[person], using, own)
            no_worse = general.cost[0] <= moves.cost[person] * (1 + FINE_GAP)
            moves.proved[person] = general.proved[0] and no_worse
            if general.cost[0] < moves.cost[person]:
                moves.values[person], moves.cost[person] = general.values[0], general.cost[0]
        return moves

    def solve_generally(
        self, card: Scorecard, values: np.ndarray, score: float, using: str, request: Request
    ) -> Moves:
        """Solve for one person with SCIP.

        SCIP settles the discrete choices. Its tolerances are too loose for advice, so the search then
        places whatever can move smoothly.
        """
        from upstep.response.general import solve_with_scip  # slow to import, and seldom needed

        model, work = self.model(using), self._workspace(using)
        old = np.array(values[None], order="C")
        budget, max_changes, frozen, earlier = _arguments(request, model)
        problem, headroom = model.problem, model.headroom(old)[0]
        for excess in (0.0, 1e-5):
            search.lay_out_one(problem, work, card.weights, old[0], frozen[0], budget)
            found, proved = solve_with_scip(
                problem,
                work,
                request.margin - score,
                excess,
                headroom,
                earlier[0],
                budget,
                max_changes,
                request.time_limit,
            )
            if not found:
                return Moves(old, np.array([np.inf]), np.array([proved]))
            moves = self._confirmed(card, old, np.array([score]), using, request, pinned=True)
            if np.isfinite(moves.cost[0]):
                return Moves(moves.values, moves.cost, np.array([proved]))
        return Moves(old, np.array([np.inf]), np.array([False]))

    def _confirmed(
        self,
        card: Scorecard,
        old: np.ndarray,
        scores: np.ndarray,
        using: str,
        request: Request,
        pinned: bool = False,
        attempt: int = 0,
    ) -> Moves:
        """Search, and check each move against the score and the referee.

        A move whose gain ties with the need may round either way. The first attempt allows it; whoever
        that fails must clear the need by a growing margin.
        """
        new = np.array(old, order="C")
        if attempt == len(_ALLOWANCES):
            return Moves(new, np.full(len(old), np.inf), np.zeros(len(old), bool))
        needs = (request.margin - scores)[:, None] + card.rounding_error(old)[:, None] * _ALLOWANCES[attempt]
        cost, proved = self._search(
            card, new, needs, using, request, MAX_EFFORT if pinned else self.max_effort, pinned
        )
        failed = card.score(new) < request.margin
        if self.referee.rules:
            failed |= self.referee.breaks_rules(old, new, RULE_TOLERANCE)
        if (failed := failed & (cost < np.inf)).any():
            again = self._confirmed(
                card, old[failed], scores[failed], using, _select(request, failed), pinned, attempt + 1
            )
            new[failed], cost[failed], proved[failed] = again.values, again.cost, again.proved
        return Moves(new, cost, proved)

    def _search(
        self,
        card: Scorecard,
        values: np.ndarray,
        needs: np.ndarray,
        using: str,
        request: Request,
        effort: int,
        pinned: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        model = self.model(using)
        budget, max_changes, frozen, earlier = _arguments(request, model)
        results, proved = np.empty(len(values)), np.empty(len(values), bool)
        problem, work, headroom = model.problem, self._workspace(using), model.headroom(values)
        work.goal["least_gap"] = request.gap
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
            pinned,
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
