"""One step of the search: price the top node once, and then close it, split it or pick its next price."""

from upstep.response.jit import helper, inlined
from upstep.response.search.bound import beats, is_optimal, is_too_close, keep, leave_open, rules_out
from upstep.response.search.bracket import blend, is_near, is_worth_splitting, narrow, start_bracket
from upstep.response.search.branching import drop_from_plan, give_up, split
from upstep.response.search.flaws import FRACTION, SEGMENTS, flag, flag_open_choice, has_flaw, has_jump
from upstep.response.search.pricing import REGROUPED, price_node
from upstep.response.search.problem import Problem
from upstep.response.search.programs import write_programs
from upstep.response.search.quadratic import INFEASIBLE, SOLVED
from upstep.response.search.sweep import FLAWED, SWEPT, sweep
from upstep.response.search.workspace import NONE, Point, Workspace

# What a priced point says of its node.
CLOSE = 0  # it holds nothing better than the best move so far
SPLIT = 1  # the point has a flaw
JUMP = 2  # the goal lies in a jump between the bracket's two points
UNSURE = 3  # the arithmetic failed
START_AGAIN = 4  # its groups have changed
NEXT_PRICE = 5

MOST_PRICES = 200  # for one node


@inlined
def step(problem: Problem, work: Workspace) -> None:
    """Take a step. Between nodes, the bracket's count is zero."""
    if work.bracket.count == 0 and not _open(problem, work):
        return
    verdict = _visit(problem, work, work.point)
    if verdict == NEXT_PRICE:
        return
    if verdict == CLOSE:
        work.top -= 1
    elif verdict == SPLIT:
        split(problem, work, work.point)
    elif verdict == JUMP:
        _cross_jump(problem, work)
    elif verdict == UNSURE:
        give_up(work)
    work.bracket.count = 0


@inlined
def _open(problem: Problem, work: Workspace) -> bool:
    """Make the top node ready for pricing, or else deal with it and return False."""
    if work.nodes[work.top].plan != NONE:
        drop_from_plan(problem, work)
        return False
    for index in range(problem.linked):
        box = work.boxes[work.top][index]
        if box.first > box.last:
            work.top -= 1
            return False
        if box.first < box.last and index < problem.correlated:  # its effort is unknown until it joins
            work.point.spots[index].segment = min(max(work.choices[index].stay, box.first), box.last)
            flag(work, SEGMENTS, index, work.point, work.point)
            split(problem, work, work.point)
            return False
    if work.group_count:
        write_programs(problem, work)
    start_bracket(work)
    return True


@inlined
def _visit(problem: Problem, work: Workspace, point: Point) -> int:
    """Find the bracket's next point, and return a verdict."""
    bracket, point.price = work.bracket, work.bracket.price
    if bracket.blend:
        blend(problem, work, point)
    else:
        status = price_node(problem, work, point)
        if status != SOLVED:
            return CLOSE if status == INFEASIBLE else START_AGAIN if status == REGROUPED else UNSURE
        if rules_out(work, point):
            return CLOSE
        if is_too_close(work.goal, point):
            if flag_open_choice(work, point, True):
                return SPLIT
            leave_open(work)
            return CLOSE
    if point.price > 0:
        work.nodes[work.top].price = point.price

    optimal, better = bracket.blend or is_optimal(work.goal, point), beats(work, point.gain, point.effort)
    if not (optimal or better or is_near(work, point)):
        return _narrowed(work)
    if has_flaw(problem, work, point):
        return SPLIT if optimal or is_worth_splitting(problem, work, point) else _narrowed(work)
    if better:
        keep(work, point, problem.quantum)
    return CLOSE if optimal or rules_out(work, point) else _narrowed(work)


@helper
def _narrowed(work: Workspace) -> int:
    """Put the latest point in the bracket, and return a verdict."""
    bracket = work.bracket
    if not narrow(work):
        return NEXT_PRICE if bracket.count < MOST_PRICES else UNSURE
    if min(bracket.under.price, bracket.over.price) < 0:
        return UNSURE
    if has_jump(work, bracket.under, bracket.over):
        return JUMP
    bracket.blend = True
    return NEXT_PRICE


@helper
def _cross_jump(problem: Problem, work: Workspace) -> None:
    """Deal with a node whose goal lies in a jump between two points: sweep it if possible, or split it."""
    under, over = work.bracket.under, work.bracket.over
    meets_goal = over if work.goal.cheapest else under
    latest = over if work.bracket.was_over else under
    flawed = beats(work, meets_goal.gain, meets_goal.effort) and has_flaw(problem, work, meets_goal)
    if flawed and work.split.kind != FRACTION:
        split(problem, work, meets_goal)
        return
    outcome = sweep(problem, work, latest, over.effort - under.effort)
    if outcome == SWEPT:
        work.top -= 1
    elif outcome == FLAWED:
        split(problem, work, work.trial)
    else:
        has_jump(work, under, over)  # to flag it again, since the sweep looked for flaws
        split(problem, work, over)
