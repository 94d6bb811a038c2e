"""Branch and bound for each person's cheapest move, or for their reach.

Both ask where the priced points of pricing.py cross a goal: the gain that is needed, or the budget. Nodes
wait on a stack, and node.py works on the top one until none is left.
"""

from typing import NamedTuple

import numpy as np

from upstep.response.jit import inlined, kernel
from upstep.response.memory import row_of
from upstep.response.search.bound import is_proved, set_bar
from upstep.response.search.bracket import first_price
from upstep.response.search.groups import MOST_STEPS, count_in_diagrams, limit_steps, regroup, start_groups
from upstep.response.search.node import step
from upstep.response.search.person import lay_out, make_move
from upstep.response.search.problem import Problem
from upstep.response.search.trimming import trim
from upstep.response.search.workspace import NONE, UNCHOSEN, Workspace
from upstep.response.tolerances import EXACT_GAP, FAR, FINE_GAP

PAUSE_AFTER = 3e6  # operations, which take some milliseconds
PROGRAMS_TURN, DIAGRAMS_TURN = 2.0, 1.6  # each lasts until the work on the person has grown by this factor
LONG_TURN = 16.0  # for programs, if some group needed one in the diagrams' turn too, which rules out a sweep

START, NEXT_PERSON, GO_ON, ABANDON, FINISHED = range(5)


class Batch(NamedTuple):
    """C-ordered arrays with a row a person. One row of `budgets`, `frozen` or `earlier` can serve all."""

    values: np.ndarray  # each is moved in place
    needs: np.ndarray  # the gain that is enough, and the gain to aim for; without rows, find the reach
    budgets: np.ndarray
    headroom: np.ndarray
    frozen: np.ndarray
    earlier: np.ndarray
    terms: np.ndarray  # of the score; with rows, moves that tie with the cutoff are judged by them
    results: np.ndarray  # the cost or the reach
    proved: np.ndarray


@kernel
def search(
    problem_address: int,
    work_address: int,
    weights: np.ndarray,
    batch: Batch,
    max_changes: int,
    gap: float,
    max_operations: float,
    pinned: bool,
    command: int,
) -> int:
    """Solve for a batch. If `pinned`, keep the discrete choices of the workspace's pinned spots.

    Python hears Ctrl-C and reads the clock only between calls, so the search pauses often. It returns
    FINISHED, or the command with which to resume: NEXT_PERSON, or GO_ON in the midst of one. ABANDON
    then settles for that person's best move so far.
    """
    problem, work = Problem(problem_address), Workspace(work_address)
    goal, operations = work.goal, 0.0
    goal.cheapest, goal.max_changes, work.weights = len(batch.needs) > 0, max_changes, row_of(weights, 0)
    for person in range(0 if command == START else work.person, len(batch.values)):
        work.person = person
        if command <= NEXT_PERSON:
            if operations > PAUSE_AFTER:
                return NEXT_PERSON
            _start(problem, work, batch, gap, pinned)
        if command != ABANDON and not _work_until_pause(problem, work, max_operations, pinned):
            return GO_ON
        batch.proved[person] = is_proved(work)
        batch.results[person] = np.inf if goal.cheapest else work.best.gain
        if goal.cheapest and goal.found:
            trim(problem, work)
            batch.results[person] = make_move(problem, work)
        if command > NEXT_PERSON:  # the caller is timing this person alone
            work.person += 1
            return NEXT_PERSON
        operations += work.operations
    return FINISHED


@inlined
def _work_until_pause(problem: Problem, work: Workspace, max_operations: float, pinned: bool) -> bool:
    """Return whether the person is finished: no node is left, or no operations."""
    while work.top >= 0:
        between_nodes = work.bracket.count == 0
        if between_nodes and work.operations > max_operations:
            break
        if work.operations > work.next_pause:
            work.next_pause = work.operations + PAUSE_AFTER
            return False
        if work.operations > work.turn_ends and (between_nodes or work.second_root != NONE):
            _change_turns(problem, work, pinned)
        step(problem, work)
        if work.top < work.second_root:
            work.top = -1
    return True


@inlined
def _change_turns(problem: Problem, work: Workspace, pinned: bool) -> None:
    """Give the next turn to diagrams, or back to programs. The best move so far serves both.

    Diagrams search a second tree, from a root on top of the stack. If that is settled, so is the person.
    Otherwise it is dropped, and the programs go on where they were.
    """
    before = count_in_diagrams(problem, work)
    to_diagrams = work.second_root == NONE and work.top + 1 < work.depth
    programs_turn = PROGRAMS_TURN
    if work.second_root != NONE:
        if before < work.groups[work.group_count - 1].end:
            programs_turn = LONG_TURN
        work.top, work.second_root, work.bracket.count = work.second_root - 1, NONE, 0
    if limit_steps(problem, work, MOST_STEPS if to_diagrams else work.few_steps):
        regroup(problem, work)
    if to_diagrams and count_in_diagrams(problem, work) > before:
        work.second_root = work.top + 1
        _plant(problem, work, work.nodes[0].price, pinned)
    elif to_diagrams and limit_steps(problem, work, work.few_steps):
        regroup(problem, work)
    work.turn_ends = work.operations * (programs_turn if work.second_root == NONE else DIAGRAMS_TURN)


@inlined
def _start(problem: Problem, work: Workspace, batch: Batch, gap: float, pinned: bool) -> None:
    """Lay out the next person, and give them a root node unless they plainly have no move."""
    goal, person = work.goal, work.person
    work.values, work.headroom = row_of(batch.values, person), row_of(batch.headroom, person)
    work.earlier = row_of(batch.earlier, min(person, len(batch.earlier) - 1))
    work.plans = batch.earlier.shape[1]
    work.terms, work.judges_ties = row_of(batch.terms, person), len(batch.terms) > 0
    goal.need, goal.aim = (batch.needs[person, 0], batch.needs[person, 1]) if goal.cheapest else (0.0, 0.0)
    budget = batch.budgets[min(person, len(batch.budgets) - 1)]
    most, fine = lay_out(problem, work, row_of(batch.frozen, min(person, len(batch.frozen) - 1)), budget)
    goal.gap = max(FINE_GAP if fine > 1 else EXACT_GAP, gap)
    set_bar(work, budget, problem.quantum)
    work.operations, work.next_pause = 20.0 * problem.lever_count, PAUSE_AFTER
    work.top, work.second_root, work.bracket.count = -1, NONE, 0
    work.turn_ends = work.operations + work.first_turn
    if most < goal.need or not (most > 0 or goal.cheapest):
        return
    start_groups(problem, work)
    _plant(problem, work, first_price(problem, work), pinned)


@inlined
def _plant(problem: Problem, work: Workspace, price: float, pinned: bool) -> None:
    """Put a root on the stack: a node that holds every move."""
    work.top += 1
    work.nodes[work.top].price, work.nodes[work.top].plan = price, NONE
    for place in range(problem.clause_count):
        work.chosen[work.top][place] = UNCHOSEN
    limited = work.goal.max_changes < work.levers or work.plans > 0
    for index in range(work.levers):
        choice, box, spot = work.choices[index], work.boxes[work.top][index], work.pinned[index]
        box.low, box.high, box.first, box.last, box.counted = -FAR, FAR, choice.first, choice.last, False
        if pinned:
            box.first = box.last = spot.segment
            if choice.whole or (limited and spot.position == 0 and choice.counts):
                box.low = box.high = spot.position
