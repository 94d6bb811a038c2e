"""People who obey bounds, directions, steps, categories and rules."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from upstep.models.design import Design
from upstep.models.scorecard import Scorecard, Slots
from upstep.response.actions import ActionSet
from upstep.response.moves import BUDGET_TOLERANCE, Moves, Request
from upstep.response.referee import Referee
from upstep.response.relaxed.separable import SeparableReach
from upstep.response.search import driver as search
from upstep.response.search.clauses import dragged, follower_units
from upstep.response.search.problem import ROLES, Model
from upstep.response.search.records import (
    EXACT_GAP,
    FINE_GAP,
    RULE_TOLERANCE,
    STRICT_GAP,
    Workspace,
    workspace,
)
from upstep.threads import check_interrupt, parallel_map

# The search gives up on a person after this many nodes times levers, which is about a second.
MAX_EFFORT = 30_000_000
ROUGH_EFFORT = 300_000  # where a gap is allowed, the best move found by then will do
TIE_EFFORT = 30_000  # equal weights can make countless moves tie, and all round the wrong way
SCIP_EXCESS = 1e-4  # in cost units: a margin that SCIP's tolerances cannot close


class _Attempt(NamedTuple):
    """How warily to search for someone whose earlier moves failed the check."""

    gains: tuple[float, float]  # in rounding errors of the score: what counts as enough, and what to aim for
    inset: float  # in cost units: how far to stay clear of knock-outs
    tolerance: float  # in cost units: by how much a move may miss a rule


_ATTEMPTS = (
    _Attempt((-1, 4), 0.0, 2 * RULE_TOLERANCE),
    _Attempt((4, 8), 0.0, 0.0),  # a margin so small could otherwise be won by missing a rule
    _Attempt((1e3, 2e3), 2 * RULE_TOLERANCE, 2 * RULE_TOLERANCE),
    _Attempt((1e6, 2e6), STRICT_GAP, 2 * RULE_TOLERANCE),
)
_NO_NEEDS, _NOT_FROZEN, _NO_PLANS = np.empty((0, 2)), np.empty((1, 0), bool), np.empty((1, 0, 0), bool)

Block = tuple[Model, slice | np.ndarray]  # some people's rows, and the model that they share


class FeasibleResponse:
    """Exact reach and cheapest moves, for any weights on one spec."""

    ignores_limits = False

    def __init__(self, slots: Slots, max_effort: int = MAX_EFFORT) -> None:
        self.actions, self.referee = ActionSet(slots.spec), Referee(slots)
        self.max_effort = max_effort
        self._followers = {
            using: dragged(self.referee, set(slots.spec.names(*roles))) for using, roles in ROLES.items()
        }
        self._models: dict[tuple[str, tuple[float, ...]], Model] = {}
        self._scratch = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return FeasibleResponse, (self.referee.slots, self.max_effort)

    def reach(
        self, card: Scorecard, values: np.ndarray, using: str, budget: float, gap: float = 0.0
    ) -> np.ndarray:
        """Return the most score that each person can gain within the budget, or up to a share `gap` less."""

        def solve(block: Block) -> None:
            model, rows = block
            own, effort = np.array(values[rows], order="C"), ROUGH_EFFORT if gap else MAX_EFFORT
            reach[rows] = _search(
                card, model, self._workspace(model), own, _NO_NEEDS, Request(budget, gap=gap), effort
            )[0]

        reach = np.empty(len(values))
        parallel_map(solve, list(self._blocks(values, using)))
        return reach

    def cheapest(
        self, card: Scorecard, values: np.ndarray, scores: np.ndarray, using: str, request: Request
    ) -> Moves:
        """Return each person's cheapest move to `request.margin`, confirmed by the score itself."""

        def solve(block: Block) -> None:
            model, rows = block
            found = self._confirmed(card, model, values[rows], scores[rows], request.of(rows))
            moves.values[rows], moves.cost[rows], moves.proved[rows] = found

        moves = Moves(np.empty(values.shape), np.empty(len(values)), np.empty(len(values), bool))
        parallel_map(solve, list(self._blocks(values, using)))
        for person in () if moves.proved.all() else np.flatnonzero(~moves.proved):
            own = request.of(slice(person, person + 1))
            general = self.solve_generally(card, values[person], scores[person], using, own)
            no_worse = general.cost[0] <= moves.cost[person] * (1 + FINE_GAP)
            moves.proved[person] = general.proved[0] and no_worse
            if general.cost[0] < moves.cost[person]:
                moves.values[person], moves.cost[person] = general.values[0], general.cost[0]
        # Where a cost is over a cutoff by less than the gap, only a search within the cutoff can tell.
        for cutoff in sorted(request.cutoffs, reverse=True):
            near = (moves.cost > cutoff * (1 + BUDGET_TOLERANCE)) & (moves.cost < cutoff * (1 + 3 * FINE_GAP))
            if near.any():
                rows = np.flatnonzero(near & moves.proved)
                own = replace(request.of(rows), budget=cutoff, cutoffs=())
                within = self.cheapest(card, values[rows], scores[rows], using, own)
                found, moves.proved[rows] = np.isfinite(within.cost), within.proved
                moves.values[rows[found]], moves.cost[rows[found]] = within.values[found], within.cost[found]
        return moves

    def relaxed_reach(self, design: Design, values: np.ndarray, matrix: np.ndarray) -> SeparableReach:
        return SeparableReach(design, self.actions, values, matrix)

    def forbidden_moves(self, design: Design) -> None:
        """These people make none."""

    def solve_generally(
        self, card: Scorecard, values: np.ndarray, score: float, using: str, request: Request
    ) -> Moves:
        """Solve for one person with SCIP.

        SCIP settles the discrete choices. Its tolerances are too loose for advice, so the search then
        places whatever can move smoothly.
        """
        old = np.array(values[None], order="C")
        model = next(self._blocks(old, using))[0]
        for excess in (0.0, SCIP_EXCESS):
            cost, proved = self.ask_scip(card, values, score, using, request, excess)
            if cost == np.inf:
                return Moves(old, np.array([np.inf]), np.array([proved]))
            moves = self._confirmed(card, model, old, np.array([score]), request, pinned=True)
            if np.isfinite(moves.cost[0]):
                return Moves(moves.values, moves.cost, np.array([proved]))
        return Moves(old, np.array([np.inf]), np.array([False]))

    def ask_scip(
        self,
        card: Scorecard,
        values: np.ndarray,
        score: float,
        using: str,
        request: Request,
        excess: float = 0.0,
    ) -> tuple[float, bool]:
        """Return SCIP's own cost for one person, and whether it is proved. The workspace keeps its move."""
        from upstep.response.scip import solve_with_scip  # slow to import, and seldom needed

        old = np.array(values[None], order="C")
        model = next(self._blocks(old, using))[0]
        problem, work, headroom = model.problem, self._workspace(model), model.headroom(old)[0]
        budget, max_changes, frozen, earlier = _arguments(request, model)
        search.lay_out_one(problem, work, card.weights, old[0], frozen[0], budget)
        need = request.margin - score
        return solve_with_scip(
            problem, work, need, excess, headroom, earlier[0], budget, max_changes, request.time_limit
        )

    def _confirmed(
        self,
        card: Scorecard,
        model: Model,
        old: np.ndarray,
        scores: np.ndarray,
        request: Request,
        pinned: bool = False,
        attempt: int = 0,
    ) -> Moves:
        """Search, and check each move against the score and the referee.

        A move whose gain ties with the need may round either way. The first attempt allows it. Whoever
        that fails must clear the need by a growing margin, unless another tie rounds their way.
        """
        if attempt == len(_ATTEMPTS):
            return Moves(old.copy(), np.full(len(old), np.inf), np.zeros(len(old), bool))
        effort = MAX_EFFORT if pinned else self.max_effort
        work = self._workspace(model)
        moves, failed = self._attempt(card, model, work, old, scores, request, effort, pinned, attempt)
        if not failed.any():
            return moves
        old, scores, request = old[failed], scores[failed], request.of(failed)
        again = self._confirmed(card, model, old, scores, request, pinned, attempt + 1)
        if attempt == 0 and not pinned:
            terms = card.terms(old).T
            work = work._replace(weights=card.weights.copy(), terms=np.stack([old, terms, terms], 1).copy())
            work.goal["intercept"], work.goal["margin"] = card.intercept, request.margin
            ties, wrong = self._attempt(card, model, work, old, scores, request, TIE_EFFORT, pinned, attempt)
            better = ~wrong & (ties.cost < again.cost * (1 + EXACT_GAP))
            again.values[better], again.cost[better] = ties.values[better], ties.cost[better]
        moves.values[failed], moves.cost[failed], moves.proved[failed] = again
        return moves

    def _attempt(
        self,
        card: Scorecard,
        model: Model,
        work: Workspace,
        old: np.ndarray,
        scores: np.ndarray,
        request: Request,
        effort: int,
        pinned: bool,
        attempt: int,
    ) -> tuple[Moves, np.ndarray]:
        """Search once. Also flag the moves that fail the check."""
        new, (gains, inset, tolerance) = np.array(old, order="C"), _ATTEMPTS[attempt]
        needs = (request.margin - scores)[:, None] + card.rounding_error(old)[:, None] * gains
        cost, proved = _search(card, model, work, new, needs, request, effort, pinned, inset)
        failed = card.score(new) < request.margin
        if self.referee.rules:
            failed |= self.referee.breaks_rules(old, new, tolerance)
        return Moves(new, cost, proved), failed & (cost < np.inf)

    def _workspace(self, model: Model) -> Workspace:
        own = vars(self._scratch).setdefault("workspaces", {})
        if model not in own:
            own[model] = workspace(model.problem)
            own[model].goal["quantum"] = model.quantum
        return own[model]

    def _model(self, using: str, units: tuple[float, ...]) -> Model:
        if (using, units) not in self._models:
            model = Model(self.referee, using, dict(zip(self._followers[using], units, strict=True)))
            self._models.setdefault((using, units), model)  # another thread may have been quicker
        return self._models[using, units]

    def _blocks(self, values: np.ndarray, using: str) -> Iterator[Block]:
        """Cut people into blocks that share a model, and that share out evenly among threads."""
        if not self._followers[using]:
            model = self._model(using, ())
            yield from ((model, rows) for rows in _slices(len(values), model))
            return
        units = np.column_stack(
            [follower_units(self.referee, name, values) for name in self._followers[using]]
        )
        left = np.arange(len(values))
        while len(left):
            alike = (units[left] == units[left[0]]).all(axis=1)
            model, members = self._model(using, tuple(units[left[0]].tolist())), left[alike]
            yield from ((model, members[rows]) for rows in _slices(len(members), model))
            left = left[~alike]


