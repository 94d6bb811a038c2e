"""Which levers must be priced together.

Pricing ignores a clause until some point breaks it. It is then *enforced*, for all of the person's nodes, and
the levers that enforced clauses join form a *group*. Most rules never bind, so groups stay small even where
the rules join every feature to every other.

A group of stepped levers can be priced exactly, by a diagram, or with its steps taken in part, by a program.
A diagram can be exponentially large, and a program can leave exponentially many nodes. Nothing tells in
advance which is worse, so the two take turns of growing length; see driver.py. Only levers with very few
steps are in diagrams during both.
"""

import numpy as np

from upstep.response.jit import helper, inlined
from upstep.response.search.problem import FOLLOWER_CURVE, Problem
from upstep.response.search.workspace import NONE, Choice, Group, Workspace

MOST_STEPS = 500  # of a lever in a diagram


@inlined
def start_groups(problem: Problem, work: Workspace) -> None:
    """Forget the last person's groups."""
    work.group_count, work.diameter, any_enforced = 0, 0.0, False
    limit_steps(problem, work, work.few_steps)
    for place in range(problem.clause_count):
        clause, work.enforced[place] = problem.clauses[place], False
        # Rationing, which bounds the number of changes, cannot see into groups.
        eager = clause.eager and work.goal.max_changes >= work.levers and applies(problem, work, place)
        if clause.block or eager:
            enforce(problem, work, place)
            any_enforced = True
    if any_enforced:
        regroup(problem, work)


@helper
def limit_steps(problem: Problem, work: Workspace, most: int) -> bool:
    """Keep just the levers with more steps out of diagrams. Return whether that changes one in a group."""
    changes = False
    for index in range(problem.linked):
        choice = work.choices[index]
        steps = work.segments[choice.last].high - work.segments[choice.first].low
        # A follower pays nothing for distance, so its window would hold every step.
        too_wide = not choice.whole or steps > (most if choice.counts else work.few_steps)
        changes |= choice.degree > 0 and choice.too_wide != too_wide
        choice.too_wide = too_wide
    return changes


@inlined
def count_in_diagrams(problem: Problem, work: Workspace) -> int:
    count = 0
    for index in range(problem.linked):
        count += work.choices[index].in_diagram
    return count


@inlined
def applies(problem: Problem, work: Workspace, place: int) -> bool:
    """Whether a clause binds the person. A rule says nothing of a blank or a code."""
    clause = problem.clauses[place]
    return not (clause.block or np.isnan(work.headroom[problem.cases[clause.first_case].first_row]))


@inlined
def enforce(problem: Problem, work: Workspace, place: int) -> None:
    """Enforce a clause. It takes effect at the next `regroup`."""
    clause, work.enforced[place] = problem.clauses[place], True
    for member in range(clause.first_member, clause.end_member):
        work.choices[problem.members[member]].degree += 1


@inlined
def is_in_diagram(problem: Problem, work: Workspace, place: int) -> bool:
    """Whether a diagram keeps this clause."""
    return (
        work.enforced[place] and work.choices[problem.members[problem.clauses[place].first_member]].in_diagram
    )


@helper
def regroup(problem: Problem, work: Workspace) -> None:
    """Find the groups, and how each is to be priced."""
    for index in range(problem.linked):
        choice = work.choices[index]
        choice.group, choice.opened, choice.in_diagram, choice.joint = NONE, 0, False, False
    for place in range(problem.clause_count):
        work.seen[place] = False
    work.diagrams.edge_count = work.diagrams.option_count = work.diagrams.vertex_count = 0
    work.group_count = levers = clauses = 0
    for turn in range(2 * problem.linked):
        # Walks start from the levers with one clause, which are the ends of chains, and then from any.
        index = turn % problem.linked
        choice = work.choices[index]
        if choice.group == NONE and (choice.degree == 1 or (choice.degree > 1 and turn >= problem.linked)):
            group = work.groups[work.group_count]
            group.first, group.first_clause, group.root = levers, clauses, NONE
            _walk(problem, work, group, index)
            _set_up(problem, work, group)
            levers, clauses = group.end, group.end_clause
            work.group_count += 1
    work.operations += 10 * problem.linked + problem.clause_count


@inlined
def _walk(problem: Problem, work: Workspace, group: Group, start: int) -> None:
    """Gather a group, in an order that leaves few clauses open at once. That keeps its diagram narrow."""
    order, choices = work.order, work.choices
    order[group.first], choices[start].group = start, work.group_count
    rank, group.end, group.end_clause = group.first, group.first + 1, group.first_clause
    while rank < group.end:
        best = rank
        for other in range(rank + 1, group.end):
            if _fit(choices[order[other]]) >= _fit(choices[order[best]]):
                best = other
        order[rank], order[best] = order[best], order[rank]
        lever, choices[order[rank]].rank = problem.levers[order[rank]], rank
        for link in range(lever.first_link, lever.end_link):
            place = problem.links[link]
            if work.enforced[place] and not work.seen[place]:
                work.seen[place], work.grouped[group.end_clause] = True, place
                group.end_clause += 1
                for member in range(problem.clauses[place].first_member, problem.clauses[place].end_member):
                    choice = choices[problem.members[member]]
                    choice.opened += 1
                    if choice.group == NONE:
                        choice.group, order[group.end] = work.group_count, problem.members[member]
                        group.end += 1
        rank += 1


@inlined
def _fit(choice: Choice) -> int:
    """Count the open clauses that a lever would carry on, less those that it would open."""
    return 2 * choice.opened - choice.degree


@inlined
def _set_up(problem: Problem, work: Workspace, group: Group) -> None:
    """Give a group a diagram, or else write its program's curvature."""
    group.correlated, group.in_diagram = False, True
    for rank in range(group.first, group.end):
        choice = work.choices[work.order[rank]]
        group.correlated |= choice.lever < problem.correlated
        group.in_diagram &= not choice.too_wide
    group.in_diagram &= not group.correlated
    for rank in range(group.first, group.end):
        index = work.order[rank]
        work.choices[index].in_diagram = work.choices[index].joint = group.in_diagram
        if group.in_diagram:
            continue
        curvature, inverse = work.program.curvature[rank], work.program.inverse[rank]
        for other in range(group.first, group.end):
            both = max(index, work.order[other]) < problem.correlated
            curvature[other] = problem.curvature[index][work.order[other]] if both else 0.0
            inverse[other] = problem.inverse[index][work.order[other]] if both else 0.0
        if index >= problem.correlated:
            lever = problem.levers[index]
            curvature[rank] = FOLLOWER_CURVE if lever.follower else 1.0
            inverse[rank] = 1 / curvature[rank]
        work.program.variables[rank].coupled = index < problem.correlated
