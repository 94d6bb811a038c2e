"""Take back what the best move does not need. The search stops within a gap, and so may leave some."""

import numpy as np

from upstep.response.jit import Array, inlined
from upstep.response.search.branching import NOTHING, find_flaw, moved
from upstep.response.search.pricing import totals
from upstep.response.search.records import BEST, Problem, Workspace


@inlined
def trim(problem: Problem, work: Workspace, headroom: Array, earlier: Array) -> None:
    """Drop whole changes, and then single steps, for as long as the move stays valid and gets cheaper."""
    goal, point = work.goal[0], work.points[BEST]
    turn = 0
    while turn < 2 * goal.levers:
        index, drops = turn % goal.levers, turn < goal.levers
        choice, spot = work.choices[index], point[index]
        turn += 1
        if not (choice.counts and moved(choice, spot)):
            continue
        position, place = spot.position, spot.segment
        segment, spare = work.segments[place], goal.best_gain - goal.need
        if drops:
            # The search has shown that nothing saves more than its gap.
            if segment.fee + choice.curve * position**2 > 4 * goal.gap * goal.best_cost:
                continue
            spot.position, spot.segment = 0.0, choice.stay
        elif choice.whole and segment.slope * position > 0 and spare >= abs(segment.slope):
            steps = min(np.floor(spare / abs(segment.slope)), abs(position))
            spot.position = min(max(position - np.sign(position) * steps, segment.low), segment.high)
        else:
            continue
        gain, cost = totals(problem, work, point)
        if (
            gain >= goal.need
            and (spot.position != position or spot.segment != place)
            and cost <= goal.best_cost
            and find_flaw(problem, work, 0, point, headroom, earlier)[0] == NOTHING
        ):
            goal.best_gain, goal.best_cost, turn = gain, cost, 0
        else:
            spot.position, spot.segment = position, place