def _search(
    card: Scorecard,
    model: Model,
    work: Workspace,
    values: np.ndarray,
    needs: np.ndarray,
    request: Request,
    effort: int,
    pinned: bool = False,
    inset: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    budget, max_changes, frozen, earlier = _arguments(request, model)
    results, proved = np.empty(len(values)), np.empty(len(values), bool)
    work.goal["least_gap"] = request.gap
    people = (values, needs, model.headroom(values, inset), frozen, earlier)
    arguments = (model.problem, work, card.weights, *people, budget, max_changes, effort, pinned)
    resume = False
    while not search.search(*arguments, results, proved, resume):
        check_interrupt()
        resume = True
    return results, proved


def _slices(people: int, model: Model) -> list[slice]:
    load = people * (len(model.problem.levers) + 4 * len(model.problem.curvature) + 4)
    count = -(-load // 2**16) if people < 128 else 2 * -(-load // 2**17)
    return [slice(people * block // count, people * (block + 1) // count) for block in range(count)]


def _arguments(request: Request, model: Model) -> tuple[float, int, np.ndarray, np.ndarray]:
    return (
        float(request.budget * (1 + BUDGET_TOLERANCE)) ** 2,
        min(request.max_changes or len(model.columns), len(model.columns)),
        _NOT_FROZEN if request.frozen is None else np.ascontiguousarray(request.frozen),
        _NO_PLANS if request.earlier is None else np.ascontiguousarray(request.earlier),
    )
