"""Judge a move whose gain ties with the need, by adding up its score exactly as a decision does.

On paper such a move scores the margin itself, and rounding approves some and denies others.
"""

from upstep.response.jit import Array, helper
from upstep.response.search.person import term_at, value_at
from upstep.response.search.records import Problem, Workspace

VALUES, BEFORE, AFTER = range(3)  # each person's rows of `Workspace.terms`, with an entry a feature


@helper
def rounds_to_denial(problem: Problem, work: Workspace, point: Array) -> bool:
    goal = work.goal[0]
    terms, gain = work.terms[goal.person], 0.0
    for column in range(terms.shape[1]):
        terms[AFTER, column] = terms[BEFORE, column]
    for index in range(goal.levers):
        choice, spot = work.choices[index], point[index]
        lever, segment = problem.levers[choice.lever], work.segments[spot.segment]
        if spot.position != 0 or spot.segment != choice.stay:
            value = value_at(lever, segment, terms[VALUES, lever.column], spot.position)
            terms[AFTER, lever.column] = term_at(problem, lever, work.weights, value)
            gain += segment.base + segment.slope * spot.position
    score = 0.0
    for column in range(terms.shape[1]):
        score += terms[AFTER, column]
    return gain >= goal.need and score + goal.intercept < goal.margin
