"""Take back what the best move does not need. The search stops within a gap, and so may leave some."""

import numpy as np

from upstep.response.jit import inlined
from upstep.response.search.flaws import has_flaw
from upstep.response.search.points import add_up, effort_at, moved
from upstep.response.search.problem import Problem
from upstep.response.search.workspace import UNCHOSEN, Workspace
from upstep.spec.decimals import WHOLE_TOLERANCE


@inlined
def trim(problem: Problem, work: Workspace) -> None:
    """Drop whole changes, and then single steps, for as long as the move stays valid and gets cheaper."""
    goal, best, turn = work.goal, work.best, 0
    work.top = 0  # a flaw is judged at a node, and this one gives no row the tolerance of a solved one
    for clause in range(problem.clause_count):
        work.chosen[0][clause] = UNCHOSEN
    while turn < 2 * work.levers:
        drops = turn < work.levers
        index = turn if drops else turn - work.levers
        choice, spot = work.choices[index], best.spots[index]
        turn += 1
        # A follower moves only as it must, but for what rounding a stepped lever leaves behind.
        if not (moved(choice, spot) and (choice.counts or abs(spot.position) < WHOLE_TOLERANCE)):
            continue
        position, place, gain, effort = spot.position, spot.segment, best.gain, best.effort
        segment, spare = work.segments[place], gain - goal.need
        # The search has shown that nothing saves more than its gap.
        if drops and effort_at(choice, segment, position) <= 4 * goal.gap * effort:
            spot.position, spot.segment = 0.0, choice.stay
        elif not drops and choice.whole and segment.slope * position > 0 and spare >= abs(segment.slope):
            steps = min(np.floor(spare / abs(segment.slope)), abs(position))
            spot.position = min(
                max(position - (steps if position > 0 else -steps), segment.low), segment.high
            )
        if spot.position == position and spot.segment == place:
            continue
        add_up(problem, work, best)
        if best.gain >= goal.need and best.effort <= effort and not has_flaw(problem, work, best):
            turn = 0
        else:
            spot.position, spot.segment, best.gain, best.effort = position, place, gain, effort
