"""People who obey bounds, directions, steps, categories and rules."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upstep.models.design import Design
from upstep.models.scorecard import Scorecard, Slots
from upstep.response.actions import KINDS, ActionSet
from upstep.response.moves import Budget, Moves, Request, affordable, of_rows
from upstep.response.referee import Referee
from upstep.response.relaxed.separable import SeparableReach
from upstep.response.search.clauses import dragged, follower_units
from upstep.response.search.runner import NO_ROWS, Runner
from upstep.response.search.translate import Translation
from upstep.response.tolerances import EXACT_GAP, FINE_GAP, RULE_TOLERANCE, STRICT_GAP
from upstep.threads import parallel_map

if TYPE_CHECKING:
    from upstep.response.scip import Answer

MAX_OPERATIONS = 5e8  # about a second, after which the search hands a person to SCIP
ROUGH_OPERATIONS = 2e6  # where a gap is allowed, the best move found by then will do
TIE_OPERATIONS = 5e5  # equal weights can make countless moves tie, and all round the wrong way
SCIP_EXCESS = 1e-4  # in cost units: a margin that SCIP's tolerances cannot close
SCIP_ERROR = 1e-5  # of a squared cost: what those tolerances can take off it


class _Caution(NamedTuple):
    """How warily to search for someone whose earlier moves failed the check."""

    gains: tuple[float, float]  # in rounding errors of the score: what counts as enough, and what to aim for
    inset: float  # in cost units: how far to stay clear of knock-outs
    tolerance: float  # in cost units: by how much a move may miss a rule


_CAUTIONS = (
    _Caution((-1, 4), 0.0, 2 * RULE_TOLERANCE),
    _Caution((4, 8), 0.0, 0.0),  # a margin so small could otherwise be won by missing a rule
    _Caution((1e3, 2e3), 2 * RULE_TOLERANCE, 2 * RULE_TOLERANCE),
    _Caution((1e6, 2e6), STRICT_GAP, 2 * RULE_TOLERANCE),
)

Block = tuple[Runner, slice | np.ndarray]  # some people's rows, and the search that they share


class FeasibleResponse:
    """Exact reach and cheapest moves, for any weights on one spec."""

    ignores_limits = False

    def __init__(self, slots: Slots, max_operations: float = MAX_OPERATIONS) -> None:
        self.slots, self.max_operations = slots, max_operations
        self.actions, self.referee = ActionSet(slots.spec), Referee(slots.spec)
        self._followers = {using: dragged(self.actions, using) for using in KINDS}
        self._runners: dict[tuple[str, tuple[float, ...]], Runner] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return FeasibleResponse, (self.slots, self.max_operations)

    def reach(
        self, card: Scorecard, values: np.ndarray, using: str, budget: Budget, gap: float = 0.0
    ) -> np.ndarray:
        """Return the most score that each person can gain within the budget, or up to a share `gap` less.

        Whoever the search cannot settle within its operations counts with the best move found.
        """

        def solve(block: Block) -> None:
            runner, rows = block
            own = np.array(values[rows], order="C")
            request = Request(of_rows(budget, rows), gap=gap, time_limit=np.inf)
            operations = ROUGH_OPERATIONS if gap else MAX_OPERATIONS
            headroom = runner.translation.headroom(self.referee, own)
            reach[rows] = runner.run(card, own, NO_ROWS, headroom, request, operations)[0]

        reach = np.empty(len(values))
        parallel_map(solve, list(self._blocks(values, using)))
        return reach

    def cheapest(
        self, card: Scorecard, values: np.ndarray, scores: np.ndarray, using: str, request: Request
    ) -> Moves:
        """Return each person's cheapest move to `request.margin`, confirmed by the score itself."""

        def solve(block: Block) -> None:
            runner, rows = block
            found = self._confirmed(card, runner, values[rows], scores[rows], request.of(rows))
            moves.values[rows], moves.cost[rows], moves.proved[rows] = found

        moves = Moves(np.empty(values.shape), np.empty(len(values)), np.empty(len(values), bool))
        parallel_map(solve, list(self._blocks(values, using)))
        for person in () if moves.proved.all() else np.flatnonzero(~moves.proved).tolist():
            row = slice(person, person + 1)
            known = Moves(*(own[row] for own in moves))
            self._settle_with_scip(card, values[row], scores[row], using, request.of(row), known)
        # Where a cost is over a cutoff by less than the gap, only a search within the cutoff can tell.
        for cutoff in request.cutoffs:
            near = (moves.cost > cutoff) & (moves.cost < cutoff * (1 + 3 * FINE_GAP))
            if near.any():
                rows = np.flatnonzero(near & moves.proved & ~affordable(moves.cost, cutoff))
                own = replace(request, budget=cutoff, cutoffs=()).of(rows)
                within = self.cheapest(card, values[rows], scores[rows], using, own)
                found, moves.proved[rows] = np.isfinite(within.cost), within.proved
                moves.values[rows[found]], moves.cost[rows[found]] = within.values[found], within.cost[found]
        return moves

    def relaxed_reach(self, design: Design, values: np.ndarray, matrix: np.ndarray) -> SeparableReach:
        return SeparableReach(design, self.actions, values, matrix)

    def forbidden_moves(self, design: Design) -> None:
        """These people make none."""

    def ask_scip(
        self,
        card: Scorecard,
        values: np.ndarray,
        score: float,
        using: str,
        request: Request,
        excess: float = 0.0,
    ) -> "Answer":
        """Return SCIP's own answer for one person."""
        return self._pose(card, values[None], score, using, request)[1](excess)

    def _pose(
        self, card: Scorecard, old: np.ndarray, score: float, using: str, request: Request
    ) -> tuple[Runner, Callable[[float], "Answer"]]:
        """Lay out one row. Return its search, and a function that asks SCIP to pass the need by an excess."""
        from upstep.response.scip import solve_with_scip  # slow to import, and seldom needed

        old = np.array(old, order="C")
        runner = next(self._blocks(old, using))[0]
        headroom = runner.translation.headroom(self.referee, old)
        layout, need = runner.lay_out(card, old, headroom, request), request.margin - score
        return runner, lambda excess: solve_with_scip(
            runner.problem, layout, need, excess, headroom[0], request
        )

    def _settle_with_scip(
        self, card: Scorecard, old: np.ndarray, scores: np.ndarray, using: str, request: Request, known: Moves
    ) -> None:
        """Improve or prove one row's `known` move, in place, in the time that the person has left.

        SCIP settles the discrete choices. Its tolerances are too loose for advice, so the search then places
        whatever can move smoothly. If that fails, SCIP is asked to leave a margin, which can find a move but
        proves nothing.
        """
        if request.time_left(0) <= 0:
            return
        (runner, ask), bound = self._pose(card, old, scores[0], using, request), np.nan
        for excess in (0.0, SCIP_EXCESS):
            answer = ask(excess)
            request.charge(0, answer.seconds)
            bound = answer.cost if answer.proved and not excess else bound
            if answer.spots is not None:
                found = self._confirmed(card, runner, old, scores, request, answer.spots)
                if found.cost[0] < known.cost[0]:
                    known.values[:], known.cost[:] = found.values, found.cost
            known.proved[:] = np.isclose(known.cost**2, bound**2, 2 * FINE_GAP, SCIP_ERROR)
            if known.proved[0] or answer.spots is None or request.time_left(0) <= 0:
                return

    def _confirmed(
        self,
        card: Scorecard,
        runner: Runner,
        old: np.ndarray,
        scores: np.ndarray,
        request: Request,
        pinned: np.ndarray | None = None,
        attempt: int = 0,
    ) -> Moves:
        """Search, and check each move against the score and the referee.

        A move whose gain ties with the need may round either way. The first attempt allows it. Whoever
        that fails must clear the need by a growing margin, unless another tie rounds their way.
        """
        if attempt == len(_CAUTIONS):
            return Moves(old.copy(), np.full(len(old), np.inf), np.zeros(len(old), bool))
        gains, inset, tolerance = _CAUTIONS[attempt]

        def search(operations: float, judge_ties: bool) -> tuple[Moves, np.ndarray]:
            new = np.array(old, order="C")
            needs = (request.margin - scores)[:, None] + card.rounding_error(old)[:, None] * gains
            headroom = runner.translation.headroom(self.referee, new, inset)
            cost, proved = runner.run(card, new, needs, headroom, request, operations, pinned, judge_ties)
            failed = card.score(new) < request.margin
            if self.referee.rules:
                failed |= self.referee.breaks_rules(old, new, tolerance)
            return Moves(new, cost, proved), failed & (cost < np.inf)

        moves, failed = search(self.max_operations if pinned is None else MAX_OPERATIONS, False)
        if not failed.any():
            return moves
        old, scores, request = old[failed], scores[failed], request.of(failed)
        again = self._confirmed(card, runner, old, scores, request, pinned, attempt + 1)
        if attempt == 0 and pinned is None:
            ties, wrong = search(TIE_OPERATIONS, True)
            better = ~wrong & (ties.cost < again.cost * (1 + EXACT_GAP))
            again.values[better], again.cost[better] = ties.values[better], ties.cost[better]
        moves.values[failed], moves.cost[failed], moves.proved[failed] = again
        return moves

    def _runner(self, using: str, units: tuple[float, ...]) -> Runner:
        if (using, units) not in self._runners:
            followers = dict(zip(self._followers[using], units, strict=True))
            runner = Runner(Translation(self.slots, self.actions, using, followers))
            self._runners.setdefault((using, units), runner)  # another thread may have been quicker
        return self._runners[using, units]

    def _blocks(self, values: np.ndarray, using: str) -> Iterator[Block]:
        """Cut people into blocks that share a search, and that share out evenly among threads."""
        if not self._followers[using]:
            runner = self._runner(using, ())
            yield from ((runner, rows) for rows in _slices(len(values), runner))
            return
        units = np.column_stack([follower_units(self.actions, own, values) for own in self._followers[using]])
        left = np.arange(len(values))
        while len(left):
            alike = (units[left] == units[left[0]]).all(axis=1)
            runner, members = self._runner(using, tuple(units[left[0]].tolist())), left[alike]
            yield from ((runner, members[rows]) for rows in _slices(len(members), runner))
            left = left[~alike]


def _slices(people: int, runner: Runner) -> list[slice]:
    load = people * runner.translation.load
    count = -(-load // 2**16) if people < 128 else 2 * -(-load // 2**17)
    return [slice(people * block // count, people * (block + 1) // count) for block in range(count)]
