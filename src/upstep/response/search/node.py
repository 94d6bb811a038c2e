"""One step of the search: price the top node once, and then close it, split it or pick its next price."""

from upstep.response.jit import helper, inlined
from upstep.response.search.bound import TOP_PRICE, beats, is_over, keep, rules_out
from upstep.response.search.bracket import blend, is_near, is_worth_splitting, narrow, start_bracket
from upstep.response.search.branching import drop_from_plan, give_up, split
from upstep.response.search.flaws import FRACTION, SEGMENTS, flag, has_flaw, has_jump
from upstep.response.search.pricing import REGROUPED, price_node
from upstep.response.search.problem import Problem
from upstep.response.search.programs import write_programs
from upstep.response.search.quadratic import INFEASIBLE, SOLVED
from upstep.response.search.sweep import FLAWED, SWEPT, sweep
from upstep.response.search.workspace import NONE, Point, Workspace
from upstep.response.tolerances import INSIDE


@inlined
def step(problem: Problem, work: Workspace) -> None:
    """Take a step. Between nodes, the bracket's count is zero."""
    if (work.bracket.count > 0 or _open(problem, work)) and not _visit(problem, work):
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
def _visit(problem: Problem, work: Workspace) -> bool:
    """Try the bracket's next point. Return whether the node wants another."""
    bracket, point = work.bracket, work.point
    point.price, status = bracket.price, SOLVED
    if bracket.blend:
        blend(problem, work, point)
    else:
        status = price_node(problem, work, point)
    if status == INFEASIBLE or (status == SOLVED and not bracket.blend and rules_out(work, point)):
        return _close(work)
    if status != SOLVED:
        if status != REGROUPED:
            give_up(work)
        return False
    if point.price > 0:
        work.nodes[work.top].price = point.price

    optimal, better = bracket.blend or _is_optimal(work, point), beats(work, point.gain, point.effort)
    if optimal or better or is_near(work, point):
        if has_flaw(problem, work, point):
            if optimal or is_worth_splitting(problem, work, point):
                split(problem, work, point)
                return False
        else:
            if better:
                keep(work, point, problem.quantum)
            if optimal or rules_out(work, point):
                return _close(work)

    if not narrow(work):
        return True
    if min(bracket.under.price, bracket.over.price) < 0:
        give_up(work)
    elif has_jump(work, bracket.under, bracket.over):
        _cross_jump(problem, work)
    else:
        bracket.blend = True
    return bracket.blend


@inlined
def _close(work: Workspace) -> bool:
    work.top -= 1
    return False


@inlined
def _is_optimal(work: Workspace, point: Point) -> bool:
    """Whether a priced point is the best of its node's relaxation: it lies on the goal, or no price can."""
    goal = work.goal
    if is_over(goal, point):
        return point.price == 0 or (goal.cheapest and point.gain <= 2 * goal.aim - goal.need)
    spent = point.effort >= goal.budget_squared * (1 - 10 * (1 - INSIDE))
    return point.price >= TOP_PRICE or (spent and not goal.cheapest)


@helper
def _cross_jump(problem: Problem, work: Workspace) -> None:
    """Deal with a node whose goal lies in a jump between two points: sweep it if possible, or split it."""
    under, over = work.bracket.under, work.bracket.over
    meets_goal, latest = over if work.goal.cheapest else under, over if work.bracket.was_over else under
    flawed = beats(work, meets_goal.gain, meets_goal.effort) and has_flaw(problem, work, meets_goal)
    if flawed and work.split.kind != FRACTION:
        split(problem, work, meets_goal)
        return
    outcome = sweep(problem, work, latest, over.effort - under.effort)
    if outcome == SWEPT:
        _close(work)
    elif outcome == FLAWED:
        split(problem, work, work.trial)
    else:
        has_jump(work, under, over)
        split(problem, work, over)
