"""Which levers must be priced together.

Pricing ignores a clause until some point breaks it. It is then *enforced*, for all of the person's nodes, and
the levers that enforced clauses join form a *group*. Most rules never bind, so groups stay small even where
the rules join every feature to every other.
"""

from upstep.response.jit import helper, inlined
from upstep.response.search.problem import FOLLOWER_CURVE, Problem
from upstep.response.search.workspace import NONE, Choice, Group, Workspace


@inlined
def enforce(problem: Problem, work: Workspace, place: int) -> None:
    """Enforce a clause. It takes effect at the next `regroup`."""
    clause, work.enforced[place] = problem.clauses[place], True
    for member in range(clause.first_member, clause.end_member):
        work.choices[problem.members[member]].degree += 1


@inlined
def is_listed(problem: Problem, work: Workspace, place: int) -> bool:
    """Whether a diagram keeps this clause."""
    return work.enforced[place] and work.choices[problem.members[problem.clauses[place].first_member]].listed


@helper
def regroup(problem: Problem, work: Workspace) -> int:
    """Find the groups, and how each is to be priced. Return how many levers are in diagrams."""
    for index in range(problem.linked):
        choice = work.choices[index]
        choice.group, choice.opened, choice.listed, choice.joint = NONE, 0, False, False
    for place in range(problem.clause_count):
        work.seen[place] = False
    work.diagrams.edge_count = work.diagrams.option_count = work.diagrams.vertex_count = 0
    work.group_count = levers = clauses = listed = 0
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
            listed += group.listed * (group.end - group.first)
            work.group_count += 1
    work.operations += 10 * problem.linked + problem.clause_count
    return listed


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
    """List a group if its levers have few enough options. Otherwise write its program's curvature."""
    group.correlated, group.listed = False, True
    for rank in range(group.first, group.end):
        choice = work.choices[work.order[rank]]
        options = 0.0
        for place in range(choice.first, choice.last + 1):
            options += work.segments[place].high - work.segments[place].low + 1
        group.correlated |= choice.lever < problem.correlated
        group.listed &= choice.whole and options <= work.most_options and not choice.too_wide
    group.listed &= not group.correlated
    for rank in range(group.first, group.end):
        index = work.order[rank]
        work.choices[index].listed = work.choices[index].joint = group.listed
        if group.listed:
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
