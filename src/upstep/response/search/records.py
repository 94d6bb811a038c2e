"""The arrays that the compiled search works on.

A *lever* is a feature that can move. Its position counts steps from the person's current value (units of
cost if it is continuous, levels if it is a category). For one person, a lever's options are *segments*:
ranges of position on which the gain in score is linear. A plain number has one segment, a bin or a
category has one each, and so do disclosing and withholding.

A *clause* is a rule as the search sees it: at least one of its *cases* must hold, and a case is a set of
*rows*, each linear or a list of a category's levels. Levers that share a clause or a cost block form a
*group*.
"""

from typing import NamedTuple

import numpy as np

from upstep.response.jit import Array


def record(floats: str = "", integers: str = "", flags: str = "") -> np.dtype:
    kinds = ((floats, "f8"), (integers, "i4"), (flags, "?"))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


LEVER = record(
    # size: raw units a position. scale: cost units a position. curve: cost² of position 1.
    # low, high: bounds. down, up: the greatest change. stretch: the farthest that a cost of 1 can move it.
    floats="size scale curve low high down up stretch withhold disclose disclosed",
    integers="column first_piece end_piece disclosed_piece switches",
    flags="whole fine category follower correlated",
)
# Raw values that share a weight. An open end stands for "just beyond" an edge or a code.
PIECE = record(floats="low high", integers="slot", flags="linear state open_low open_high")
# `lever` is the row's only one, or SEVERAL, or NOBODY. `levels` is where its list starts, or LINEAR.
ROW = record(integers="lever levels", flags="strict")
CASE = record(integers="first end")
CLAUSE = record(integers="first end group", flags="follower")
GROUP = record(integers="first end", flags="correlated")

# A lever as one person has it. `stay` is the segment that holds position 0.
CHOICE = record(floats="curve", integers="lever first last stay", flags="whole counts coupled joint swapped")
# Within a segment, gain = base + slope·position and cost² = fee + curve·position².
# It is barred if a list that is in force at the current node leaves out its level.
SEGMENT = record(floats="low high base slope pull fee raw_low raw_high", flags="barred open_low open_high")
BOX = record(floats="low high", integers="first last", flags="counted")  # what a node leaves of a lever
POINT = record(floats="position profit", integers="segment")
SWAP = record(floats="position loss gain cost", integers="lever segment changes")  # see sweep.py
STEP = record(floats="loss gain cost", integers="swap changes")  # the totals once this swap is made
GOAL = record(
    # Either the cheapest move that gains `need`, or the most gain within `budget` (a cost²).
    # Only a move that gains `least_gain` for at most `most_cost` would beat the best so far.
    # `open_cost` is the least that a move could cost in the nodes that the search could not settle.
    # `person`, `node` and `effort` say where a paused search goes on.
    floats="need aim budget least_gain most_cost best_gain best_cost "
    "gap least_gap quantum price_cap open_cost intercept margin",
    integers="levers linked max_changes rows segments person node effort",
    flags="cheapest found unsure",
)

SEVERAL, NOBODY = -1, -2
LINEAR = -1
UNCHOSEN, EXEMPT = -1, -2  # a node's choice of case, where it has none
FOLLOWER_CURVE = 1e-11  # followers move for free, but the quadratic program needs some curvature
FAR = 1e100  # as a row's headroom, it holds whatever the person does; as minus that, it never does
# How far above the optimal cost a move may be, relatively. With two or more levers of a thousand steps,
# closing the last of the gap is a lattice problem, which took up to 250 times as long with two.
EXACT_GAP, FINE_GAP = 1e-9, 7e-4
STRICT_GAP = 1e-7  # in cost units: how far past a strict inequality or an open end a move lands
RULE_TOLERANCE = 1e-8  # in cost units: the most that solving for a row may miss it by
ROW_NOISE = 1e-12  # in cost units: a point that misses a row by more is solved for again, if it can be


class Problem(NamedTuple):
    """What is the same for everyone. Linked levers come first, group by group."""

    levers: Array
    pieces: Array
    switches: Array  # each category's cost² from level to level, flattened
    groups: Array
    clauses: Array
    cases: Array
    rows: Array
    levels: Array  # for each row that is a list, whether it allows each level
    factors: Array  # (rows, linked levers), of unit length in cost units
    curvature: Array  # (linked levers, linked levers): cost² = zᵀ·curvature·z in cost units
    inverse: Array


class Workspace(NamedTuple):
    """Scratch memory for one thread."""

    goal: Array  # one record
    choices: Array
    segments: Array
    boxes: Array  # (nodes, levers): the stack of nodes still to visit
    chosen: Array  # (nodes, clauses)
    prices: Array  # (nodes,): where each node starts its search
    points: Array  # (5, levers): three to work with, the best so far, and the general solver's
    swaps: Array  # those that a sweep may make; with more than fit here, the node is split instead
    path: Array  # (levers + 1,): the swaps that it has made
    enforced: Array  # (clauses,): plain rules that some point has broken
    active: Array  # (rows, 3): row, its group, and its place in the working set
    vectors: Array  # see quadratic.py
    system: Array
    indices: Array
    weights: Array  # these two are empty unless ties are to be judged; see ties.py
    terms: Array


BEST, PINNED = 3, 4


def workspace(problem: Problem) -> Workspace:
    levers, linked = len(problem.levers), len(problem.curvature)
    clauses, rows = len(problem.clauses), len(problem.rows)
    depth = 200 + 4 * min(levers, 200) + len(problem.cases)
    unknowns = 2 * linked + 1
    return Workspace(
        np.zeros(1, GOAL),
        np.empty(levers, CHOICE),
        np.empty(len(problem.pieces) + 2 * levers, SEGMENT),
        np.empty((depth, levers), BOX),
        np.empty((depth, clauses), np.int32),
        np.empty(depth),
        np.empty((5, levers), POINT),
        np.zeros(48 + levers // 2, SWAP),
        np.empty(levers + 1, STEP),
        np.empty(clauses, np.bool_),
        np.empty((rows, 3), np.int32),
        np.empty((12, max(linked, rows))),
        np.empty((unknowns, unknowns + 1)),
        np.empty((2, linked + 1), np.int32),
        np.empty(0),
        np.empty((0, 3, 0)),
    )
